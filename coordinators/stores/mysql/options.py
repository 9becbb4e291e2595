"""An `Address`, in the words of aiomysql and PyMySQL."""

import math
from typing import Any

from coordinators.model import Address, Isolation, Tuning
from coordinators.stores.tls import tls_context

# A replica is refused: it would take an XA COMMIT, and its replication would then break.
IS_READ_ONLY = "SELECT @@global.read_only OR @@transaction_read_only"


def session_settings(tuning: Tuning, isolation: Isolation) -> str:
    """A SET statement for all that the server's own defaults must not decide."""
    wait_s, level = math.ceil(tuning.lock_timeout_s), isolation.upper().replace(" ", "-")
    return (
        f"SET NAMES utf8mb4, innodb_lock_wait_timeout = {wait_s}, lock_wait_timeout = {wait_s},"
        f" transaction_isolation = '{level}', completion_type = 'NO_CHAIN'"
    )


def mysql_options(address: Address) -> dict[str, Any]:
    return {
        "host": address.host,
        "port": address.port,
        "user": address.user,
        # The drivers encode a password as Latin-1; the server compares it as UTF-8.
        "password": address.password.encode().decode("latin-1"),
        "db": address.database or None,
        "charset": "utf8mb4",
        "autocommit": True,
        "ssl": tls_context(address.tls) if address.tls else None,
    }

"""An `Address`, in the words of aiomysql and PyMySQL."""

from typing import Any

from coordinators.model import Address
from coordinators.stores.tls import tls_context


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

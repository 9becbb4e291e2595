"""An `Address`, in the words of libpq."""

from typing import Any

from coordinators.model import Address

# A standby is refused: it lists no prepared branch, and may lack a row that has committed.
WRITABLE: dict[str, Any] = {"target_session_attrs": "read-write"}


def postgres_options(address: Address) -> dict[str, Any]:
    options: dict[str, Any] = {
        "host": address.host,
        "port": address.port,
        "user": address.user,
        "password": address.password,
        "dbname": address.database,
        "application_name": "indoubt",
        "client_encoding": "UTF8",
        "gssencmode": "disable",
        "sslmode": "disable",
        "autocommit": True,
    }
    if tls := address.tls:
        options.update(sslmode=tls.mode, sslrootcert=tls.ca_file, sslcert=tls.cert_file, sslkey=tls.key_file)
        if tls.mode == "verify-full" and not tls.ca_file:
            options["sslrootcert"] = "system"
        if tls.server_name:
            options.update(host=tls.server_name, hostaddr=address.host)
    return options

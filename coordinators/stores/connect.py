"""One `Address`, in the words of each driver."""

import ssl
from functools import cache
from typing import Any

from coordinators.model import Address, Tls


class _Context(ssl.SSLContext):
    """Checks the certificate against the server's own name when we connect through a proxy."""

    server_name: str | None = None

    def wrap_socket(self, *args: Any, server_hostname: Any = None, **options: Any) -> ssl.SSLSocket:
        options["server_hostname"] = self.server_name or server_hostname
        return super().wrap_socket(*args, **options)

    def wrap_bio(self, *args: Any, server_hostname: Any = None, **options: Any) -> ssl.SSLObject:
        options["server_hostname"] = self.server_name or server_hostname
        return super().wrap_bio(*args, **options)


@cache
def tls_context(tls: Tls) -> ssl.SSLContext:
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = tls.server_name
    context.check_hostname = tls.mode == "verify-full"
    if tls.mode == "require":
        context.verify_mode = ssl.CERT_NONE
    elif tls.ca_file:
        context.load_verify_locations(tls.ca_file)
    else:
        context.load_default_certs()
    if tls.cert_file:
        context.load_cert_chain(tls.cert_file, tls.key_file)
    return context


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

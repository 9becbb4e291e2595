"""TLS for the drivers that take one of Python's contexts."""

import ssl
from functools import cache
from typing import Any

from coordinators.model import Tls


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
    if tls.mode in ("prefer", "require"):
        context.verify_mode = ssl.CERT_NONE
    elif tls.ca_file:
        context.load_verify_locations(tls.ca_file)
    else:
        context.load_default_certs()
    if tls.cert_file:
        context.load_cert_chain(tls.cert_file, tls.key_file)
    return context

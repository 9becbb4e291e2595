"""Read a server's URL. No error repeats a part of it that could be the password."""

import difflib
import os
import re
import ssl
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from coordinators.model import Address, Tls
from coordinators.stores.tls import tls_context
from harness.engines.engine import Engine
from harness.scenario.model import DEFAULT_SERVERS
from workloads.errors import InputError

# PostgreSQL's names and MySQL's, for any server.
KEYS = {
    "sslmode": "mode",
    "ssl-mode": "mode",
    "sslrootcert": "ca_file",
    "ssl-ca": "ca_file",
    "sslcert": "cert_file",
    "ssl-cert": "cert_file",
    "sslkey": "key_file",
    "ssl-key": "key_file",
}
MODES: dict[str, Literal["prefer", "require", "verify-ca", "verify-full"] | None] = {
    "disable": None,
    "disabled": None,
    "prefer": "prefer",
    "preferred": "prefer",
    "require": "require",
    "required": "require",
    "verify-ca": "verify-ca",
    "verify-full": "verify-full",
    "verify-identity": "verify-full",
}
TLS_SCHEMES = {"mqtts", "rediss"}
ESCAPE = "percent-encode any of @ / ? # [ ] % in the password, as %40 for @"


def parse_url(url: str, engine: Engine, source: str) -> Address:
    """`source` is the option or variable that the URL came from."""
    try:
        return _address(url.strip(), engine)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except ValueError:  # its text may quote the password
        raise InputError(f"{source}: the URL's host, port or percent-encoding is wrong; {ESCAPE}") from None


def _address(url: str, engine: Engine) -> Address:
    parts = urlsplit(url)
    if parts.scheme not in engine.ports or "://" not in url:
        raise InputError(f"the URL must start with {' or '.join(f'{name}://' for name in engine.ports)}")
    if "#" in url or "@" in parts.path + parts.query:
        raise InputError(f"the URL is ambiguous; {ESCAPE}")
    if not parts.hostname or "," in parts.hostname or "%2f" in parts.hostname.lower():
        raise InputError("the URL must name one host, reached over TCP")
    parts.hostname.encode("idna")
    if parts.port == 0:
        raise InputError("the URL's port must be from 1 to 65535")
    user, password, database = (
        unquote(text or "", errors="strict") for text in (parts.username, parts.password, parts.path[1:])
    )
    if "\0" in user + password + database:
        raise InputError("the URL holds a NUL character")
    number = 0
    if engine.numbered_databases and database:
        if not re.fullmatch(r"[0-9]{1,9}", database):
            raise InputError("the URL's path must be a database's number, as /0")
        number, database = int(database), ""
    return Address(
        host=parts.hostname,
        port=parts.port or engine.ports[parts.scheme],
        user=user,
        password=password,
        database=database or engine.database,
        tls=_tls(_parameters(parts.query), parts.scheme, engine),
        number=number,
    )


def _parameters(query: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in filter(None, query.split("&")):
        written, equals, value = pair.partition("=")
        key = written.lower().replace("_", "-")
        if key == "password":
            raise InputError("give the password before the host, as USER:PASSWORD@HOST")
        if not equals:
            raise InputError("each of the URL's parameters must be KEY=VALUE")
        if key not in KEYS:
            near = "".join(f" did you mean {name}?" for name in difflib.get_close_matches(key, KEYS, 1))
            raise InputError(f"unknown URL parameter {written!r};{near} The known ones: {', '.join(KEYS)}")
        if KEYS[key] in found:
            raise InputError(f"the URL gives {written} twice")
        found[KEYS[key]] = unquote(value) if KEYS[key] == "mode" else _file(written, unquote(value))
    return found


def _file(key: str, name: str) -> str:
    path = Path(name).expanduser().absolute()
    if not os.access(path, os.R_OK) or not path.is_file():
        raise InputError(f"{key}: cannot read the file {path}")
    return str(path)


def _tls(parameters: dict[str, str], scheme: str, engine: Engine) -> Tls | None:
    usual = "prefer" if engine.negotiates_tls else "verify-full" if scheme in TLS_SCHEMES else "disable"
    name = parameters.pop("mode", usual).lower().replace("_", "-")
    if name not in MODES:
        raise InputError("sslmode must be disable, prefer, require, verify-ca or verify-full")
    mode = MODES[name]
    if mode == "prefer" and not engine.negotiates_tls:
        raise InputError(f"{engine.title} cannot be asked whether it offers TLS, so sslmode cannot be prefer")
    if mode == "prefer" and parameters:
        mode = "require"  # whoever names a certificate means it to be used
    if mode is None:
        if parameters or scheme in TLS_SCHEMES:
            raise InputError("the URL needs TLS, so sslmode must be require, verify-ca or verify-full")
        return None
    if "key_file" in parameters and "cert_file" not in parameters:
        raise InputError("sslkey needs sslcert")
    if mode == "require" and "ca_file" in parameters:
        mode = "verify-ca"  # as libpq does unasked
    tls = Tls(mode, **parameters)
    try:
        tls_context(tls)
    except ssl.SSLError as error:
        raise InputError(f"the URL's certificate or key file is not usable PEM: {error}") from None
    return tls


def option(server: str) -> str:
    """How the command line gives this server's URL."""
    return f"--{server} URL" if server in DEFAULT_SERVERS else f"--server {server}=URL"

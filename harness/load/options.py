"""The command line's choices about Locust's workers and ports."""

import os
import re
import socket
from dataclasses import dataclass, field
from typing import Self

from harness.engines.model import LOOPBACK
from harness.load.job import TOKEN
from workloads.errors import InputError
from workloads.reading import shown

MASTER_PORT = 5557  # Locust's own default
SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Workers:
    local: int = 0
    remote: int = 0
    host: str = LOOPBACK  # where the master and the coordinators listen
    port: int | None = None  # the master's; None is any
    token: str | None = field(default=None, repr=False)

    @property
    def count(self) -> int:
        return self.local + self.remote

    @classmethod
    def asked(cls, local: int, remote: int, listen: str | None) -> Self:
        if not remote and listen is None:
            return cls(local)
        if listen is None:
            raise InputError("--remote-workers: give --listen too, with an address that they can reach")
        if not remote:
            raise InputError("--listen: is only for remote workers; say how many with --remote-workers")
        host, port = master_address(listen, "--listen")
        if host == "0.0.0.0":
            raise InputError("--listen: must be one address of this machine, since workers are sent to it")
        token = read_token()
        free_port(host, port, "--listen")
        return cls(local, remote, host, port, token)


def master_address(text: str, place: str) -> tuple[str, int]:
    match = re.fullmatch(r"([\w.-]+)(?::([0-9]{1,5}))?", text.strip())
    if not match or not 0 < (port := int(match[2] or MASTER_PORT)) < 2**16:
        raise InputError(f"{place}: must be HOST or HOST:PORT, such as 192.0.2.7:5557, not {shown(text)}")
    try:
        return socket.gethostbyname(match[1]), port
    except (OSError, UnicodeError):
        raise InputError(f"{place}: found no IPv4 address for {shown(match[1])}") from None


def read_token() -> str:
    token = os.environ.get(TOKEN, "").strip()
    if len(token) < SHORTEST_TOKEN:
        raise InputError(
            f"{TOKEN}: remote workers need it set, to the same {SHORTEST_TOKEN} or more characters on every"
            " machine; `openssl rand -hex 16` makes one"
        )
    return token


def free_port(host: str, port: int, place: str) -> int:
    """The port, if we can listen on it. For 0, one that we can."""
    try:
        with socket.create_server((host, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"{place}: cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}"
        ) from None

"""What the harness needs to know about a kind of server."""

import shutil
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from coordinators.model import Address

LOOPBACK = "127.0.0.1"
USER = "indoubt"

Command = Sequence[str | Path]


class QueryError(Exception):
    """A server refused a request, or did not answer. The text is the server's or the driver's."""


class NoAnswer(QueryError):
    """The fault lies with the server or the connection, and not with what was asked."""


class Description(NamedTuple):
    version: str
    settings: dict[str, str]
    refusal: str | None = None  # why a comparison cannot run on this server


@dataclass(frozen=True)
class Home:
    """Where a local server lives."""

    folder: Path
    programs: Mapping[str, Path]
    owner: str | None  # the account that it runs as, if not ours

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def write(self, name: str, text: str) -> Path:
        """A file that only the server can read."""
        path = self.folder / name
        path.touch(mode=0o600, exist_ok=False)
        path.write_text(text)
        if self.owner:
            shutil.chown(path, self.owner)
        return path


@dataclass(frozen=True)
class ServerKind:
    name: str
    title: str
    ports: Mapping[str, int]  # the default for each URL scheme
    database: str  # the one to connect to when the URL names none
    package: str  # on conda-forge
    version: str
    programs: tuple[str, ...]
    settings: Mapping[str, str]  # of a local server, and of docker-compose.yml
    prepare: Callable[[Home, str], Command]  # given the password: writes files, names what to run once
    command: Callable[[Home, int], Command]  # given the port
    ping: Callable[[Address], Awaitable[object]]  # raises QueryError, as does `describe`
    describe: Callable[[Address], Awaitable[Description]]
    stop_signal: signal.Signals = signal.SIGTERM

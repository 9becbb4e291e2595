"""The plain values and errors that every engine uses."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from coordinators.model import Tuning

LOOPBACK = "127.0.0.1"
USER = "indoubt"
PATIENT = Tuning(call_timeout_s=20)  # for the harness's own connections

Command = Sequence[str | Path]


class QueryError(Exception):
    """A server refused a request, or did not answer. The text is the server's or the driver's."""


class NoAnswer(QueryError):
    """The fault lies with the server or the connection, and not with what was asked."""


class Description(NamedTuple):
    version: str
    settings: dict[str, str]
    refusal: str | None = None  # why a comparison cannot run on this server
    encrypted: bool = False  # where the engine negotiates TLS: whether this connection had it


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


class Demand(NamedTuple):
    """The most that one trial asks of one server."""

    protocol: str
    uses: bool
    stores: int  # that are on the server
    branches: int  # prepared at once
    connections: int
    killed_in_doubt: bool = False  # whether the server may be killed while it holds prepared branches


class Witness(NamedTuple):
    id: int  # rises, but may become visible out of order
    op_id: str
    kind: int
    step: int
    verb: str


class Letter(NamedTuple):
    """A parked inbox entry."""

    op_id: str
    step: int
    verb: str
    reason: str
    letter: str  # the message that asked for it, if one did


class Work(NamedTuple):
    """What a store still has to do, read at about one moment."""

    prepared: Sequence[str]  # attempts
    unfinished: Collection[str]  # operations
    progress: int  # changes whenever an action commits

"""What a run writes down before it acts, so that `recover` can finish its work however it ends."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, StringConstraints

from coordinators.engines import LOCK_SERVER
from coordinators.model import Engine
from harness.runfolder.migration import migrate_store
from harness.scenario.model import DEFAULT_SERVERS

MANIFEST = "databases.json"  # written before they exist
LOCK = "logs/lock"
XIDS = "xids.tsv"  # a line for each branch of such a service, written before it is prepared
START = "start.json"  # written once they are set up, before any process starts

OurName = Annotated[str, StringConstraints(pattern=r"^indoubt_[0-9a-f]{8}[a-z0-9_-]{0,47}$")]


class StoreEntry(BaseModel):
    name: str
    engine: Engine
    database: OurName
    server: str
    api: bool = False


class Manifest(BaseModel):
    protocol: str
    own: bool = False  # the protocol is a service of the user's
    namespace: OurName
    log: OurName | None
    stores: list[Annotated[StoreEntry, BeforeValidator(migrate_store)]]
    servers: dict[str, str]  # the user's own, by name: host and port. The others end with the run.

    def engine_of(self, server: str) -> str:
        return next((s.engine for s in self.stores if s.server == server), None) or DEFAULT_SERVERS[server]

    @property
    def databases(self) -> list[tuple[str, str]]:
        """The server and name of each one that can outlive the run."""
        named: list[tuple[str, str]] = [(store.server, store.database) for store in self.stores]
        named += [("log", self.log)] if self.log else []
        named += [(LOCK_SERVER, self.namespace)]  # the keys of a saga's lock, if it has one
        return [(server, name) for server, name in named if server in self.servers]


class Start(BaseModel):
    seed: int
    prefix: str  # of operation ids; with the seed, an id gives its operation's parameters again
    totals: dict[str, Decimal]  # of each constant_sum invariant
    replay: dict[str, str | bool | list[str]] = {}  # the keys of load.replay that read its saved rows


def save(path: Path, record: BaseModel) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(record.model_dump_json(indent=1), encoding="utf-8")
    partial.replace(path)


def xid_line(store: str, xid: str, ours: bool) -> bytes:
    return f"{store}\t{xid}\t{'sent' if ours else 'refused'}\n".encode()


def read_xids(folder: Path, store: str) -> set[str]:
    lines = (folder / XIDS).read_text(encoding="utf-8", errors="replace").splitlines()
    rows = (line.split("\t") for line in lines)
    latest = {row[1]: row[2] for row in rows if len(row) == 3 and row[0] == store}
    return {xid for xid, fate in latest.items() if fate == "sent"}


@contextmanager
def holding(run_folder: Path) -> Iterator[bool]:
    """Claim a run; false if a living process has. The kernel ends a claim with its process."""
    with (run_folder / LOCK).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        except BlockingIOError:
            held = False
        yield held

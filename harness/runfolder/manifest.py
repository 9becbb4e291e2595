"""What a run writes down before it acts, so that `recover` can finish its work however it ends."""

import fcntl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, StringConstraints

from coordinators.model import Engine
from harness.engines import Server
from harness.engines.inspection import StoreDatabase

MANIFEST = "databases.json"  # written before they exist
LOCK = "logs/lock"
START = "start.json"  # written once they are set up, before any process starts

OurName = Annotated[str, StringConstraints(pattern=r"^indoubt_[0-9a-f]{8}[a-z0-9_-]{0,47}$")]


class StoreEntry(BaseModel):
    name: str
    engine: Engine
    database: OurName


class Manifest(BaseModel):
    protocol: str
    namespace: OurName
    log: OurName | None
    stores: list[StoreEntry]
    servers: dict[str, str]  # the user's own, by role: host and port. The others end with the run.

    @property
    def databases(self) -> list[tuple[str, str]]:
        """The role and name of each one that can outlive the run."""
        named: list[tuple[str, str]] = [(store.engine, store.database) for store in self.stores]
        named += [("log", self.log)] if self.log else []
        named += [("redis", self.namespace)]  # the keys of a saga's lock, if it has one
        return [(role, name) for role, name in named if role in self.servers]


class Start(BaseModel):
    seed: int
    prefix: str  # of operation ids; with the seed, an id gives its operation's parameters again
    totals: dict[str, Decimal]  # of each constant_sum invariant


def place_of(server: Server) -> str:
    return f"{server.address.host}:{server.address.port}"


def save_manifest(
    folder: Path,
    protocol: str,
    namespace: str,
    stores: Mapping[str, StoreDatabase],
    servers: Mapping[str, Server],
) -> None:
    manifest = Manifest(
        protocol=protocol,
        namespace=namespace,
        log=namespace if "log" in servers else None,
        stores=[
            StoreEntry(name=name, engine=store.place.store.engine, database=store.place.database)
            for name, store in stores.items()
        ],
        servers={role: place_of(server) for role, server in servers.items() if not server.local},
    )
    save(folder / MANIFEST, manifest)


def save(path: Path, record: BaseModel) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(record.model_dump_json(indent=1), encoding="utf-8")
    partial.replace(path)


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

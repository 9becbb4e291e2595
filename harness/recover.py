"""What one trial left on the user's servers, and how its prepared branches end.

A branch commits only on evidence that its transaction did: the decision log's row, or the
coordinator's own record, made before any commit was sent. For any other, an abort is written to the log
first, so a coordinator that still lives meets it. A log that ran locally is gone, and its coordinator too.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from coordinators.marks import Mark
from coordinators.model import Outcome, now_ms
from coordinators.twophase.log import Attempt
from harness import inspection
from harness.cleaning import together
from harness.history import EVENTS
from harness.inspection import Place, Scratch
from harness.inspection.log import LogScratch
from harness.manifest import LOCK, MANIFEST, START, Manifest, Start
from harness.protocols import PROTOCOLS
from harness.recording import read_events
from harness.servers import Server
from harness.servers.databases import drop_database
from harness.spec import LOG
from workloads.errors import InputError
from workloads.model import StoreSpec

Record = TypeVar("Record", bound=BaseModel)


class Doubt(NamedTuple):
    store: str
    attempt: str
    age_s: float | None  # of its operation: MySQL keeps no time of a prepare
    decision: str
    action: str


def manifests(run_folder: Path) -> dict[Path, Manifest]:
    """By folder: each trial that began, and the checks before them if those were cut short."""
    if not (run_folder / LOCK).is_file():
        raise InputError(f"{run_folder} is not a run folder: give the one that holds logs/ and trials/")
    paths = sorted([*run_folder.glob(f"*/{MANIFEST}"), *run_folder.glob(f"trials/*/{MANIFEST}")])
    return {path.parent: _read(path, Manifest) for path in paths}


def _read(path: Path, record: type[Record]) -> Record:
    try:
        return record.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path} is damaged: {'.'.join(map(str, first['loc']))} {first['msg']}") from None


class Remains:
    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        servers: Mapping[str, Server],
        found: Collection[tuple[str, str]],
    ) -> None:
        """`found` are the databases that exist, by role and name."""
        self.folder = folder
        self.manifest = manifest
        self._servers = servers
        self.databases = [pair for pair in manifest.databases if pair in found]
        self.start = _read(folder / START, Start) if (folder / START).exists() else None
        if self.start and manifest.protocol not in PROTOCOLS:
            raise InputError(f"{folder / MANIFEST}: there is no protocol {manifest.protocol!r}")
        self.stores: dict[str, Scratch] = {}
        for number, entry in enumerate(manifest.stores):
            # On Redis, a database with no key looks like none.
            may_be_empty = entry.engine == "redis" and "redis" in manifest.servers
            if may_be_empty or (entry.engine, entry.database) in self.databases:
                spec = StoreSpec(entry.name, entry.engine, ())
                place = Place(spec, number, manifest.namespace, entry.database, servers[entry.engine])
                self.stores[entry.name] = inspection.ENGINES[entry.engine](place)
        self._log = None
        if self.start and manifest.log and (LOG, manifest.log) in self.databases:
            self._log = LogScratch(servers[LOG], manifest.log, PROTOCOLS[manifest.protocol])

    @property
    def whole(self) -> bool:
        return len(self.stores) == len(self.manifest.stores)

    def close(self) -> None:
        for scratch in filter(None, (*self.stores.values(), self._log)):
            scratch.close()

    async def doubts(self) -> list[Doubt]:
        return [
            Doubt(name, attempt, _age_s(attempt), *await self._decision(attempt))
            for name, store in self.stores.items()
            for attempt in sorted(await store.prepared())
        ]

    async def resolve(self) -> tuple[int, int]:
        """Finish every prepared branch. Returns how many were committed, and how many rolled back."""
        commits: list[bool] = []
        while branches := [(store, a) for store in self.stores.values() for a in await store.prepared()]:
            finished = len(commits)
            for store, attempt in branches:
                commit = attempt in self._commits_sent or bool(self._log and await self._log.settle(attempt))
                commits += [commit] * await store.finish(attempt, commit)
            if len(commits) == finished:  # another session holds them
                break
        return commits.count(True), commits.count(False)

    async def drop(self) -> None:
        self.close()
        await together(drop_database(self._servers[role], name) for role, name in self.databases)

    async def _decision(self, attempt: str) -> tuple[str, str]:
        logged = await self._log.decision(attempt) if self._log else None
        if logged is Outcome.COMMITTED:
            return "commit", "commit"
        if attempt in self._commits_sent:
            return "no log; a commit was sent", "commit"
        if logged:
            return "abort", "roll back"
        if self._log:
            return "none", "log an abort, then roll back"
        return "no log; no commit was sent", "roll back"

    @cached_property
    def _commits_sent(self) -> set[str]:
        saved, events = self.folder / "events.parquet", EVENTS.empty_table()
        if (self.folder / "trial.json").exists():
            events = pq.read_table(saved, columns=["mark", "attempt"])
        elif files := {path.stem: path for path in self.folder.glob("events/*.tsv")}:
            events = read_events(files, 0)
        elif not self._log:
            raise InputError(f"{self.folder}: events/ is missing, and no log is left to say what committed")
        return set(events.filter(pc.field("mark") == str(Mark.COMMIT_SENT))["attempt"].to_pylist())


def _age_s(attempt: str) -> float | None:
    with suppress(ValueError):  # a peer makes its own ids
        return (now_ms() - Attempt.parse(attempt).born_ms) / 1000
    return None

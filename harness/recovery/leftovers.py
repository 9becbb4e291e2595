"""What one trial left on the user's servers. What cannot be read is named, and the rest is still finished."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from coordinators.model import Failed, Invalid, Outcome, now_ms
from coordinators.runtime.spec import LOG
from coordinators.twophase.log import Attempt
from harness.engines.databases import drop_database
from harness.engines.engine import Place, Server, StoreDatabase
from harness.processes.awaiting import together
from harness.recovery.mixed import Gap, gaps, owed
from harness.recovery.providers import answer_intent
from harness.recovery.rule import Action, Facts, Providers, Ruling, rule
from harness.recovery.sagas import standing
from harness.runfolder.dumps import with_rows
from harness.runfolder.manifest import LOCK, MANIFEST, START, Manifest, Start, read_xids
from harness.runfolder.trail import Trail, read_trail
from harness.systems.log_database import LogDatabase
from harness.systems.table import SYSTEMS
from workloads.errors import InputError
from workloads.loader import load_workload
from workloads.model import StoreSpec, Workload

Record = TypeVar("Record", bound=BaseModel)
_OF_A_CHECK = Ruling("the checks before a run commit no branch", Action.ROLL_BACK)
_OF_A_SERVICE = Ruling("only the service's own recovery knows", Action.DROP)


class Doubt(NamedTuple):
    store: str
    attempt: str
    age_s: float | None  # of its operation: MySQL keeps no time of a prepare
    ruling: Ruling


def manifests(run_folder: Path) -> tuple[dict[Path, Manifest], list[str]]:
    """By folder: each trial that began, and the checks if those were cut short. Also what is damaged."""
    if not (run_folder / LOCK).is_file():
        raise InputError(f"{run_folder} is not a run folder: give the one that holds logs/ and trials/")
    folders = {path.parent for path in run_folder.glob(f"*/{MANIFEST}")}
    folders |= {path for path in run_folder.glob("trials/*") if (path / MANIFEST).exists() or _began(path)}
    found, damage = {}, []
    for folder in sorted(folders):
        try:
            found[folder] = _read(folder / MANIFEST, Manifest)
            if _began(folder) and not found[folder].own and (name := found[folder].protocol) not in SYSTEMS:
                del found[folder]
                raise InputError(f"{folder / MANIFEST}: there is no protocol {name!r}")
        except InputError as error:
            damage.append(f"{error}. So that trial's databases were not looked for, and may hold branches.")
    return found, damage


def _began(folder: Path) -> bool:
    """Whether a process of the trial may have started."""
    return any(any(folder.glob(sign)) for sign in (START, "events/[0-9]*.tsv", "logs/*.log"))


def _read(path: Path, record: type[Record]) -> Record:
    try:
        return record.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
        raise InputError(f"{path} is damaged: {cause}") from None


class StoppedTrial:
    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        servers: Mapping[str, Server],
        found: Collection[tuple[str, str]],
    ) -> None:
        """`servers` are those that answer. `found` are the databases that exist, by server and name."""
        self.folder = folder
        self.manifest = manifest
        self.databases = [pair for pair in manifest.databases if pair in found]
        self.began = _began(folder)
        self.stores: dict[str, StoreDatabase] = {}
        self.unread: dict[str, str] = {}  # why, for each store that was on a server of the user's
        self.damage: dict[str, None] = {}  # evidence that was looked for in vain, in order
        self._servers = servers
        self._failing: dict[str, Ruling] = {}  # by attempt whose provider was asked in vain
        for number, entry in enumerate(manifest.stores):
            server = servers.get(entry.server) if entry.server in manifest.servers else None
            # Without tables, a database that holds nothing looks like none.
            if server and (not server.storage.sql or (entry.server, entry.database) in self.databases):
                spec = StoreSpec(entry.name, entry.engine, ())
                place = Place(
                    spec, number, manifest.namespace, entry.database, server, xids=self._xids(entry.name)
                )
                self.stores[entry.name] = server.storage.open(place)
            elif entry.server in manifest.servers:
                self.unread[entry.name] = self._absence(entry.server, entry.database)
        self.log = None
        tables = SYSTEMS[manifest.protocol].log if manifest.protocol in SYSTEMS else None
        if manifest.log and (LOG, manifest.log) in self.databases and tables:
            self.log = LogDatabase(servers[LOG], manifest.log, tables)

    @property
    def whole(self) -> bool:
        return len(self.stores) == len(self.manifest.stores)

    @cached_property
    def start(self) -> Start:
        return _read(self.folder / START, Start)

    @cached_property
    def workload(self) -> Workload:
        return load_workload(str((self.folder / "workload.toml").absolute()), base=Path(), setup=False)

    @cached_property
    def replayed_workload(self) -> Workload:
        """With the rows from which its operations took their values."""
        return with_rows(self.workload, self.start.replay, self.folder)

    def close(self) -> None:
        for database in filter(None, (*self.stores.values(), self.log)):
            database.close()

    async def doubts(self) -> list[Doubt]:
        prepared: dict[str, set[str]] = {}
        for name, store in list(self.stores.items()):
            with self._reading(name):
                for attempt in await store.prepared():
                    prepared.setdefault(attempt, set()).add(name)
        if not prepared:
            return []
        facts = await self._facts(prepared) if self.manifest.protocol in SYSTEMS else None
        otherwise = _OF_A_SERVICE if self.manifest.own else _OF_A_CHECK
        rulings = {attempt: rule(facts, attempt) if facts else otherwise for attempt in prepared}
        return [
            Doubt(name, attempt, _age_s(attempt), self._failing.get(attempt, rulings[attempt]))
            for attempt in sorted(prepared)
            for name in sorted(prepared[attempt])
        ]

    async def resolve(self, doubts: Collection[Doubt]) -> list[bool]:
        """Take each safe action. For each branch that was finished, says whether it was committed."""
        commits: list[bool] = []
        for doubt in doubts:
            outcome = await self._outcome(doubt)
            commit = outcome is Outcome.COMMITTED
            if outcome is not Outcome.UNKNOWN and doubt.store in self.stores:
                with self._reading(doubt.store):
                    commits += [commit] * await self.stores[doubt.store].finish(doubt.attempt, commit)
        return commits

    async def gaps(self, doubts: Collection[Doubt]) -> list[Gap]:
        """Where an operation of two-phase commit is to stand, and a store that was read has lost its part."""
        witnessed, commits = await standing(self.stores.values()), dict[str, str]()
        with suppress(Failed, Invalid):  # the witnesses still show any operation that has begun to commit
            commits = await self.log.commits() if self.log else {}
        lacking = owed(self.workload, witnessed, set(commits.values()))
        for attempt, op_id in commits.items():
            if op_id not in witnessed:
                lacking[op_id] = self._trail.prepared.get(attempt, set())
        may_commit = set()
        for doubt in (doubt for doubt in doubts if doubt.ruling.action is not Action.ROLL_BACK):
            op_id = commits.get(doubt.attempt) or self._trail.op_ids.get(doubt.attempt, "")
            may_commit.add(Gap(op_id, doubt.store))
            if doubt.ruling.action is not Action.COMMIT:  # its call may yet be made
                may_commit |= {Gap(op_id, name) for name in self.workload.api_stores}
        return [gap for gap in gaps(lacking, may_commit) if gap.store in self.stores]

    async def mixed(self) -> list[tuple[str, str]]:
        """The mixed outcomes that a coordinator recorded."""
        with suppress(Failed, Invalid):  # `doubts` says so if the log is needed
            return await self.log.mixed() if self.log else []
        return []

    async def unsettled(self) -> list[str]:
        """The operations whose calls the log does not know to be confirmed or undone."""
        with suppress(Failed, Invalid):
            return await self.log.unsettled() if self.log else []
        return []

    async def discard(self, doubts: Collection[Doubt]) -> None:
        """Only for databases that are about to be dropped, which a prepared branch prevents."""
        for doubt in doubts:
            await self.stores[doubt.store].finish(doubt.attempt, commit=False)

    async def drop(self, *, keep_log: bool) -> None:
        self.close()
        doomed = [(server, name) for server, name in self.databases if server != LOG or not keep_log]
        await together(drop_database(self._servers[server], name) for server, name in doomed)

    async def _outcome(self, doubt: Doubt) -> Outcome:
        """The log is written first, so that a coordinator that lives meets it."""
        match doubt.ruling.action:
            case Action.COMMIT:
                return Outcome.COMMITTED
            case Action.ROLL_BACK:
                return Outcome.ABORTED
            case Action.ASK_LOG if self.log:
                return await self.log.settle(doubt.attempt)
            case Action.ASK_PROVIDER if self.log:
                try:
                    return await answer_intent(self.log, doubt.attempt, self.workload, self.stores)
                except Failed as failure:
                    evidence = f"an intent, and its call failed again ({failure})"
                    self._failing[doubt.attempt] = Ruling(evidence, Action.DROP)
        return Outcome.UNKNOWN

    @property
    def _providers(self) -> Providers:
        missing = {entry.name for entry in self.manifest.stores if entry.api} - self.stores.keys()
        if missing & self.unread.keys():
            return Providers.AWAY
        return Providers.GONE if missing else Providers.READABLE

    async def _facts(self, prepared: Mapping[str, set[str]]) -> Facts:
        logged = await self._logged(prepared)
        log_lost = logged is None and LOG in self.manifest.servers
        if logged == dict.fromkeys(prepared, Outcome.COMMITTED):
            return Facts(prepared, Trail(), logged, log_lost, {}, all_seen=False)  # nothing else is needed
        self.damage |= dict.fromkeys(self._trail.damage)
        try:
            lacking = owed(self.workload, await standing(self.stores.values()))
        except (InputError, Failed, Invalid) as error:
            self.damage[f"the witnesses cannot be compared: {error}"] = None
            return Facts(
                prepared, self._trail, logged, log_lost, {}, all_seen=False, providers=self._providers
            )
        if logged is not None and self.log:
            committed = set((await self.log.commits()).values())
            lacking = {op_id: stores for op_id, stores in lacking.items() if op_id not in committed}
        steps = (step for kind in self.workload.kinds for step in kind.transaction.steps)
        return Facts(
            prepared,
            self._trail,
            logged,
            log_lost,
            {op_id: read for op_id, stores in lacking.items() if (read := stores & self.stores.keys())},
            all_seen=not self.unread,
            providers=self._providers,
            confirms=any(step.api and step.confirm for step in steps),
        )

    async def _logged(self, attempts: Collection[str]) -> dict[str, Outcome] | None:
        name = self.manifest.log
        if not name or LOG not in self.manifest.servers:
            return None
        try:
            if not self.log:
                cause = self._absence(LOG, name)
            elif await self.log.was_used():
                return {a: outcome for a in attempts if (outcome := await self.log.decision(a))}
            else:
                cause = f"no coordinator has written to this {name}, so it is not the run's"
        except (Failed, Invalid) as error:
            cause = f"{name}: {error}"
        self.damage[f"the log cannot be read: {cause}"] = None
        return None

    @cached_property
    def _trail(self) -> Trail:
        return read_trail(self.folder)

    def _xids(self, store: str) -> set[str] | None:
        if not self.manifest.own:
            return None
        try:
            return read_xids(self.folder, store) if self.began else set()
        except OSError as error:
            self.damage[
                f"{error.filename} cannot be read, so no branch in MySQL can be told as the run's"
            ] = None
            return set()

    def _absence(self, server: str, database: str) -> str:
        if server in self._servers:
            return f"{self._servers[server]} has no database {database}"
        return f"the {server} server does not answer"

    @contextmanager
    def _reading(self, store: str) -> Iterator[None]:
        """A store that fails holds up no other."""
        try:
            yield
        except (Failed, Invalid) as error:
            self.unread[store] = str(error)
            self.stores.pop(store).close()


def _age_s(attempt: str) -> float | None:
    with suppress(ValueError):  # a peer makes its own ids
        return (now_ms() - Attempt.parse(attempt).born_ms) / 1000
    return None

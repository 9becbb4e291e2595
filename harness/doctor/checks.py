"""Which checks a scenario needs, and the scratch databases in which they run."""

import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from coordinators.model import Failed, Invalid
from coordinators.runtime.spec import LOG
from harness.doctor import probes, settings
from harness.doctor.findings import Finding, Level
from harness.doctor.rehearsal import TRIES, Rehearsal
from harness.doctor.schema import TO_PREPARE, examine_schema
from harness.doctor.setup_fixes import setup_fix
from harness.engines import Server, inspection
from harness.engines.databases import QueryError, create_database, drop_database
from harness.engines.inspection import Place, StoreDatabase
from harness.engines.invariants import Invariants
from harness.errors import RunError
from harness.processes.awaiting import together, uninterrupted
from harness.runfolder.history import Caveat
from harness.runfolder.manifest import MANIFEST, place_of, save_manifest
from harness.runner.deployment import roles, sends_messages
from harness.scenario.model import Plan, Setting
from harness.systems.direct import direct_parts
from harness.systems.log_database import LogDatabase
from harness.systems.parts import NoMessages, Parts
from harness.systems.redis_rules import obstacle, set_durability
from harness.systems.table import PROTOCOLS
from workloads.errors import InputError
from workloads.model import Workload

SQL = ("postgres", "mysql")
CHECKS = "checks"  # in a run folder: the manifest of the databases below, while they exist

_TO_CREATE = {
    "postgres": "ALTER ROLE {user} CREATEDB;",
    "mysql": r"GRANT ALL ON `indoubt\_%`.* TO {user};",
    "redis": "ACL SETUSER {user} ~indoubt_* &indoubt_* +@all -@dangerous +info",
}


async def preflight(
    servers: Mapping[str, Server],
    plans: Sequence[Plan],
    written: Iterable[Setting],
    folder: Path,
    say: Callable[[str], None],
) -> list[Caveat]:
    """Make the quick checks, and return their warnings.

    `written` are the settings as the user wrote them, before any was arranged.
    """
    findings: list[Finding] = []
    examination = Examination(servers, plans, folder / CHECKS, findings.append, thorough=False)
    await examination.run(written)
    findings = list(dict.fromkeys(findings))  # variants share most of theirs
    warnings = [finding for finding in findings if finding.level is Level.WARNING]
    for warning in warnings:
        say(f"Warning: {warning}")
    for level, error in ((Level.MISTAKE, InputError), (Level.UNFIT, RunError)):
        if failures := [str(finding) for finding in findings if finding.level is level]:
            raise error("\n".join(failures))
    return [warning.caveat for warning in warnings]


@dataclass
class Examination:
    servers: Mapping[str, Server]  # those that answered
    plans: Sequence[Plan]
    folder: Path
    report: Callable[[Finding], None]
    thorough: bool

    def __post_init__(self) -> None:
        self.plans = [plan for plan in self.plans if not obstacle(plan.protocol, plan.setting)]
        self._unusable: set[str] = set()
        self._probed: set[str] = set()
        self._prepares = any(PROTOCOLS[plan.protocol].prepares for plan in self.plans)
        # Under these, outboxes are in the stores, and perhaps in the log.
        self._tailed = [
            plan
            for plan in self.plans
            if plan.setting.relay == "log" and sends_messages(plan.protocol, plan.setting)
        ]

    async def run(self, written: Iterable[Setting]) -> None:
        for findings in await together(map(self._server, self.servers.values())):
            for finding in findings:
                self.report(finding)
        for setting in _with_distinct_sql(written):
            engines = {store.engine for store in setting.workload.stores.values()}
            if engines <= self.servers.keys() - self._unusable:
                await self._workload(setting)

    async def _server(self, server: Server) -> list[Finding]:
        if server.local and not self.thorough:
            return []
        if not any(server.role in roles(plan.protocol, plan.setting) for plan in self.plans):
            return []  # the live panel keeps the servers of its earlier tests
        if server.role == "broker":
            return [await probes.passes_messages(server)]
        if pooled := await probes.pooler(server):
            self._unusable.add(server.role)
            return [pooled]
        findings = [*settings.durability(server, self.plans), *settings.prepared_slots(server, self.plans)]
        if any(finding.failed for finding in findings):
            self._prepares = False
        if server.kind.name in SQL:
            played = [role for role, other in self.servers.items() if place_of(other) == place_of(server)]
            with suppress(QueryError):  # a hosted server may hide these figures
                findings.append(await settings.connections(server, played, self.plans))
        if server.role == "redis" and not server.local:
            findings += await self._has_asked_durability(server)
        if self.thorough:
            findings.append(await self._creates(server))
        commands = any(PROTOCOLS[plan.protocol].commands for plan in self._tailed)
        if server.role == LOG and commands and LOG not in self._unusable:
            findings.append(await self._follows_the_log_server(server))
        return findings

    async def _has_asked_durability(self, server: Server) -> list[Finding]:
        try:
            for plan in self.plans:
                await set_durability(server, plan.setting)  # it changes only a server of ours
        except InputError as mismatch:
            return [Finding(Level.MISTAKE, str(mismatch), "remove that key, or the server's URL")]
        return []

    async def _creates(self, server: Server) -> Finding:
        name = _new_namespace()
        try:
            await create_database(server, name, (), (), where="")
        except RunError as error:
            self._unusable.add(server.role)
            return Finding(Level.UNFIT, str(error), _to_create(server))
        finally:
            if server.role not in self._unusable:
                await uninterrupted(drop_database(server, name))
        return Finding(Level.OK, f"{server.role}: scratch databases can be created")

    async def _follows_the_log_server(self, server: Server) -> Finding:
        log = LogDatabase(server, _new_namespace(), PROTOCOLS["saga"])
        async with self._noted(log.address.database, {}, {LOG: server}, [log]):
            await log.create(tailed=True)
            return await probes.follows_log(server, "postgres", log.address)

    async def _workload(self, setting: Setting) -> None:
        workload, namespace, tailed = setting.workload, _new_namespace(), bool(self._tailed)
        servers: dict[str, Server] = {s.engine: self.servers[s.engine] for s in workload.stores.values()}
        stores = {
            name: inspection.ENGINES[store.engine](
                Place(store, number, namespace, f"{namespace}_check-{number + 1}", servers[store.engine])
            )
            for number, (name, store) in enumerate(workload.stores.items())
        }
        async with self._noted(namespace, stores, servers, list(stores.values())):
            try:
                if all(await together(self._create(s, workload.source, tailed) for s in stores.values())):
                    await self._probe(stores.values())
                    if await self._sound_schemas(workload, stores.values()):
                        await self._rehearse(setting, stores)
            except Invalid as mistake:
                self.report(
                    Finding(Level.MISTAKE, f"{workload.source}: {mistake}", "correct this in the workload")
                )
            except InputError as mistake:
                self.report(Finding(Level.MISTAKE, str(mistake), "correct the invariant, or the setup"))
            except Failed as failure:
                text = f"could not try the steps of {workload.source}: {failure}"
                self.report(Finding(Level.UNFIT, text, "see the server's log, and try again"))

    async def _create(self, store: StoreDatabase, source: str, tailed: bool) -> bool:
        try:
            await store.create(source, inbox=tailed, outbox=tailed, tailed=tailed)
        except InputError as mistake:
            self.report(Finding(Level.MISTAKE, str(mistake), setup_fix(str(mistake))))
        except RunError as error:
            self.report(Finding(Level.UNFIT, str(error), _to_create(store.place.server)))
        else:
            return True
        return False

    async def _probe(self, stores: Iterable[StoreDatabase]) -> None:
        """What needs a database to ask in, but concerns its whole server."""
        for store in stores:
            server, engine = store.place.server, store.place.store.engine
            if engine in SQL and engine not in self._probed and (self.thorough or not server.local):
                self._probed.add(engine)
                # Every trial looks for prepared branches, whatever its protocol.
                self.report(listing := await probes.lists_branches(store))
                self._prepares &= not listing.failed
                if self._tailed:
                    self.report(await probes.follows_log(server, engine, store.address))

    async def _sound_schemas(self, workload: Workload, stores: Iterable[StoreDatabase]) -> bool:
        preparing = tuple(dict.fromkeys(p.protocol for p in self.plans if PROTOCOLS[p.protocol].prepares))
        in_sql = (store for store in stores if store.place.store.engine in SQL)
        found = await together(examine_schema(store, workload, preparing) for store in in_sql)
        findings = [finding for each in found for finding in each]
        for finding in findings:
            self.report(finding)
        return not any(finding.failed for finding in findings)

    async def _rehearse(self, setting: Setting, stores: Mapping[str, StoreDatabase]) -> None:
        workload, invariants = setting.workload, Invariants(setting.workload, stores)
        await invariants.begin()
        if self.thorough and not workload.invariants:
            text = f"{workload.source} has no invariant, so nothing shows whether an undo reverses its step"
            self.report(Finding(Level.WARNING, text, "add an [[invariant]]"))
        with direct_parts(workload, stores) as parts:
            appliers = {name: parts.store(name, NoMessages()) for name in stores}
            rehearsal = Rehearsal(workload, setting.seed, appliers, invariants if self.thorough else None)
            for finding in await rehearsal.run():
                self.report(finding)
            if self.thorough and self._prepares and all(s.engine in SQL for s in workload.stores.values()):
                await self._prepare_each(rehearsal, parts, stores, workload.source)

    async def _prepare_each(
        self, rehearsal: Rehearsal, parts: Parts, stores: Mapping[str, StoreDatabase], source: str
    ) -> None:
        for kind in (kind for kind in rehearsal.kinds if not kind.bystander):
            try:
                for _ in range(TRIES):
                    if await uninterrupted(probes.prepares(parts, stores, kind, rehearsal.draw(kind))):
                        self.report(Finding(Level.OK, f'"{kind.transaction.name}": prepared and rolled back'))
                        break
            except Invalid as mistake:
                cause, _, fix = str(mistake).partition(". Fix: ")
                self.report(Finding(Level.MISTAKE, f"{source}: {cause}", fix or TO_PREPARE))

    @asynccontextmanager
    async def _noted(
        self,
        namespace: str,
        stores: Mapping[str, StoreDatabase],
        servers: Mapping[str, Server],
        scratches: Sequence[StoreDatabase | LogDatabase],
    ) -> AsyncIterator[None]:
        """Databases are in the manifest from before they are created until they are dropped."""

        async def drop() -> None:
            await together(scratch.drop() for scratch in scratches)
            (self.folder / MANIFEST).unlink()
            self.folder.rmdir()

        self.folder.mkdir()
        save_manifest(self.folder, "", namespace, stores, servers)
        try:
            yield
        finally:
            await uninterrupted(drop())


def _with_distinct_sql(written: Iterable[Setting]) -> list[Setting]:
    """A sweep of rates, delays or skews needs one rehearsal."""
    distinct: dict[object, Setting] = {}
    for setting in {id(setting.workload): setting for setting in written}.values():
        workload = setting.workload
        steps = (step for kind in workload.kinds if kind.weight > 0 for step in kind.transaction.all_steps)
        key = (
            tuple(workload.stores.values()),
            tuple((step.store, step.do, step.undo, step.confirm) for step in steps),
            repr(workload.invariants),
        )
        distinct.setdefault(key, setting)
    return list(distinct.values())


def _new_namespace() -> str:
    return f"indoubt_{secrets.token_hex(4)}"


def _to_create(server: Server) -> str:
    return _TO_CREATE[server.kind.name].format(user=server.address.user or "default")

"""Which checks a scenario needs, and the scratch databases in which they run."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from coordinators.engines import LOG_ENGINE
from coordinators.messaging.assembly import NoMessages
from coordinators.model import Failed, Invalid
from coordinators.runtime.resources import Resources
from coordinators.runtime.spec import LOG
from harness.doctor import probes
from harness.doctor.apis import examine_apis
from harness.doctor.demands import demands
from harness.doctor.inputs import blaming_cell, examine_inputs
from harness.doctor.rehearsal import TRIES, Rehearsal
from harness.doctor.schema import TO_PREPARE, examine_schema, keyless_tables
from harness.doctor.scope import scoped
from harness.doctor.setup_fixes import setup_fix
from harness.engines.databases import create_database, drop_database
from harness.engines.direct import direct_resources
from harness.engines.engine import Server, StoreDatabase
from harness.engines.findings import Finding, Level
from harness.engines.invariants import Invariants
from harness.engines.step_evidence import StepEvidence
from harness.errors import RunError
from harness.processes.awaiting import together, uninterrupted
from harness.runfolder.manifest import MANIFEST
from harness.runfolder.records import Caveat
from harness.scenario.model import Plan, Setting
from harness.systems.databases import Databases, new_namespace
from harness.systems.needs import layout_of, obstacle, system_of
from harness.systems.system import Layout, all_sql
from workloads.errors import InputError
from workloads.model import Kind, Workload

CHECKS = "checks"  # in a run folder: the manifest of the databases below, while they exist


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
    findings = [finding for n, finding in enumerate(findings) if finding not in findings[:n]]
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
        self._every = self.plans
        self.plans = [plan for plan in self.plans if not obstacle(plan)]
        self._found: dict[Finding, list[Plan]] = {}  # of workloads, each with the plans that it is about
        self._examined: list[Plan] = []  # those whose workload is being examined
        self._unusable: set[str] = set()
        self._probed: set[str] = set()
        self._prepares = any(system_of(plan).prepares for plan in self.plans)
        self._tailed = [layout for layout in map(layout_of, self.plans) if layout.tailed]

    async def run(self, written: Iterable[Setting]) -> None:
        for findings in await together(map(self._server, self.servers.values())):
            for finding in findings:
                self.report(finding)
        for plan in self._every:
            for finding in (
                *examine_inputs(plan.setting),
                *(examine_apis(plan.setting) if self.thorough else ()),
            ):
                self._found.setdefault(finding, []).append(plan)
        for alike in _by_sql(setting for setting in written if setting.workload.kinds):
            if Layout(alike[0]).servers.keys() <= self.servers.keys() - self._unusable:
                origins = set(map(_origin, alike))
                self._examined = [plan for plan in self._every if _origin(plan.setting) in origins]
                await self._workload(alike[0])
        for finding, plans in self._found.items():
            self.report(finding if finding.level is Level.OK else scoped(finding, plans, self._every))

    def _note(self, finding: Finding, plans: Sequence[Plan] | None = None) -> None:
        """A finding about the workload that is being examined; by default, in all the plans that have it."""
        if finding.level is Level.MISTAKE and self._examined:
            finding = blaming_cell(finding, self._examined[0].setting.workload)
        self._found.setdefault(finding, []).extend(self._examined if plans is None else plans)

    async def _server(self, server: Server) -> list[Finding]:
        if server.local and not self.thorough:
            return []
        names = [name for name, other in self.servers.items() if other.place == server.place]
        asked = demands(self.plans, server.name, names)
        if not any(demand.uses for demand in asked):
            return []  # the live panel keeps the servers of its earlier tests
        findings = [finding async for finding in server.engine.check(server, asked)]
        if any(finding.unusable for finding in findings):
            self._unusable.add(server.name)
            return findings
        if not server.engine.storage:
            return findings
        self._prepares &= not any(finding.failed for finding in findings)
        if not server.local:
            findings += await self._is_tuned_as_asked(server)
        if self.thorough:
            findings.append(await self._creates(server))
        logs = [layout for layout in self._tailed if layout.log and layout.log.outbox]
        if server.name == LOG and logs and LOG not in self._unusable:
            findings.append(await self._follows_the_log_server(server, logs[0]))
        return findings

    async def _is_tuned_as_asked(self, server: Server) -> list[Finding]:
        try:
            for plan in self.plans:
                if server.engine.tune:
                    await server.engine.tune(server, plan.setting)  # it changes only a server of ours
        except InputError as mismatch:
            return [Finding(Level.MISTAKE, str(mismatch), "remove that key, or the server's URL")]
        return []

    async def _creates(self, server: Server) -> Finding:
        name = new_namespace()
        try:
            await create_database(server, name, (), (), where="")
        except RunError as error:
            self._unusable.add(server.name)
            return Finding(Level.UNFIT, str(error), _to_create(server))
        finally:
            if server.name not in self._unusable:
                await uninterrupted(drop_database(server, name))
        return Finding(Level.OK, f"{server.name}: scratch databases can be created")

    async def _follows_the_log_server(self, server: Server, layout: Layout) -> Finding:
        no_stores = replace(layout.setting, workload=replace(layout.setting.workload, stores={}))
        async with self._noted(Layout(no_stores, layout.log)) as databases:
            assert databases.log
            await databases.log.create(tailed=True)
            return await probes.follows_log(server, LOG_ENGINE, databases.log.address)

    async def _workload(self, setting: Setting) -> None:
        workload, tailed = setting.workload, bool(self._tailed)
        async with self._noted(Layout(setting)) as databases:
            stores = databases.stores
            try:
                if all(await together(self._create(s, workload.source, tailed) for s in stores.values())):
                    await self._probe(stores.values())
                    if await self._sound_schemas(workload, stores.values()):
                        await self._rehearse(setting, stores)
            except Invalid as mistake:
                self._note(
                    Finding(Level.MISTAKE, f"{workload.source}: {mistake}", "correct this in the workload")
                )
            except InputError as mistake:
                self._note(Finding(Level.MISTAKE, str(mistake), "correct the query, or the setup"))
            except Failed as failure:
                text = f"could not try the steps of {workload.source}: {failure}"
                self._note(Finding(Level.UNFIT, text, "see that the server stays up, and try again"))

    async def _create(self, store: StoreDatabase, source: str, tailed: bool) -> bool:
        try:
            await store.create(source, inbox=tailed, outbox=tailed, tailed=tailed)
        except InputError as mistake:
            self._note(Finding(Level.MISTAKE, str(mistake), setup_fix(str(mistake))))
        except RunError as error:
            self._note(Finding(Level.UNFIT, str(error), _to_create(store.place.server)))
        else:
            return True
        return False

    async def _probe(self, stores: Iterable[StoreDatabase]) -> None:
        """What needs a database to ask in, but concerns its whole server."""
        for store in stores:
            if store.place.store.api:  # it prepares nothing, and no relay follows it
                continue
            server = store.place.server
            check = server.storage.check_recovery
            if check and server.name not in self._probed and (self.thorough or not server.local):
                self._probed.add(server.name)
                # Every trial looks for prepared branches, whatever its protocol.
                self.report(listing := await check(store))
                self._prepares &= not listing.failed
                if self._tailed:
                    self.report(await probes.follows_log(server, store.place.store.engine, store.address))

    async def _sound_schemas(self, workload: Workload, stores: Iterable[StoreDatabase]) -> bool:
        in_sql = [store for store in stores if store.place.server.storage.sql]
        found = await together(examine_schema(store, workload, self._preparing) for store in in_sql)
        findings = [finding for each in found for finding in each]
        for finding in findings:
            self._note(finding)
        for store in in_sql:
            if plans := [plan for plan in self._examined if _prepares_beside_standby(plan, store)]:
                for finding in await keyless_tables(store, workload):
                    self._note(finding, plans)
        return not any(finding.failed for finding in findings)

    async def _rehearse(self, setting: Setting, stores: Mapping[str, StoreDatabase]) -> None:
        if all((service := layout_of(plan).service) and service.prepare for plan in self.plans):
            return  # the tables are not there until it has run
        workload, invariants = setting.workload, Invariants(setting.workload, stores)
        await invariants.begin()
        evidence = None
        if not all(layout_of(plan).service for plan in self.plans):  # a service may make its own tables
            await (evidence := StepEvidence(workload, stores)).begin()
        if self.thorough and not workload.invariants:
            text = f"{workload.source} has no invariant, so nothing shows whether an undo reverses its step"
            self._note(Finding(Level.WARNING, text, "add an [[invariant]]"))
        with direct_resources(workload, stores) as resources:
            appliers = {name: resources.store(name, NoMessages()) for name in stores}
            judges = (invariants, evidence) if self.thorough else ()
            rehearsal = Rehearsal(workload, setting.seed, setting.load.timeout_s, appliers, *judges)
            for finding in await rehearsal.run():
                self._note(finding)
            if self.thorough and self._prepares and all_sql(workload):
                await self._prepare_each(rehearsal, resources, stores, workload.source)

    def _preparing(self, kind: Kind) -> tuple[str, ...]:
        """The run's protocols that prepare this kind of operation."""
        plans = (plan for plan in self._examined if not obstacle(plan))
        found = (plan.protocol for plan in plans if system_of(plan).prepares_for(kind.transaction))
        return () if kind.bystander else tuple(dict.fromkeys(found))

    async def _prepare_each(
        self, rehearsal: Rehearsal, resources: Resources, stores: Mapping[str, StoreDatabase], source: str
    ) -> None:
        for kind in (kind for kind in rehearsal.kinds if self._preparing(kind)):
            try:
                for _ in range(TRIES):
                    if await uninterrupted(probes.prepares(resources, stores, kind, rehearsal.draw(kind))):
                        self._note(Finding(Level.OK, f"{kind.label}: prepared and rolled back"))
                        break
            except Invalid as mistake:
                cause, _, fix = str(mistake).partition(". Fix: ")
                self._note(Finding(Level.MISTAKE, f"{source}: {cause}", fix or TO_PREPARE))

    @asynccontextmanager
    async def _noted(self, layout: Layout) -> AsyncIterator[Databases]:
        """Databases are in the manifest from before they are created until they are dropped."""
        databases = Databases(layout, self.servers)

        async def drop() -> None:
            await databases.drop()
            (self.folder / MANIFEST).unlink()
            self.folder.rmdir()

        self.folder.mkdir()
        databases.save_manifest(self.folder, "")
        try:
            yield databases
        finally:
            await uninterrupted(drop())


def _by_sql(written: Iterable[Setting]) -> list[list[Setting]]:
    """The settings that one rehearsal serves, such as a sweep of rates, delays or skews."""
    alike: dict[object, list[Setting]] = {}
    for setting in {_origin(setting): setting for setting in written}.values():
        workload = setting.workload
        steps = (step for kind in workload.kinds if kind.weight > 0 for step in kind.transaction.all_steps)
        params = {name: {**table, "skew": None} for name, table in workload.params.items()}
        key = (
            tuple((replace(store, api=None), bool(store.api)) for store in workload.stores.values()),
            tuple(map(setting.server_of, workload.stores)),
            tuple((step.store, step.do, step.undo, step.confirm) for step in steps),
            repr((workload.invariants, params, workload.recording)),
        )
        alike.setdefault(key, []).append(setting)
    return list(alike.values())


def _origin(setting: Setting) -> tuple[object, ...]:
    """The same for a setting as it was written and for the crash trials made of it, which keep its stores."""
    workload = setting.workload
    return id(workload.stores), id(workload.recording), *map(setting.server_of, workload.stores)


def _prepares_beside_standby(plan: Plan, store: StoreDatabase) -> bool:
    setting, name = plan.setting, store.place.store.name
    if obstacle(plan) or store.place.store.api or setting.server_of(name) not in setting.standbys:
        return False
    own = (kind.transaction for kind in setting.workload.kinds if kind.weight and not kind.bystander)
    return any(name in each.stores and system_of(plan).prepares_for(each) for each in own)


def _to_create(server: Server) -> str:
    return server.storage.fix_to_create.format(user=server.address.user or "default")

"""One protocol at one setting, once: its clock and its faults, then settling and saving."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from coordinators.points import Points
from coordinators.runtime.spec import BYSTANDER
from harness.engines.invariants import Invariants
from harness.engines.offenders import with_operations
from harness.engines.reading import read_with_retries
from harness.engines.step_evidence import StepEvidence
from harness.errors import RunError, ungrouped
from harness.faults.schedule import FaultSchedule
from harness.load.generator import Feed
from harness.load.job import Job
from harness.runfolder import events as event_files
from harness.runfolder.history import save_trial, trial_folder
from harness.runfolder.records import WIRE, Caveat, FaultRecord, Trial
from harness.runfolder.tables import READS
from harness.runner import records
from harness.runner.cleanup import deploy
from harness.runner.deployment import Deployment
from harness.runner.evidence import Effects, Holdings, half_done, read_holdings, silent_servers
from harness.runner.meter import Meter
from harness.runner.observer import Observer
from harness.runner.reader import Reader
from harness.runner.shared import Shared
from harness.runner.standbys import stalled_standbys
from harness.runner.wiring import WIRE_EVENTS
from harness.scenario.model import Fault, Plan
from harness.service.watch import Audited

HEAD_START_S = 0.15  # for the processes to connect, and for Locust to take the job


def struck_late(fault: FaultRecord, end_s: float) -> bool:
    """Whether an operation reached the fault's point only after the load's end."""
    return bool(fault.point) and (fault.struck_s or 0) > end_s


def _late_faults(trial: Trial) -> list[Caveat]:
    late = [fault for fault in trial.faults if struck_late(fault, trial.warmup_s + trial.duration_s)]
    text = "Under {}, {} came only after load.duration, so the timings do not show it. Lengthen the load."
    return [
        Caveat(text=text.format(trial.design, fault.name), protocols=[trial.design], unfair=True)
        for fault in late
    ]


@asynccontextmanager
async def open_trial(
    shared: Shared, plan: Plan, number: int, *, breakable: bool, timed: bool = True
) -> AsyncIterator["LiveTrial"]:
    """A deployment that is ready for load. If one of its processes fails, the block is stopped with that."""
    folder = trial_folder(shared.folder, number, plan.protocol)
    async with (
        deploy(shared, plan, number, folder, breakable=breakable) as deployment,
        ungrouped(),
        asyncio.TaskGroup() as tasks,
    ):
        trial = LiveTrial(shared, plan, number, deployment, tasks, timed)
        try:
            await trial.prepare()
            yield trial
        finally:
            await trial.stop_watching()
            await deployment.host.close()


class LiveTrial:
    def __init__(
        self,
        shared: Shared,
        plan: Plan,
        number: int,
        deployment: Deployment,
        tasks: asyncio.TaskGroup,
        timed: bool,
    ) -> None:
        """One that is not `timed` asks only what is safe: it meters nothing, and lasts until `enough`."""
        self.plan = plan
        self.number = number
        self.folder = trial_folder(shared.folder, number, plan.protocol)
        self.deployment = deployment
        self.fault_schedule = FaultSchedule(deployment.targets, self.now_s)
        self.enough = asyncio.Event()  # set it to end the load early
        self.feed = Feed(committed_s=deployment.targets.committed_s)
        self.alone = True  # false if other trials use its servers at the same time
        self.faults: list[tuple[Fault, FaultRecord]] = []
        self.observers: list[Observer] = []
        self.zero_s = 0.0
        self._prefix = deployment.prefix
        self._tasks = tasks
        self._timed = timed
        self._watchers: list[asyncio.Task[None]] = []
        self._strikes: list[asyncio.Task[None]] = []
        self._asked: list[tuple[Fault, FaultRecord, asyncio.Task[None]]] = []
        self._optional: list[FaultRecord] = []
        self._invariants = Invariants(plan.setting.workload, deployment.databases.stores)
        self._evidence = StepEvidence(plan.setting.workload, deployment.databases.stores)
        self._reader = Reader(plan.setting.workload, deployment.databases.stores)
        self._meter = Meter(deployment, shared.generator.process)
        self._duration_s = plan.setting.load.duration_s
        self._seen = self.folder / "events" / "observer.tsv"
        self._seen_file = os.open(self._seen, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)

    def now_s(self) -> float:
        return time.monotonic() - self.zero_s

    async def prepare(self) -> None:
        host = self.deployment.host
        if self._timed:
            await self._meter.begin()
        await self.deployment.build()
        await host.prepare()
        await read_with_retries(self._invariants.begin)
        records.save_start(self.folder, self.plan.setting, self._prefix, self._invariants.totals)
        await self.deployment.launch()
        await read_with_retries(self._evidence.begin)
        await host.before_load()
        self.watch(self._raise_failure())

    def begin(self, *, observed: bool, overtime: bool = False) -> None:
        """Start the clock. The observer is needed only if a process may die.

        With `overtime`, a fault that waits for an operation is not given up when the window ends.
        """
        setting = self.plan.setting
        self.zero_s = time.monotonic() + (HEAD_START_S if self._timed else 0)
        self.window = self._tasks.create_task(self._run_window(overtime))
        if self._timed:
            self.watch(self._meter.watch_memory())
            if setting.reader_rate_per_s and not self.deployment.layout.service:  # it reads witnesses
                self.watch(self._reader.run(setting.reader_rate_per_s))
        if observed:
            points, prepares = Points(partial(os.write, self._seen_file)), self.deployment.targets.prepares
            self.observers = [
                Observer(store, points, prepares) for store in self.deployment.databases.stores.values()
            ]
            for observer in self.observers:
                self.watch(observer.run())

    def job(self) -> Job:
        setting, endpoints = self.plan.setting, self.deployment.endpoints
        return Job(
            design=self.plan.design,
            workload=records.without_setup(setting.workload),
            seed=setting.seed,
            prefix=self._prefix,
            load=setting.load,
            coordinators=[address for name, address in endpoints.items() if name != BYSTANDER],
            bystander=endpoints.get(BYSTANDER),
            zero_s=self.zero_s,
            results=self.folder.absolute() / "events" / "clients.jsonl",
        )

    def inflict(self, fault: Fault, *, optional: bool = False, from_s: float = 0) -> asyncio.Task[None]:
        """Schedule a fault for its time. An optional one that finds nothing to strike is left out."""
        wait_s = from_s + self.plan.setting.load.warmup_s + fault.at_s - self.now_s()
        record, work = self.fault_schedule.inflict(fault, wait_s)
        record.arranged = "point" in self.plan.labels and fault != self.plan.setting.faults[-1]
        self.faults.append((fault, record))
        self._strikes.append(self._tasks.create_task(work))
        if optional:
            self._optional.append(record)
        else:
            self._asked.append((fault, record, self._strikes[-1]))
        self._strikes[-1].add_done_callback(self._end_load_if_lost)
        return self._strikes[-1]

    def waiting(self) -> list[Fault]:
        """The faults that were asked for, and have neither struck nor been given up."""
        return [fault for fault, record, task in self._asked if record.struck_s is None and not task.done()]

    async def await_faults(self) -> None:
        """Return once those that were asked for have come and gone."""
        if self._asked:
            await asyncio.wait([task for _, _, task in self._asked])

    def watch(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something until the trial ends."""
        self._watchers.append(self._tasks.create_task(work))
        return self._watchers[-1]

    async def stop_watching(self) -> None:
        watchers, self._watchers = self._watchers, []
        for task in watchers:
            task.cancel()
        if watchers:
            await asyncio.wait(watchers)
            os.close(self._seen_file)

    async def finish(self, clients: pa.Table) -> None:
        """Given what the clients were told: settle, read the evidence, and save the trial.

        If a server is gone, what the others hold is saved before that is raised.
        """
        databases, lost = self.deployment.databases, self.deployment.targets.lost
        trial = records.describe(self.plan, self.number)
        effects = Effects(self.plan.setting.workload, self._evidence, clients)
        is_half_done = partial(half_done, trial, clients)
        settled = await self._settle(Audited(clients, effects.read, is_half_done))
        trial.settled, trial.end_s, trial.duration_s = settled, self.now_s(), self._duration_s
        away = {} if settled else await silent_servers(databases)
        away |= {server: str(error).partition("\n")[0] for server, error in lost.items()}
        await self.deployment.host.look_back(away)
        found = await read_holdings(
            databases, self._invariants, effects, away, None if settled else is_half_done
        )
        await self._save(trial, clients, found)
        if found.unread:
            raise RunError(
                "; ".join(map(str, lost.values()) if lost else dict.fromkeys(found.unread.values()))
            )

    async def _settle(self, audited: Audited) -> bool:
        """Whether all work ended in time. The processes are then halted, so all evidence is of one moment."""
        await self.window
        self.fault_schedule.heal()
        await asyncio.gather(*self._strikes)
        settled = not self.deployment.targets.lost and await self.deployment.host.settle(audited)
        if self._timed:
            await self._meter.settled()
        await self.deployment.halt()
        await self.stop_watching()
        return settled

    async def _save(self, trial: Trial, clients: pa.Table, found: Holdings) -> None:
        deployment, setting = self.deployment, self.plan.setting
        files = {name: node.spec.events for name, node in deployment.nodes.items() if node.spec.events}
        if deployment.taps:
            files[WIRE] = self.folder / WIRE_EVENTS
        events = event_files.read_events({**files, "observer": self._seen}, self.zero_s)
        missed = [record for record in self._optional if not record.fired or record.met_nothing]
        self.faults = [pair for pair in self.faults if all(pair[1] is not each for each in missed)]
        trial.faults = [record for _, record in self.faults]
        trial.evidence, trial.databases = found.evidence(events), deployment.databases.names
        trial.evidence.invariants = with_operations(trial.evidence.invariants, setting.workload, clients)
        deployment.host.audit(trial, clients, found.witnesses)
        if service := deployment.layout.service:
            trial.unjudged += await deployment.brokers.doubts(self.plan.protocol, service.ignore)
        trial.caveats += _late_faults(trial)
        trial.warnings += await stalled_standbys(deployment.databases.servers, deployment.targets.lost)
        trial.cost = await self._meter.cost(self.alone)
        if self._timed:
            trial.warnings += deployment.network.warnings()
        trial.warnings += self.feed.warnings + records.load_notes(setting.load)
        if missed:
            trial.warnings.append(f"{len(missed)} of the random faults found nothing to strike.")
        records.save_replay(self.folder, self.plan, self.faults)
        tables = {"clients": clients, "events": events, "witnesses": found.witnesses, "reads": self._reads()}
        save_trial(self.folder, trial, tables)
        shutil.rmtree(self.folder / "events")

    def _end_load_if_lost(self, _: object) -> None:
        if self.deployment.targets.lost:
            self.enough.set()

    async def _run_window(self, overtime: bool) -> None:
        """At the window's end, which is the load's, every fault is lifted."""
        load = self.plan.setting.load
        if self._timed:
            await self._sleep_until(load.warmup_s)
            await self._meter.read()
            await self._sleep_until(load.warmup_s + load.duration_s)
        else:
            await self.enough.wait()
        if self.enough.is_set():
            self._duration_s = max(self.now_s() - load.warmup_s, 0.001)
        if self._timed:
            await self._meter.read()
        if overtime:
            self.fault_schedule.lift()
        else:
            self.fault_schedule.heal()

    async def _sleep_until(self, at_s: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.enough.wait(), at_s - self.now_s())

    async def _raise_failure(self) -> None:
        raise await asyncio.shield(self.deployment.nodes.failure)

    def _reads(self) -> pa.Table:
        until_s = self.plan.setting.load.warmup_s + self._duration_s
        reads = [{"t_s": at - self.zero_s, "torn": torn} for at, torn in self._reader.reads]
        return pa.Table.from_pylist([read for read in reads if 0 <= read["t_s"] < until_s], READS)

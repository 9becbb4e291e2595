"""One protocol at one setting, once: load with faults, heal, settle, and save what the stores hold."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from coordinators.points import Points
from coordinators.runtime.spec import BYSTANDER
from harness.engines.invariants import Invariants
from harness.engines.reading import read_with_retries
from harness.engines.step_evidence import StepEvidence
from harness.errors import RunError, ungrouped
from harness.faults import chaos
from harness.faults.schedule import FaultSchedule
from harness.faults.table import FAULTS
from harness.load.generator import Feed
from harness.load.job import Job
from harness.load.schedule import Schedule
from harness.runfolder import events as event_files
from harness.runfolder.history import (
    READS,
    FaultRecord,
    Trial,
    save_trial,
    trial_folder,
)
from harness.runfolder.records import WIRE
from harness.runner import records
from harness.runner.cleanup import deploy
from harness.runner.deployment import Deployment
from harness.runner.evidence import Effects, Holdings, half_done, read_holdings, silent_servers
from harness.runner.meter import Meter
from harness.runner.observer import Observer
from harness.runner.reader import Reader
from harness.runner.service_watch import ServiceWatch
from harness.runner.settle import settle
from harness.runner.shared import Shared
from harness.runner.wiring import WIRE_EVENTS
from harness.scenario.model import Fault, Plan

HEAD_START_S = 0.15  # for the processes to connect, and for Locust to take the job
AFTERMATH_S = 0.3  # of load after the last fault, in a trial that ends early


async def run_trial(shared: Shared, plan: Plan, number: int, *, end_early: bool = False) -> Path:
    """Run and save one trial. With `end_early`, the load stops once every fault has come and gone."""
    setting = plan.setting
    if (record := records.describe(plan, number)).not_applicable:
        save_trial(folder := trial_folder(shared.folder, number, plan.protocol), record, {})
        return folder
    breakable = setting.chaos_every_s is not None or any(FAULTS[f.kind].needs_proxies for f in setting.faults)
    async with open_trial(shared, plan, number, breakable=breakable) as trial:
        if any(fault.point for fault in setting.faults):
            trial.deployment.targets.warm_up.update(_warm_up(trial.job()))
        kinds = trial.fault_schedule.offers()
        drawn = chaos.draw(setting, list(kinds), kinds)
        trial.begin(observed=bool(setting.faults or drawn))
        strikes = [trial.inflict(fault) for fault in setting.faults]
        for fault in drawn:
            trial.inflict(fault, optional=True)

        async def stop_after_faults() -> None:
            await asyncio.wait(strikes)
            await asyncio.sleep(AFTERMATH_S)
            trial.enough.set()

        if end_early:
            trial.watch(stop_after_faults())
        await trial.finish(await shared.generator.drive(trial.job(), trial.enough, trial.feed))
    return trial.folder


def _warm_up(job: Job) -> set[str]:
    load = job.load
    if load.rate_per_s is None:
        return set()
    schedule, op_ids = Schedule(job), set()
    while (at_s := schedule.next_s()) is not None and at_s < load.warmup_s:
        op_ids.add(schedule.take().params["op_id"])
    return op_ids


@asynccontextmanager
async def open_trial(
    shared: Shared, plan: Plan, number: int, *, breakable: bool
) -> AsyncIterator["LiveTrial"]:
    """A deployment that is ready for load. If one of its processes fails, the block is stopped with that."""
    folder = trial_folder(shared.folder, number, plan.protocol)
    async with (
        deploy(shared, plan, number, folder, breakable=breakable) as deployment,
        ungrouped(),
        asyncio.TaskGroup() as tasks,
    ):
        trial = LiveTrial(shared, plan, number, deployment, tasks)
        try:
            await trial.prepare()
            yield trial
        finally:
            await trial.close()


class LiveTrial:
    def __init__(
        self, shared: Shared, plan: Plan, number: int, deployment: Deployment, tasks: asyncio.TaskGroup
    ) -> None:
        self.plan = plan
        self.number = number
        self.folder = trial_folder(shared.folder, number, plan.protocol)
        self.deployment = deployment
        self.fault_schedule = FaultSchedule(deployment.targets, self.now_s)
        self.enough = asyncio.Event()  # set it to end the load early
        self.feed = Feed()
        self.alone = True  # false if other trials use its servers at the same time
        self.faults: list[tuple[Fault, FaultRecord]] = []
        self.observers: list[Observer] = []
        self.zero_s = 0.0
        self._prefix = deployment.prefix
        self._tasks = tasks
        self._watchers: list[asyncio.Task[None]] = []
        self._strikes: list[asyncio.Task[None]] = []
        self._optional: list[FaultRecord] = []
        self._invariants = Invariants(plan.setting.workload, deployment.databases.stores)
        self._evidence = StepEvidence(plan.setting.workload, deployment.databases.stores)
        service, taps = deployment.layout.service, deployment.taps
        self._service = (
            ServiceWatch(plan, service, deployment.databases.stores, taps) if service and taps else None
        )
        self._reader = Reader(plan.setting.workload, deployment.databases.stores)
        self._meter = Meter(deployment, shared.generator.process)
        self._duration_s = plan.setting.load.duration_s
        self._seen = self.folder / "events" / "observer.tsv"
        self._seen_file = os.open(self._seen, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)

    def now_s(self) -> float:
        return time.monotonic() - self.zero_s

    async def prepare(self) -> None:
        await read_with_retries(self._invariants.begin)
        records.save_start(self.folder, self.plan.setting, self._prefix, self._invariants.totals)
        await self._meter.begin()
        if self._service:
            await self._service.before_start()
        await self.deployment.start()
        await read_with_retries(self._evidence.begin)
        if self._service:
            await self._service.before_load()
        self.watch(self._raise_failure())

    def begin(self, *, observed: bool) -> None:
        """Start the clock. The observer is needed only if a process may die."""
        setting = self.plan.setting
        self.zero_s = time.monotonic() + HEAD_START_S
        self._window = self._tasks.create_task(self._measure_window())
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
            protocol=self.plan.protocol,
            workload=records.without_setup(setting.workload),
            seed=setting.seed,
            prefix=self._prefix,
            load=setting.load,
            coordinators=[address for name, address in endpoints.items() if name != BYSTANDER],
            bystander=endpoints.get(BYSTANDER),
            zero_s=self.zero_s,
            results=self.folder / "events" / "clients.jsonl",
            secrets=self.deployment.secrets,
        )

    def inflict(self, fault: Fault, *, optional: bool = False) -> asyncio.Task[None]:
        """Schedule a fault for its time. An optional one that finds nothing to strike is left out."""
        wait_s = self.plan.setting.load.warmup_s + fault.at_s - self.now_s()
        record, work = self.fault_schedule.inflict(fault, wait_s)
        record.arranged = self.plan.labels.get("point", fault.point) != fault.point
        self.faults.append((fault, record))
        self._optional += [record] * optional
        self._strikes.append(self._tasks.create_task(work))
        self._strikes[-1].add_done_callback(self._end_load_if_lost)
        return self._strikes[-1]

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

    async def close(self) -> None:
        await self.stop_watching()
        if self._service:
            await self._service.close()

    async def finish(self, clients: pa.Table) -> None:
        """Given what the clients were told: settle, read the evidence, and save the trial.

        If a server is gone, what the others hold is saved before that is raised.
        """
        databases, lost = self.deployment.databases, self.deployment.targets.lost
        trial = records.describe(self.plan, self.number)
        effects = Effects(self.plan.setting.workload, self._evidence, clients)
        is_half_done = partial(half_done, trial, clients)
        settled = await self._settle(clients, effects, is_half_done)
        trial.settled, trial.end_s, trial.duration_s = settled, self.now_s(), self._duration_s
        away = {} if settled else await silent_servers(databases)
        away |= {server: str(error).partition("\n")[0] for server, error in lost.items()}
        if self._service:
            await self._service.after_halt(away)
        found = await read_holdings(
            databases, self._invariants, effects, away, None if settled else is_half_done
        )
        await self._save(trial, clients, found)
        if found.unread:
            raise RunError(
                "; ".join(map(str, lost.values()) if lost else dict.fromkeys(found.unread.values()))
            )

    async def _settle(
        self, clients: pa.Table, effects: Effects, is_half_done: Callable[[pa.Table], bool]
    ) -> bool:
        """Whether all work ended in time. The processes are then halted, so all evidence is of one moment."""
        await self._window
        self.fault_schedule.heal()
        await asyncio.gather(*self._strikes)
        lost, timeout_s = self.deployment.targets.lost, self.plan.setting.settle_timeout_s
        if self._service:
            settled = not lost and await self._service.settle(clients, effects, is_half_done)
        else:
            settled = not lost and await settle(self.deployment, timeout_s)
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
        if self._service:
            trial.prepares = deployment.prepares or bool(found.prepared)
            self._service.add_to(trial, clients, found.witnesses)
        trial.cost = await self._meter.cost(self.alone)
        trial.warnings += (
            deployment.network.warnings() + self.feed.warnings + records.load_notes(setting.load)
        )
        trial.warnings += [f"{len(missed)} of the random faults found nothing to strike."] * bool(missed)
        records.save_replay(self.folder, self.plan.protocol, setting, self.faults)
        tables = {"clients": clients, "events": events, "witnesses": found.witnesses, "reads": self._reads()}
        save_trial(self.folder, trial, tables)
        shutil.rmtree(self.folder / "events")

    def _end_load_if_lost(self, _: object) -> None:
        if self.deployment.targets.lost:
            self.enough.set()

    async def _measure_window(self) -> None:
        """Meter the window. At its end, which is the load's, every fault is lifted."""
        load = self.plan.setting.load
        await self._sleep_until(load.warmup_s)
        await self._meter.read()
        await self._sleep_until(load.warmup_s + load.duration_s)
        if self.enough.is_set():
            self._duration_s = max(self.now_s() - load.warmup_s, 0.001)
        await self._meter.read()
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

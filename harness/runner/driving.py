"""Takes one trial through its load and its faults: on a schedule, or by events."""

import asyncio
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from coordinators.model import Outcome
from harness.faults import chaos
from harness.faults.table import FAULTS
from harness.load.generator import Generator
from harness.load.job import Job
from harness.load.schedule import Schedule
from harness.runfolder.history import save_trial, trial_folder
from harness.runner import records
from harness.runner.errands import Errands
from harness.runner.shared import Shared
from harness.runner.trial import LiveTrial, open_trial, struck_late
from harness.scenario.model import Plan

CRASH_TRIES = 400  # operations, before a crash trial gives its point up
OVERTIME_TRIES = 100  # answered since a fault began to wait, before a trial with a schedule does
AFTERMATH = 3  # operations after a fault that was searched for


async def run_trial(shared: Shared, plan: Plan, number: int, *, end_early: bool = False) -> Path:
    """Run and save one trial. With `end_early` it has no schedule, and ends once its faults have."""
    setting = plan.setting
    if (record := records.describe(plan, number)).not_applicable:
        save_trial(folder := trial_folder(shared.folder, number, plan.protocol), record, {})
        return folder
    breakable = setting.chaos_every_s is not None or any(FAULTS[f.kind].needs_proxies for f in setting.faults)
    async with open_trial(shared, plan, number, breakable=breakable, timed=not end_early) as trial:
        send = _send_by_events if end_early else _send_on_schedule
        await trial.finish(await send(shared.generator, trial))
    return trial.folder


async def _send_by_events(generator: Generator, trial: LiveTrial) -> pa.Table:
    """Once an operation has committed, the faults wait at their points."""
    trial.begin(observed=True)
    errands = Errands(generator, trial.job(), trial.feed)
    await errands.search(lambda: errands.committed, CRASH_TRIES)
    for fault in trial.plan.setting.faults:
        trial.inflict(fault, from_s=trial.now_s())
    await _bring_about(trial, errands, CRASH_TRIES)
    trial.enough.set()
    return errands.told


async def _send_on_schedule(generator: Generator, trial: LiveTrial) -> pa.Table:
    """Send the scheduled load. With no objectives, send more if a fault is late or let nothing commit."""
    setting = trial.plan.setting
    if any(fault.point for fault in setting.faults):
        trial.deployment.targets.warm_up.update(_warm_up(trial.job()))
    kinds = trial.fault_schedule.offers()
    drawn = chaos.draw(setting, list(kinds), kinds)
    trial.begin(observed=bool(setting.faults or drawn), overtime=not setting.slo)
    for fault in setting.faults:
        trial.inflict(fault)
    for fault in drawn:
        trial.inflict(fault, optional=True)
    told = await generator.drive(trial.job(), trial.enough, trial.feed)
    await trial.window
    if setting.slo or trial.enough.is_set():
        return told
    end_s = setting.load.warmup_s + setting.load.duration_s
    late = any(struck_late(record, end_s) for _, record in trial.faults)  # so no operation came after it
    fruitless = trial.faults and not told.filter(pc.field("outcome") == Outcome.COMMITTED)
    if not (waiting := trial.waiting()) and not late and not fruitless:
        await trial.await_faults()
        return told
    since_s = setting.load.warmup_s + max((fault.at_s for fault in waiting), default=0)
    served = pc.field("outcome").isin([Outcome.COMMITTED, Outcome.REJECTED])
    passed = len(told.filter(served & (pc.field("scheduled_s") >= since_s)))
    errands = Errands(generator, trial.job(), trial.feed, told)
    await _bring_about(trial, errands, OVERTIME_TRIES - passed)
    return errands.told


async def _bring_about(trial: LiveTrial, errands: Errands, tries: int) -> None:
    """Send operations until every fault has struck, and a few more when their targets are back.

    Those wait for the one that was struck. A process that is still rejoining has its peers send again
    what is under way, so they would meet a second trouble, or not, by the machine's speed.
    """
    search = trial.watch(errands.search(lambda: not trial.waiting() or trial.enough.is_set(), tries))
    over = trial.watch(trial.await_faults())
    await asyncio.wait([search, over], return_when=asyncio.FIRST_COMPLETED)
    if not trial.waiting():
        await asyncio.gather(over, search)
        if not trial.enough.is_set():
            await errands.send(AFTERMATH)
    await search


def _warm_up(job: Job) -> set[str]:
    load = job.load
    if load.rate_per_s is None:
        return set()
    schedule, op_ids = Schedule(job), set()
    while (at_s := schedule.next_s()) is not None and at_s < load.warmup_s:
        op_ids.add(schedule.take().params["op_id"])
    return op_ids

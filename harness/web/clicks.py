"""The faults that a person asks for while several trials run side by side."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.engines.remote import CURES
from harness.faults.table import FAULTS
from harness.runfolder.history import FaultRecord
from harness.runner.trial import LiveTrial
from harness.scenario.faults import fault_table
from harness.scenario.model import Fault
from harness.scenario.setting import MAX_FAULTS
from workloads.errors import InputError

SHOWN = 50  # the latest


@dataclass
class _Click:
    fault: Fault
    records: dict[LiveTrial, FaultRecord]
    strikes: dict[LiveTrial, asyncio.Task[None]]
    sharing: Sequence[LiveTrial]  # the server that it takes down; the first of them strikes


class Clicks:
    def __init__(self, trials: Sequence[LiveTrial]) -> None:
        self._trials = trials
        self._clicks: list[_Click] = []
        self.offers = _offers(trials)

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(click.fault for click in self._clicks)

    def inflict(self, fault: Fault) -> None:
        """A server is struck once, through the first trial that uses it. All else is each trial's own."""
        if len(self._clicks) >= MAX_FAULTS:
            raise InputError(f"fault: the limit is {MAX_FAULTS:,} a test")
        sharing = [
            trial
            for trial in self._trials
            if FAULTS[fault.kind].takes_down and fault.target in trial.deployment.databases.servers
        ]
        self._check(fault, sharing)
        striking = [trial for trial in self._trials if trial not in sharing[1:]]
        strikes = {trial: trial.inflict(fault) for trial in striking}
        records = {trial: trial.faults[-1][1] for trial in striking}
        for trial in sharing[1:]:
            records[trial], strikes[trial] = records[sharing[0]], strikes[sharing[0]]
        self._clicks.append(_Click(fault, records, strikes, sharing))

    def heal(self) -> None:
        """A fault that is cut short is saved with the length that it really had."""
        now_s = self._trials[0].now_s()
        for click in self._clicks:
            begun = [r.struck_s for r in click.records.values() if r.struck_s is not None and not r.lifted_s]
            if begun:
                click.fault = replace(click.fault, for_s=math.ceil(1000 * (now_s - min(begun))) / 1000)
        for trial in self._trials:
            trial.fault_schedule.heal()

    async def close(self) -> None:
        """Once the load has ended and every fault is over, give each trial its own record of them all."""
        for trial in self._trials:
            trial.fault_schedule.heal()
        await asyncio.gather(*(strike for click in self._clicks for strike in click.strikes.values()))
        for trial in self._trials:
            trial.faults = [(click.fault, _record_for(click, trial)) for click in self._clicks]

    def state(self) -> list[dict[str, Any]]:
        return [
            fault_table(click.fault)
            | {
                "protocols": {
                    trial.plan.protocol: _progress(click.records[trial], click.strikes[trial].done())
                    for trial in self._trials
                }
            }
            for click in self._clicks[-SHOWN:]
        ]

    def _check(self, fault: Fault, sharing: Sequence[LiveTrial]) -> None:
        if not any(trial.fault_schedule.applies(fault) for trial in self._trials):
            where = f" at {fault.point}" if fault.point else ""
            raise InputError(f"fault: a {fault.kind} of {fault.target}{where} applies to no running protocol")
        for trial in sharing:
            if not trial.deployment.databases.servers[fault.target].can(fault.kind):
                raise InputError(
                    f"fault: indoubt did not start the {fault.target} server, so to {fault.kind} it, give"
                    f" {fault.kind} and {CURES[fault.kind]} in the scenario's [commands.{fault.target}]"
                )
            if not trial.fault_schedule.applies(fault):
                raise InputError(
                    f"fault: point: {trial.plan.protocol} shares the {fault.target} server and has no point"
                    f" {fault.point}; choose one that they all have, or none"
                )


def _record_for(click: _Click, trial: LiveTrial) -> FaultRecord:
    record = click.records[trial]
    if trial not in click.sharing[1:] or not record.point:
        return record
    note = f"struck when an operation of {click.sharing[0].plan.protocol} was at the point"
    return record.model_copy(update={"op_id": None, "note": note if record.fired else record.note})


def _progress(record: FaultRecord, over: bool) -> dict[str, Any]:
    if record.fired is None:
        phase = "not applicable"
    elif over:
        phase = "healed" if record.fired else "never fired"
    elif record.struck_s is None:
        phase = "waiting"
    else:
        phase = "in force" if record.lifted_s is None else "healing"
    ended_s = (record.ready_s or record.lifted_s) if over else None
    return {"phase": phase, "struck_s": record.struck_s, "ended_s": ended_s}


def _offers(trials: Sequence[LiveTrial]) -> dict[str, Any]:
    """What applies to at least one trial: the kinds for each target, and the protocols of each point."""
    kinds: dict[str, set[str]] = {}
    points: dict[str, list[str]] = {}
    for trial in trials:
        schedule = trial.fault_schedule
        for target, offered in schedule.offers().items():
            kinds.setdefault(target, set()).update(k for k in offered if schedule.applies(Fault(k, target)))
        for name in dict.fromkeys(point.name for point in trial.deployment.system.points):
            points.setdefault(name, []).append(trial.plan.protocol)
    return {
        "targets": [
            {"name": target, "kinds": sorted(found, key=list(FAULTS).index)}
            for target, found in kinds.items()
        ],
        "points": [
            {"name": name, "protocols": points[name]}
            for name in sorted(points, key=lambda n: -len(points[n]))
        ],
    }

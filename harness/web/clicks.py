"""The faults that a person asks for while several trials run side by side."""

import asyncio
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness.engines.engine import Server
from harness.engines.remote import commands_for
from harness.faults.pair import Pair
from harness.faults.table import FAULTS
from harness.runfolder.records import FaultRecord
from harness.runner.trial import LiveTrial
from harness.scenario.faults import fault_table
from harness.scenario.model import Fault
from harness.scenario.setting import MAX_FAULTS
from harness.web.offers import lasts, offers
from workloads.errors import InputError

SHOWN = 50  # the latest, and any others that are not over
IN_FORCE = ("in force", "healing", "still down", "still cut off")


@dataclass
class _Click:
    asked: Fault
    records: dict[LiveTrial, FaultRecord]
    strikes: dict[LiveTrial, asyncio.Task[None]]
    sharing: Sequence[LiveTrial]  # the server that it takes down; the first of them strikes
    healed_s: float | None = None  # when all was healed, if that cut it short
    freed_s: dict[LiveTrial, float] = field(
        default_factory=dict
    )  # when no like fault held its links any more

    @property
    def done(self) -> bool:
        return all(strike.done() for strike in self.strikes.values())

    @property
    def withdrawn(self) -> bool:
        """Known only once it is done, since it may strike just as all is healed."""
        return self.healed_s is not None and self.done and not any(r.fired for r in self.records.values())

    @property
    def lasted_s(self) -> float | None:
        """The longest in any trial, to the next millisecond. None until it is lifted in one."""
        lengths = [
            lifted_s - record.struck_s
            for record in self.records.values()
            if record.struck_s is not None and (lifted_s := record.lifted_s or self.healed_s)
        ]
        return max(math.ceil(1000 * max(lengths)), 1) / 1000 if lengths else None

    @property
    def fault(self) -> Fault:
        """With the length that it really had, if it was cut short."""
        cut_short = self.healed_s is not None and self.lasted_s and lasts(self.asked.kind)
        return replace(self.asked, for_s=self.lasted_s) if cut_short else self.asked


class Clicks:
    def __init__(self, trials: Sequence[LiveTrial]) -> None:
        self._trials = trials
        self._clicks: list[_Click] = []
        self.offers = offers(trials)

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(click.fault for click in self._clicks if not click.withdrawn)

    def inflict(self, fault: Fault) -> None:
        """A shared server is struck once, through its first trial. All else is each trial's own."""
        if len(self._clicks) >= MAX_FAULTS:
            raise InputError(f"fault: the limit is {MAX_FAULTS:,} a test")
        servers = {
            trial: trial.deployment.databases.servers[fault.target]
            for trial in self._trials
            if FAULTS[fault.kind].takes_down and fault.target in trial.deployment.databases.servers
        }
        sharing = [trial for trial, server in servers.items() if not isinstance(server, Pair)]
        self._check(fault, servers.values(), sharing)
        if FAULTS[fault.kind].crashes and not FAULTS[fault.kind].needs_standby:
            self._check_branches_survive(fault, servers)
        striking = [trial for trial in self._trials if trial not in sharing[1:]]
        strikes = {trial: trial.inflict(fault) for trial in striking}
        records = {trial: trial.faults[-1][1] for trial in striking}
        for trial in sharing[1:]:
            records[trial], strikes[trial] = records[sharing[0]], strikes[sharing[0]]
        self._clicks.append(_Click(fault, records, strikes, sharing))

    def heal(self) -> None:
        """A fault that has struck no trial yet is withdrawn, as if nobody had asked for it."""
        for click in self._clicks:
            unlifted = (r.lifted_s is None and not click.strikes[t].done() for t, r in click.records.items())
            if click.healed_s is None and any(unlifted):
                click.healed_s = self._trials[0].now_s()
        for trial in self._trials:
            trial.fault_schedule.heal()

    async def close(self) -> None:
        """Once the load has ended and every fault is over, give each trial its own record of them all."""
        for trial in self._trials:
            trial.fault_schedule.heal()
        await asyncio.gather(*(strike for click in self._clicks for strike in click.strikes.values()))
        kept = [click for click in self._clicks if not click.withdrawn]
        for trial in self._trials:
            trial.faults = [(click.fault, _record_for(click, trial)) for click in kept]

    def in_force(self, trial: LiveTrial) -> bool:
        return any(self._progress(click, trial)["phase"] in IN_FORCE for click in self._clicks)

    def state(self) -> list[dict[str, Any]]:
        shown = []
        for number, click in enumerate(self._clicks, 1):
            protocols = {trial.plan.design: self._progress(click, trial) for trial in self._trials}
            over = not any(each["phase"] in ("waiting", *IN_FORCE) for each in protocols.values())
            if not over or number > len(self._clicks) - SHOWN:
                lasted_s = click.lasted_s if click.done and lasts(click.asked.kind) else None
                more = {"protocols": protocols, "number": number, "over": over, "lasted_s": lasted_s}
                more["may_have_lost"] = any(
                    r.fired and r.standby not in ("", "sync") for r in click.records.values()
                )
                shown.append(fault_table(click.fault) | more)
        return shown

    def _progress(self, click: _Click, trial: LiveTrial) -> dict[str, Any]:
        record, ended_s = click.records[trial], None
        if record.fired is None:
            phase = "not applicable"
        elif not click.strikes[trial].done():
            phase = "waiting" if record.struck_s is None else "healing" if record.lifted_s else "in force"
        elif not record.fired:
            phase = "withdrawn" if click.withdrawn else "never fired"
        elif record.met_nothing:
            phase, ended_s = "met no traffic", record.lifted_s
        elif not lasts(record.kind):
            phase, ended_s = "struck", record.lifted_s
        elif FAULTS[record.kind].keys.between:
            ended_s = self._freed_s(click, trial)
            phase = "healed" if ended_s else "still cut off"
        else:
            ended_s = record.ready_s or self._back_s(record, trial)
            phase = "healed" if ended_s else "still down"
        return {"phase": phase, "struck_s": record.struck_s, "ended_s": ended_s}

    def _back_s(self, record: FaultRecord, trial: LiveTrial) -> float | None:
        """When the target came back, if another fault kept it down past this one."""
        others = (click.records[trial] for click in self._clicks if FAULTS[click.asked.kind].takes_down)
        times = (other.ready_s for other in others if other.target == record.target)
        return min((at_s for at_s in times if at_s and at_s >= (record.lifted_s or 0)), default=None)

    def _freed_s(self, click: _Click, trial: LiveTrial) -> float | None:
        """When a fault's links were free of it, and of each fault of its kind that overlapped it there."""
        if trial not in click.freed_s:
            touches, at_s = trial.deployment.network.touches, click.records[trial].lifted_s
            links = set(touches(click.asked))
            alike = (other for other in self._clicks if other.asked.kind == click.asked.kind)
            records = (other.records[trial] for other in alike if links.intersection(touches(other.asked)))
            for record in sorted(records, key=lambda record: record.struck_s or 0):
                if at_s and record.struck_s is not None and record.struck_s <= at_s:
                    at_s = record.lifted_s and max(at_s, record.lifted_s)
            if at_s:
                click.freed_s[trial] = at_s
        return click.freed_s.get(trial)

    def _check(self, fault: Fault, servers: Iterable[Server], sharing: Sequence[LiveTrial]) -> None:
        if not any(trial.fault_schedule.applies(fault) for trial in self._trials):
            where = f" at {fault.point}" if fault.point else ""
            raise InputError(f"fault: a {fault.kind} of {fault.target}{where} applies to no running protocol")
        declared = (point.name for trial in self._trials for point in trial.deployment.system.points)
        if fault.point in set(declared) - {point["name"] for point in self.offers["points"]}:
            raise InputError(f"fault: point: no operation of this workload can reach {fault.point}")
        for server in (server for server in servers if not server.can(fault.kind)):
            if server.local:
                raise InputError(f"fault: {fault.target} has no standby left to fail over to")
            raise InputError(
                f"fault: indoubt did not start the {fault.target} server, so for a {fault.kind} of it, give"
                f" {' and '.join(commands_for(fault.kind))} in the scenario's [commands.{fault.target}]"
            )
        for trial in sharing:
            if not trial.fault_schedule.applies(fault):
                raise InputError(
                    f"fault: point: {trial.plan.design} shares the {fault.target} server and has no point"
                    f" {fault.point}; choose one that they all have, or none"
                )

    def _check_branches_survive(self, fault: Fault, servers: Mapping[LiveTrial, Server]) -> None:
        """Refuse a kill after which the server itself could lose a branch, and a design be blamed."""
        on_it = (trial for trial in servers if trial.deployment.targets.stores_on(fault.target))
        preparing = list(filter(_may_prepare, on_it))
        for trial in preparing:
            server = servers[trial]
            if server.kill_hazard:
                raise InputError(f"fault: {server.kill_hazard}")
            others = [
                other.plan.design for other in preparing if other is not trial and servers[other] is server
            ]
            if others and trial.deployment.layout.service and server.storage.one_manager:
                raise InputError(
                    f"fault: {trial.plan.design} and {others[0]} may both prepare branches on {fault.target}."
                    " After a kill, that server can lose those of two managers; give each a test of its own"
                )


def _record_for(click: _Click, trial: LiveTrial) -> FaultRecord:
    record = click.records[trial]
    if trial not in click.sharing[1:] or not record.point:
        return record
    note = f"struck when an operation of {click.sharing[0].plan.design} was at the point"
    return record.model_copy(update={"op_id": None, "note": note if record.fired else record.note})


def _may_prepare(trial: LiveTrial) -> bool:
    """A user's service may, until it has committed something without."""
    deployment = trial.deployment
    return deployment.prepares or bool(deployment.layout.service and not trial.feed.gauge.committed)

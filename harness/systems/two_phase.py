"""Two-phase commit, and the settings of `[tuning]` that would hold it alone back."""

import math
from dataclasses import dataclass, replace

from coordinators.model import Transaction
from coordinators.runtime import lease, pruning
from coordinators.twophase import call_log, calling, coordinator, last_resource, log, one_phase, recovery
from coordinators.twophase.assembly import two_phase
from coordinators.twophase.one_phase import in_one_phase
from coordinators.twophase.steps import first_calls, settles_calls
from harness.runfolder.records import Caveat
from harness.scenario.model import Setting
from harness.systems.calling import no_last_resource
from harness.systems.direct import Direct
from harness.systems.log_database import LogTables
from harness.systems.points import ONLY_FOLLOW_UPS
from harness.systems.system import Finishing, Layout
from workloads.latency import Latency
from workloads.model import Workload
from workloads.reading import duration_text

RENEWAL_S = 0.1  # what a lease must allow for its own renewal, beyond the network
POINTS = (
    *coordinator.POINTS,
    *calling.POINTS,
    *one_phase.POINTS,
    *recovery.POINTS,
    *lease.POINTS,
    *pruning.POINTS,
    *ONLY_FOLLOW_UPS,
)


@dataclass(frozen=True, kw_only=True)
class TwoPhase(Direct):
    prepares: bool = True
    one_phase: bool = True  # for a transaction in one store, whose inbox then has the outcome

    def layout(self, setting: Setting) -> Layout:
        own = (kind.transaction for kind in setting.workload.kinds if not kind.bystander)
        layout = replace(super().layout(setting), inbox=not all(map(self.prepares_for, own)))
        if self.log and setting.workload.api_stores:
            tables = replace(
                self.log,
                schema=(*self.log.schema, *call_log.SCHEMA),
                unfinished=f"SELECT op_id FROM {log.INTENTS} UNION SELECT op_id FROM {call_log.OPEN}",
                parked=f"SELECT op_id, reason FROM {call_log.PARKED}",
            )
            return replace(layout, log=tables)
        return layout

    def prepares_for(self, transaction: Transaction) -> bool:
        return not (self.one_phase and in_one_phase(transaction))

    def obstacle(self, setting: Setting) -> str | None:
        return super().obstacle(setting) or no_last_resource(setting.workload)

    def finishing(self, workload: Workload) -> Finishing:
        if self.recovers and any(settles_calls(kind.transaction) for kind in workload.kinds):
            return Finishing.CALLS
        return super().finishing(workload)

    def caveats(self, name: str, setting: Setting) -> list[Caveat]:
        texts = [_small_pool(name, setting), _short_lease(name, setting) if self.log else ""]
        return [Caveat(text=text, protocols=[name], unfair=True) for text in texts if text]


TWO_PHASE = TwoPhase(
    about="Two-phase commit: every store prepares, then all commit. It has a decision log and recovery.",
    coordinator=two_phase,
    points=(*POINTS, *last_resource.POINTS, *recovery.INTENT_POINTS, *calling.RECOVERY_POINTS),
    log=LogTables((*lease.SCHEMA, *pruning.SCHEMA, *log.SCHEMA), decisions=True),
)


def _small_pool(name: str, setting: Setting) -> str:
    """An attempt keeps its connections through its steps' delays and its last call, and a saga does not."""
    load, size = setting.load, setting.tuning.pool_size
    kinds = [kind for kind in setting.workload.kinds if not kind.bystander]
    longest_s = load.warmup_s + load.duration_s
    held_s = sum(kind.weight * min(_held_s(kind.transaction, setting), longest_s) for kind in kinds)
    delay_s = held_s / sum(kind.weight for kind in kinds)
    if load.rate_per_s:
        waiting = delay_s * max([load.rate_per_s, *(rate for _, rate in load.changes)])
    else:
        waiting = load.clients if load.clients and delay_s else 0
    needed = math.ceil(waiting / setting.coordinators)
    if needed <= size:
        return ""
    waits = "each step's delay" + " and each call" * bool(setting.workload.api_stores)
    return (
        f"{name} keeps a connection through {waits}, so at this load it needs about {needed},"
        f" and tuning.pool_size is {size}. Operations may have queued for one."
        f" Raise tuning.pool_size above {needed}."
    )


def _held_s(transaction: Transaction, setting: Setting) -> float:
    """On average. A timeout stops no call, and nothing after the pivot."""
    held_s = 0.0
    for step in transaction.steps[len(first_calls(transaction)) :]:
        delay_s = Latency(*step.delay_percentiles_s).mean_s if step.delay_percentiles_s else step.delay_s
        stopped = step.timeout_s if step.index <= transaction.pivot else None
        held_s += min(delay_s, stopped or delay_s)
        if api := setting.workload.stores[step.store].api:
            held_s += api.latency.mean_s + api.lost_replies * (setting.tuning.call_timeout_s + step.latency_s)
    return held_s


def _short_lease(name: str, setting: Setting) -> str:
    needed_s = round(RENEWAL_S + 2 * setting.local_rtt_s, 3)
    if setting.coordinators < 2 or setting.tuning.lease_s >= needed_s:
        return ""
    return (
        f"tuning.lease is {duration_text(setting.tuning.lease_s)}, too short to be renewed in time, so each"
        f" coordinator of {name} may abort the other's healthy work."
        f" Raise tuning.lease to {duration_text(needed_s)} or more."
    )

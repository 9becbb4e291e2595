"""Two-phase commit, and the settings of `[tuning]` that would hold it alone back."""

import math
from dataclasses import dataclass

from coordinators.model import Transaction
from coordinators.runtime import lease, pruning
from coordinators.twophase import coordinator, log, recovery
from coordinators.twophase.assembly import two_phase
from harness.runfolder.records import Caveat
from harness.scenario.model import Setting
from harness.systems.direct import Direct
from harness.systems.log_database import LogTables
from harness.systems.points import ONLY_FOLLOW_UPS
from workloads.reading import duration_text

RENEWAL_S = 0.1  # what a lease must allow for its own renewal, beyond the network


@dataclass(frozen=True, kw_only=True)
class TwoPhase(Direct):
    prepares: bool = True

    def caveats(self, name: str, setting: Setting) -> list[Caveat]:
        texts = [_small_pool(name, setting), _short_lease(name, setting) if self.log else ""]
        return [Caveat(text=text, protocols=[name], unfair=True) for text in texts if text]


TWO_PHASE = TwoPhase(
    about="Two-phase commit: every store prepares, then all commit. It has a decision log and recovery.",
    coordinator=two_phase,
    points=(*coordinator.POINTS, *recovery.POINTS, *lease.POINTS, *pruning.POINTS, *ONLY_FOLLOW_UPS),
    log=LogTables((*lease.SCHEMA, *pruning.SCHEMA, *log.SCHEMA), decisions=True),
)


def _small_pool(name: str, setting: Setting) -> str:
    """An attempt keeps its connections through its steps' delays, and a saga does not."""
    load, size = setting.load, setting.tuning.pool_size
    kinds = [kind for kind in setting.workload.kinds if not kind.bystander]
    longest_s = load.warmup_s + load.duration_s
    delay_s = sum(kind.weight * min(_held_s(kind.transaction), longest_s) for kind in kinds) / sum(
        kind.weight for kind in kinds
    )
    if load.rate_per_s:
        waiting = delay_s * max([load.rate_per_s, *(rate for _, rate in load.changes)])
    else:
        waiting = load.clients if load.clients and delay_s else 0
    needed = math.ceil(waiting / setting.coordinators)
    if needed <= size:
        return ""
    return (
        f"{name} keeps a connection through each step's delay, so at this load it needs about {needed},"
        f" and tuning.pool_size is {size}. Operations may have queued for one."
        f" Raise tuning.pool_size above {needed}."
    )


def _held_s(transaction: Transaction) -> float:
    """After the pivot, a timeout stops nothing."""
    return sum(
        min(step.delay_s, step.timeout_s)
        if step.timeout_s and step.index <= transaction.pivot
        else step.delay_s
        for step in transaction.steps
    )


def _short_lease(name: str, setting: Setting) -> str:
    needed_s = round(RENEWAL_S + 2 * setting.local_rtt_s, 3)
    if setting.coordinators < 2 or setting.tuning.lease_s >= needed_s:
        return ""
    return (
        f"tuning.lease is {duration_text(setting.tuning.lease_s)}, too short to be renewed in time, so each"
        f" coordinator of {name} may abort the other's healthy work."
        f" Raise tuning.lease to {duration_text(needed_s)} or more."
    )

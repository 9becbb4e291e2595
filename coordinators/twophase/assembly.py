"""Puts a two-phase coordinator's process together."""

from coordinators.messaging.assembly import Messaging
from coordinators.model import Coordinator
from coordinators.runtime.pruning import Pruner, SqlMemory
from coordinators.runtime.resources import Resources
from coordinators.twophase.coordinator import TwoPhase
from coordinators.twophase.log import DecisionLog, Log
from coordinators.twophase.recovery import Attempts, Recovery


def two_phase(resources: Resources, log: Log | None = None) -> Coordinator:
    tuning, points, stores = resources.tuning, resources.points, resources.branches()
    log = log or DecisionLog(resources.log, resources.group)
    attempts = Attempts(resources.lease.owner)
    recovery = Recovery(list(stores.values()), log, attempts, resources.lease.others, tuning, points)
    resources.chores.append(recovery.run)
    messaging = Messaging(resources)
    dispatches = {name: messaging.store_dispatch(name) for name in stores}
    inboxes = resources.inboxes() if resources.spec.broker else []
    memories = [SqlMemory(resources.log, "indoubt_decision", ()), *inboxes]
    pruner = Pruner(memories, tuning, points, recovery.prepared_ms)
    coordinator = TwoPhase(stores, dispatches, log, attempts, tuning, points)
    return resources.pruned(coordinator, pruner, resources.lease)

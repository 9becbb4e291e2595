"""Puts a two-phase coordinator's process together."""

from functools import partial

from coordinators.messaging.assembly import Messaging
from coordinators.model import Coordinator
from coordinators.runtime.pruning import Memory, Pruner, SqlMemory
from coordinators.runtime.resources import Resources
from coordinators.runtime.spec import LOG
from coordinators.twophase.call_log import CALLS, UNSETTLED, CallLog, SqlCallLog
from coordinators.twophase.calling import Calling
from coordinators.twophase.coordinator import TwoPhase
from coordinators.twophase.intents import Intents
from coordinators.twophase.last_resource import LastResource
from coordinators.twophase.log import INTENTS, DecisionLog, Log
from coordinators.twophase.mixed import Markers
from coordinators.twophase.one_phase import OnePhase, in_one_phase
from coordinators.twophase.recovery import Attempts, Orphans, Recovery


def two_phase(
    resources: Resources,
    log: Log | None = None,
    last_resource: type[LastResource] = LastResource,
    calls: CallLog | None = None,
) -> Coordinator:
    tuning, points, stores = resources.tuning, resources.points, resources.branches()
    log = log or DecisionLog(resources.log, resources.group)
    attempts = Attempts(resources.lease.owner)
    may_forget = LOG in resources.spec.forgetful
    recovery = Recovery(
        list(stores.values()), log, attempts, resources.lease.others, tuning, points, may_forget
    )
    resources.chores.append(recovery.run)
    intents = Intents(resources.log, resources.group, resources.spec.transactions)
    last = last_resource(resources.apis, intents, log, points)
    calls = calls or SqlCallLog(resources.log, resources.group, resources.spec.transactions)
    messaging = Messaging(resources)
    dispatches = {name: messaging.store_dispatch(name) for name in stores}
    own = (each for each in resources.spec.transactions if each.index not in resources.spec.bystanders)
    has_inbox = resources.spec.broker or any(map(in_one_phase, own))
    inboxes = resources.inboxes() if has_inbox else []
    markers = [Markers(store.database) for store in stores.values()]
    memories: list[Memory] = [SqlMemory(resources.log, "indoubt_decision", (INTENTS,)), *inboxes, *markers]
    if resources.apis:
        memories.insert(0, SqlMemory(resources.log, CALLS, (UNSETTLED,)))  # its work moves to an outbox
    pruner = Pruner(memories, tuning, points, recovery.prepared_ms)
    both = TwoPhase(stores, dispatches, log, last, attempts, tuning, points)
    outboxes = {name: resources.store(name, dispatches[name]) for name in stores}
    calling = Calling(both, recovery, calls, resources.apis, outboxes, tuning, points)
    if resources.apis:
        resources.chores += (
            Orphans(recovery, intents.standing, partial(recovery.answer, last), resources.tasks).run,
            Orphans(recovery, calls.standing, calling.resume, resources.tasks).run,
        )
    databases = {name: store.database for name, store in stores.items()}
    coordinator = OnePhase(calling, both.turns, databases, dispatches, attempts, tuning, points)
    return resources.pruned(coordinator, pruner, resources.lease)

"""How each process of each protocol is put together. A control is the same with one part swapped."""

from collections.abc import Callable
from functools import partial

from coordinators.controls.broken import DualWrite
from coordinators.messaging.relay import Relay
from coordinators.model import Coordinator
from coordinators.runtime.lease import Lease
from coordinators.runtime.pruning import Pruner, Requests, SqlMemory
from coordinators.saga import choreography, couriers
from coordinators.saga.log import SagaLog, saga_memory
from coordinators.saga.orchestrator import Courier, Orchestrator
from coordinators.saga.participant import Participant
from coordinators.stores.branches import Branches
from coordinators.stores.inbox import Store
from coordinators.stores.message import Dispatch
from coordinators.twophase.coordinator import TwoPhase
from coordinators.twophase.log import DecisionLog, Log
from coordinators.twophase.recovery import Attempts, Recovery
from harness.systems.parts import NoMessages, Parts

SwapDispatch = Callable[[Parts, Dispatch], Dispatch]
SwapStore = Callable[[Store], Store]


def _same_dispatch(parts: Parts, dispatch: Dispatch) -> Dispatch:
    return dispatch


def _same_store(store: Store) -> Store:
    return store


def two_phase(parts: Parts, log: Log | None = None) -> Coordinator:
    spec, tuning, points = parts.spec, parts.tuning, parts.points
    stores = {
        name: Branches(name, number, parts.database(name), spec.namespace)
        for number, name in enumerate(spec.stores)
    }
    log = log or DecisionLog(parts.log, parts.group)
    attempts = Attempts(parts.lease.owner)
    recovery = Recovery(list(stores.values()), log, attempts, parts.lease.others, tuning, points)
    memories = [SqlMemory(parts.log, "indoubt_decision", ()), *(parts.inboxes() if spec.broker else ())]
    parts.chores.append(recovery.run)
    dispatches = {name: parts.store_dispatch(name) for name in stores}
    pruner = Pruner(memories, tuning, points, recovery.prepared_ms)
    return _pruned(parts, TwoPhase(stores, dispatches, log, attempts, tuning, points), pruner, parts.lease)


def dual_write(parts: Parts) -> Coordinator:
    return DualWrite(_stores(parts), parts.tuning, parts.points)


def saga(parts: Parts, swap: SwapDispatch = _same_dispatch) -> Coordinator:
    orchestrator = _orchestrator(parts, couriers.MessageCourier(), swap(parts, parts.log_dispatch()))
    couriers.take_replies(parts.consumer, orchestrator, parts.spec.coordinators)
    return _pruned_saga(parts, orchestrator)


def saga_direct(parts: Parts) -> Coordinator:
    participants = {name: parts.participant(store) for name, store in _stores(parts).items()}
    courier = couriers.DirectCourier(participants, parts.tasks)
    return _pruned_saga(parts, _orchestrator(parts, courier, NoMessages()))


def gateway(parts: Parts) -> Coordinator:
    spec = parts.spec
    outbox = choreography.NoOutbox(spec.name)
    relay = Relay(outbox, lambda: [spec.name], parts.bus, "gateway", parts.tuning, parts.points, parts.tasks)
    parts.chores.append(relay.run)
    gateway = choreography.Gateway(spec.name, relay, parts.consumer, spec.transactions, parts.tuning)
    return _pruned(parts, parts.locked(gateway), Pruner(parts.inboxes(), parts.tuning, parts.points), None)


def follow_up_service(
    parts: Parts, swap_dispatch: SwapDispatch = _same_dispatch, swap_store: SwapStore = _same_store
) -> Participant:
    """What every protocol's service does: relay its store's outbox, and run after_commit steps."""
    name = parts.spec.store
    store = parts.store(name, swap_dispatch(parts, parts.store_dispatch(name)))
    participant = parts.participant(swap_store(store))
    couriers.take_follow_ups(parts.consumer, name, participant, parts.spec.transactions)
    return participant


def command_service(
    parts: Parts, swap_dispatch: SwapDispatch = _same_dispatch, swap_store: SwapStore = _same_store
) -> None:
    participant = follow_up_service(parts, swap_dispatch, swap_store)
    couriers.take_commands(parts.consumer, parts.spec.store, participant, parts.spec.transactions)


def event_service(parts: Parts) -> None:
    spec = parts.spec
    choreography.take_events(
        parts.consumer,
        spec.store,
        follow_up_service(parts),
        spec.transactions,
        spec.coordinators,
        parts.points,
    )


def extra_relay(parts: Parts, commands: bool) -> None:
    """One process is the Nth relay of every outbox."""
    for name in parts.spec.stores:
        parts.store_dispatch(name)
    if commands:
        parts.log_dispatch()


def _stores(parts: Parts) -> dict[str, Store]:
    return {name: parts.store(name, parts.store_dispatch(name)) for name in parts.spec.stores}


def _orchestrator(parts: Parts, courier: Courier, dispatch: Dispatch) -> Orchestrator:
    spec, tuning, points = parts.spec, parts.tuning, parts.points
    log = SagaLog(parts.log, parts.group, spec.transactions)
    orchestrator = Orchestrator(
        log, courier, dispatch, parts.lease, spec.coordinators, tuning, points, parts.tasks
    )
    parts.chores.append(orchestrator.run)
    return orchestrator


def _pruned_saga(parts: Parts, orchestrator: Orchestrator) -> Coordinator:
    pruner = Pruner([saga_memory(parts.log), *parts.inboxes()], parts.tuning, parts.points)
    return _pruned(parts, parts.locked(orchestrator), pruner, parts.lease)


def _pruned(parts: Parts, coordinator: Coordinator, pruner: Pruner, lease: Lease | None) -> Coordinator:
    """Prune behind the requests of every coordinator."""
    spec, requests, retention_s = parts.spec, Requests(coordinator), parts.tuning.retention_s
    shared = len(spec.coordinators) > 1
    if shared and not lease:  # gateways cannot ask each other, so they allow the longest that admission takes
        delay_s = max(sum(step.delay_s for step in each.steps) for each in spec.transactions)
        wait_s = spec.lock[0].wait_s if spec.lock else 0
        retention_s = max(retention_s, wait_s + parts.tuning.retry_budget_s + delay_s + 1)
    if lease:
        lease.cutoff_ms = partial(requests.cutoff_ms, retention_s)

    async def cutoff_ms() -> int:
        others = await lease.cutoffs_ms() if shared and lease else []
        return min([requests.cutoff_ms(retention_s), *others])

    parts.chores.append(partial(pruner.run, cutoff_ms))
    return requests

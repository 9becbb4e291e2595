"""How each process of each protocol is put together. A control is the same with one part swapped."""

from collections.abc import Callable

from coordinators.controls import DualWrite
from coordinators.inbox import Store
from coordinators.messaging.message import Post
from coordinators.messaging.relay import Relay
from coordinators.model import Coordinator
from coordinators.pruning import Pruner, SqlMemory
from coordinators.saga import choreography, couriers
from coordinators.saga.log import SagaLog, saga_memory
from coordinators.saga.orchestrator import Courier, Orchestrator
from coordinators.saga.participant import Participant
from coordinators.stores.branches import Branches
from coordinators.twophase.coordinator import TwoPhase
from coordinators.twophase.log import DecisionLog, Log
from coordinators.twophase.recovery import Attempts, Recovery
from harness.parts import NoMessages, Parts

SwapPost = Callable[[Parts, Post], Post]
SwapStore = Callable[[Store], Store]


def _same_post(parts: Parts, post: Post) -> Post:
    return post


def _same_store(store: Store) -> Store:
    return store


def two_phase(parts: Parts, log: Log | None = None) -> Coordinator:
    spec, tuning, points = parts.spec, parts.tuning, parts.points
    stores = {
        name: Branches(name, number, parts.database(name), spec.namespace)
        for number, name in enumerate(spec.stores)
    }
    log = log or DecisionLog(parts.group)
    attempts = Attempts(parts.lease.owner)
    recovery = Recovery(list(stores.values()), log, attempts, parts.lease.others, tuning, points)
    memories = [SqlMemory(parts.log, "indoubt_decision", ()), *(parts.inboxes() if spec.broker else ())]
    parts.chores += recovery.run, Pruner(memories, tuning, points, recovery.prepared_ms).run
    return TwoPhase(stores, {name: parts.store_post(name) for name in stores}, log, attempts, tuning, points)


def dual_write(parts: Parts) -> Coordinator:
    return DualWrite(_stores(parts), parts.tuning, parts.points)


def saga(parts: Parts, swap: SwapPost = _same_post) -> Coordinator:
    orchestrator = _orchestrator(parts, couriers.MessageCourier(), swap(parts, parts.log_post()))
    couriers.take_replies(parts.consumer, orchestrator, parts.spec.coordinators)
    return parts.locked(orchestrator)


def saga_direct(parts: Parts) -> Coordinator:
    participants = {name: parts.participant(store) for name, store in _stores(parts).items()}
    return parts.locked(_orchestrator(parts, couriers.DirectCourier(participants, parts.tasks), NoMessages()))


def gateway(parts: Parts) -> Coordinator:
    spec = parts.spec
    outbox = choreography.NoOutbox(spec.name)
    relay = Relay(outbox, lambda: [spec.name], parts.bus, "gateway", parts.tuning, parts.points, parts.tasks)
    parts.chores += relay.run, Pruner(parts.inboxes(), parts.tuning, parts.points).run
    return parts.locked(
        choreography.Gateway(spec.name, relay, parts.consumer, spec.transactions, parts.tuning)
    )


def follow_up_service(
    parts: Parts, swap_post: SwapPost = _same_post, swap_store: SwapStore = _same_store
) -> Participant:
    """What every protocol's service does: relay its store's outbox, and run after_commit steps."""
    name = parts.spec.store
    store = parts.store(name, swap_post(parts, parts.store_post(name)))
    participant = parts.participant(swap_store(store))
    couriers.take_follow_ups(parts.consumer, name, participant, parts.spec.transactions)
    return participant


def command_service(
    parts: Parts, swap_post: SwapPost = _same_post, swap_store: SwapStore = _same_store
) -> None:
    participant = follow_up_service(parts, swap_post, swap_store)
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
        parts.store_post(name)
    if commands:
        parts.log_post()


def _stores(parts: Parts) -> dict[str, Store]:
    return {name: parts.store(name, parts.store_post(name)) for name in parts.spec.stores}


def _orchestrator(parts: Parts, courier: Courier, post: Post) -> Orchestrator:
    spec, tuning, points = parts.spec, parts.tuning, parts.points
    log = SagaLog(parts.log, parts.group, spec.transactions)
    orchestrator = Orchestrator(
        log, courier, post, parts.lease, spec.coordinators, tuning, points, parts.tasks
    )
    parts.chores += orchestrator.run, Pruner([saga_memory(parts.log), *parts.inboxes()], tuning, points).run
    return orchestrator

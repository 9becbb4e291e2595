"""Puts each process of each form of saga together. A lock or a control is the same with one part swapped."""

from coordinators.messaging.assembly import Messaging, NoMessages
from coordinators.messaging.relay import Relay
from coordinators.model import Coordinator
from coordinators.runtime.pruning import Pruner
from coordinators.runtime.resources import Resources
from coordinators.saga import choreography, couriers
from coordinators.saga.log import SagaLog, saga_memory
from coordinators.saga.orchestrator import Courier, Orchestrator
from coordinators.saga.participant import Participant
from coordinators.stores.inbox import Store
from coordinators.stores.message import Dispatch


class SagaProcess:
    """Call one of the public methods, which makes it that process."""

    def __init__(self, resources: Resources) -> None:
        self._own = resources
        self._spec = resources.spec
        self._messaging = Messaging(resources)

    def orchestrator(self) -> Coordinator:
        dispatch = self._dispatch(self._messaging.log_dispatch())
        orchestrator = self._orchestrator(couriers.MessageCourier(), dispatch)
        couriers.take_replies(self._messaging.consumer, orchestrator, self._spec.coordinators)
        return self._pruned(orchestrator)

    def direct_orchestrator(self) -> Coordinator:
        participants = {name: self._participant(store) for name, store in self._messaging.stores().items()}
        courier = couriers.DirectCourier(participants, self._own.tasks)
        return self._pruned(self._orchestrator(courier, NoMessages()))

    def gateway(self) -> Coordinator:
        own, spec, messaging = self._own, self._spec, self._messaging
        outbox = choreography.NoOutbox(spec.name)
        relay = Relay(
            outbox, lambda: [spec.name], messaging.bus, "gateway", own.tuning, own.points, own.tasks
        )
        own.chores.append(relay.run)
        gateway = choreography.Gateway(spec.name, relay, messaging.consumer, spec.transactions, own.tuning)
        return own.pruned(self._admitting(gateway), Pruner(own.inboxes(), own.tuning, own.points), None)

    def follow_up_service(self) -> dict[str, Participant]:
        """What every protocol's service does: relay its store's outbox, and run after_commit steps.

        It runs the steps of its own store, and of each API store that it was given.
        """
        own, spec = self._own, self._spec
        mine = own.store(spec.store, self._dispatch(self._messaging.store_dispatch(spec.store)))
        stores = own.with_apis({spec.store: mine}, own.apis)
        participants = {name: self._participant(store) for name, store in stores.items()}
        for name, participant in participants.items():
            participant.answers_again = spec.lag_s > 0
            couriers.take_follow_ups(self._messaging.consumer, name, participant, spec.transactions)
        return participants

    def command_service(self) -> None:
        for name, participant in self.follow_up_service().items():
            couriers.take_commands(self._messaging.consumer, name, participant, self._spec.transactions)

    def event_service(self) -> None:
        spec, consumer = self._spec, self._messaging.consumer
        for name, participant in self.follow_up_service().items():
            choreography.take_events(
                consumer, name, participant, spec.transactions, spec.coordinators, self._own.points
            )

    def _orchestrator(self, courier: Courier, dispatch: Dispatch) -> Orchestrator:
        own, spec = self._own, self._spec
        log = SagaLog(own.log, own.group, spec.transactions)
        orchestrator = Orchestrator(
            log, courier, dispatch, own.lease, spec.coordinators, own.tuning, own.points, own.tasks
        )
        own.chores.append(orchestrator.run)
        return orchestrator

    def _pruned(self, orchestrator: Orchestrator) -> Coordinator:
        own = self._own
        pruner = Pruner([saga_memory(own.log), *own.inboxes()], own.tuning, own.points)
        return own.pruned(self._admitting(orchestrator), pruner, own.lease)

    # The parts that can be swapped:

    def _participant(self, store: Store) -> Participant:
        return Participant(store, self._own.points)

    def _dispatch(self, outbox: Dispatch) -> Dispatch:
        return outbox

    def _admitting(self, saga: Coordinator) -> Coordinator:
        return saga

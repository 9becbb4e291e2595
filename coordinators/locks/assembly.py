"""Puts the scenario's lock, if it has one, round a saga's processes."""

from functools import cached_property

from coordinators.locks.lock import KINDS, Lock
from coordinators.locks.saga import LockedParticipant, LockedSaga
from coordinators.model import Coordinator
from coordinators.saga.assembly import SagaProcess
from coordinators.saga.participant import Participant
from coordinators.stores.inbox import Store
from coordinators.stores.redis.connection import Keyspace


class LockingSagaProcess(SagaProcess):
    @cached_property
    def _lock(self) -> Lock | None:
        own = self._own
        if own.spec.lock is None or own.spec.lock[0].kind == "none":
            return None
        locking, address = own.spec.lock
        keyspace = own.keyspaces[""] = Keyspace(address, own.tuning, own.points)
        lock = KINDS[locking.kind](keyspace, locking)
        own.chores.append(lock.run)
        return lock

    def _participant(self, store: Store) -> Participant:
        if self._lock:
            return LockedParticipant(store, self._own.points, self._lock)
        return super()._participant(store)

    def _admitting(self, saga: Coordinator) -> Coordinator:
        return LockedSaga(saga, self._lock) if self._lock else saga

"""A lock round a saga of any form.

The process that takes the request holds the lock until it answers, and the token travels with the
operation. A step that can still turn back runs under that token, and cancels itself if a store has seen
a later one. A step that cannot turn back takes the lock again.

An operation that never got the lock still enters its saga, with no token, and its first step cancels
itself. So the inbox decides that it is aborted, and an earlier request that did run is not contradicted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coordinators.locks.lock import Lock
from coordinators.marks import Mark
from coordinators.model import Coordinator, Failed, Operation, Params, Reply
from coordinators.points import Points, Subject
from coordinators.saga.machine import Command, may_expire
from coordinators.saga.participant import Order, Participant
from coordinators.stores.inbox import TOKEN, Entry, Fence, Fenced, Status, Store, Write
from coordinators.stores.message import Message


@dataclass(frozen=True)
class LockedSaga:
    saga: Coordinator
    lock: Lock

    async def execute(self, operation: Operation) -> Reply:
        locking = self.lock.locking
        key = locking.key.format_map(operation.params)
        async with self.lock.hold(key, Subject(operation.id), locking.wait_s) as token:
            params = {**operation.params, _KEY: key, TOKEN: token}
            return await self.saga.execute(replace(operation, params=params))


_KEY = "#lock"  # carried whole, since a step may return a column with a parameter's name


class _Unlocked(Exception):
    """A step that can still turn back does not have the lock."""


class LockedParticipant(Participant):
    def __init__(self, store: Store, points: Points, lock: Lock) -> None:
        super().__init__(_LockedStore(store, lock, points), points)

    async def _try(self, order: Order) -> Entry:
        try:
            return await super()._try(order)
        except _Unlocked as unlocked:
            return await self._record(order, "refusal", Entry(Status.CANCELLED, reason=str(unlocked)))


@dataclass(frozen=True)
class _LockedStore:
    store: Store
    lock: Lock
    points: Points

    async def apply(self, write: Write) -> Params:
        transaction, params = write.operation.transaction, write.operation.params
        if write.action is None or write.step.index >= len(
            transaction.steps
        ):  # after_commit steps are outside
            return await self.store.apply(write)
        key = str(params[_KEY])
        called = write.step.api and write.expires_ms is None  # so it can no longer turn back
        if may_expire(transaction, Command(write.step.index, write.verb)) and not called:
            if not isinstance(token := params[TOKEN], int):
                raise _Unlocked("the wait for the lock ran out")
            return await self._fenced(write, key, token, _Unlocked)
        if token := await self.lock.check(key, write.subject):
            return await self._fenced(write, key, token, Failed)
        async with self.lock.hold(key, write.subject, None) as token:
            assert token
            return await self._fenced(write, key, token, Failed)

    async def send(self, messages: Sequence[Message]) -> None:
        await self.store.send(messages)

    async def _fenced(self, write: Write, key: str, token: int, failure: type[Exception]) -> Params:
        fence = Fence(key, token) if self.lock.locking.fencing else None
        try:
            return await self.store.apply(replace(write, fence=fence))
        except Fenced:
            self.points.note("fenced", write.subject, Mark.FENCED, key)
            raise failure(f"{write.step.name} was fenced off: the lock had passed to another") from None

"""`saga-no-inbox`: a repeated message is applied again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coordinators.locks.assembly import LockingSagaProcess
from coordinators.model import (
    Params,
)
from coordinators.saga.participant import Participant
from coordinators.stores.inbox import Duplicate, Entry, Status, Store, Write
from coordinators.stores.message import Message


@dataclass(frozen=True)
class NoInbox:
    store: Store

    async def apply(self, write: Write) -> Params:
        if write.name == "cancel" and not write.messages:
            raise Duplicate(Entry(Status.DONE))  # an undo takes it on trust that its step ran
        return await self.store.apply(replace(write, entry=None))

    async def send(self, messages: Sequence[Message]) -> None:
        await self.store.send(messages)


class WithoutInbox(LockingSagaProcess):
    def _participant(self, store: Store) -> Participant:
        return super()._participant(NoInbox(store))

"""Sagas that publish their messages apart from the commit."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from coordinators.locks.assembly import LockingSagaProcess
from coordinators.messaging.bus import Bus
from coordinators.points import Points, Subject
from coordinators.runtime.resources import Resources
from coordinators.stores.message import Dispatch, Message, Row


async def _publish(bus: Bus, points: Points, messages: Sequence[Message]) -> None:
    for message in messages:
        await points.reach(f"before-publish-{message.type}", Subject(message.key))
        await bus.publish(message.topic, "", [message.encode()], [message.key])
        await points.pass_by(f"after-publish-{message.type}", Subject(message.key))


@dataclass(frozen=True)
class PublishOnce:
    """For `saga-no-outbox`: publishes after the commit, and nobody resends."""

    outbox: Dispatch
    bus: Bus
    points: Points
    tasks: asyncio.TaskGroup

    async def stage(self, messages: Sequence[Message]) -> list[tuple[str, Message]]:
        return []

    def committed(self, messages: Sequence[Message], rows: Sequence[Row] = ()) -> None:
        self.tasks.create_task(_publish(self.bus, self.points, messages))


class PublishFirst(PublishOnce):
    """For `saga-publish-first`: publishes before the commit, so a crash between leaves a ghost."""

    async def stage(self, messages: Sequence[Message]) -> list[tuple[str, Message]]:
        await _publish(self.bus, self.points, messages)
        return await self.outbox.stage(messages)

    def committed(self, messages: Sequence[Message], rows: Sequence[Row] = ()) -> None:
        self.outbox.committed(messages, rows)


class WithoutOutbox(LockingSagaProcess):
    publisher = PublishOnce

    def _dispatch(self, outbox: Dispatch) -> Dispatch:
        return self.publisher(outbox, self._messaging.bus, self._own.points, self._own.tasks)


class PublishingFirst(WithoutOutbox):
    publisher = PublishFirst

    def __init__(self, resources: Resources) -> None:
        # Its flaw is to need a crash. Batched, it would announce a step that had yet to be refused.
        resources.tuning = replace(resources.tuning, batch_commits=False)
        super().__init__(resources)

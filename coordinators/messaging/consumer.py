"""Hands messages to their handlers, and acknowledges each to its relay once it is durably handled."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from coordinators.marks import Mark
from coordinators.messaging.bus import Bus
from coordinators.messaging.relay import MOST_HELD, topic_for
from coordinators.model import Tuning
from coordinators.points import Points, Subject
from coordinators.stores.inbox import Stale
from coordinators.stores.message import Message

Handler = Callable[[Message], Awaitable[None]]

ACK_BYTES = 32  # at least a message's id, quoted
ACK_GATHER_S = 0.05  # under load; only a key's next ordered message waits for an acknowledgement


class Consumer:
    def __init__(self, bus: Bus, role: str, tuning: Tuning, points: Points, tasks: asyncio.TaskGroup) -> None:
        self._bus = bus
        self._point = f"{role}-ack"
        self._gather_s = min(ACK_GATHER_S, tuning.resend_interval_s / 10)
        self._points = points
        self._tasks = tasks
        self._working: set[str] = set()
        self._acks: dict[str, list[Message]] = {}  # by outbox
        self._crowded = False

    def subscribe(self, topic: str, handler: Handler, wanted: Callable[[], bool] = lambda: True) -> None:
        self._bus.listen(topic, partial(self._receive, handler), wanted)

    def ask_again(self) -> None:
        """We now want messages that we have let pass."""
        self._tasks.create_task(self._bus.hello())

    def _receive(self, handler: Handler, publication: Any) -> None:
        origin, bodies = publication
        for body in bodies:
            message = Message(**body)
            if message.id in self._working:
                self._points.note("duplicate-in-progress", Subject(message.key), Mark.DUPLICATE)
            elif len(self._working) < MOST_HELD:  # otherwise its relay sends it again later
                self._working.add(message.id)
                self._tasks.create_task(self._handle(handler, origin, message))

    async def _handle(self, handler: Handler, origin: str, message: Message) -> None:
        try:
            with suppress(Stale):
                await handler(message)
        finally:
            self._working.remove(message.id)
        await self._points.pass_by(f"before-{self._point}", Subject(message.key))
        waiting = self._acks.setdefault(origin, [])
        waiting.append(message)
        if len(waiting) == 1:
            await asyncio.sleep(self._gather_s if self._working or self._crowded else 0)
            handled = self._acks.pop(origin)
            self._crowded = len(handled) > 1
            topic = topic_for("ack", origin)
            most = max(1, self._bus.room(topic) // ACK_BYTES)
            for start in range(0, len(handled), most):
                await self._bus.signal(topic, [each.id for each in handled[start : start + most]])
            await self._points.pass_by(f"after-{self._point}", Subject(message.key))

"""How several relays share one outbox.

Each row names its relay, chosen by its key. The first relay that is alive also serves those that have
been silent for a lease. This only spreads the work: order and delivery hold even if two relays serve
the same rows, since each sends an ordered message only after the one before was acknowledged.
"""

import asyncio
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from coordinators.messaging.bus import Bus
from coordinators.messaging.relay import Relay, topic_for
from coordinators.model import Tuning
from coordinators.stores.message import Message, Row


class RelaySharing:
    def __init__(self, outbox: str, name: str, members: Sequence[str], bus: Bus, tuning: Tuning) -> None:
        self._topic = topic_for("alive", outbox)
        self._name = name
        self._bus = bus
        self._lease_s = tuning.lease_s
        self._heard_s = dict.fromkeys(members, time.monotonic())
        if len(members) > 1:
            bus.listen(self._topic, lambda member: self._heard_s.update({member: time.monotonic()}))

    def served(self) -> list[str]:
        """The relays whose rows we send now."""
        now = time.monotonic()
        silent = [
            name
            for name, heard in self._heard_s.items()
            if name != self._name and now - heard > self._lease_s
        ]
        first = next(name for name in self._heard_s if name not in silent)
        return [self._name, *silent] if first == self._name else [self._name]

    async def run(self, relay: Relay) -> None:
        while len(self._heard_s) > 1:
            if relay.can_read:  # a relay that is cut off from its outbox is as good as dead
                await self._bus.signal(self._topic, self._name)
            await asyncio.sleep(self._lease_s / 4)


@dataclass(frozen=True)
class OutboxDispatch:
    """The real `Dispatch`: a row for each message, which its relay is told of once it is committed."""

    outbox: str
    relays: Sequence[str]  # who shares new rows
    bus: Bus
    tasks: asyncio.TaskGroup
    local: Relay | None = None  # this process's relay, if it has one
    alone: bool = False  # no other process has a relay for these rows
    wakes: bool = True  # a relay that tails the log needs no waking

    async def stage(self, messages: Sequence[Message]) -> list[tuple[str, Message]]:
        return [
            (self.relays[zlib.crc32(message.key.encode()) % len(self.relays)], message)
            for message in messages
        ]

    def committed(self, messages: Sequence[Message], rows: Sequence[Row] = ()) -> None:
        if not self.wakes:
            return
        if self.local and rows:
            self.local.follow(rows)
        elif self.local:
            self.local.wake()
        if not self.alone:
            self.tasks.create_task(self.bus.signal(topic_for("wake", self.outbox), None))

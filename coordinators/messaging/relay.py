"""Sends an outbox's messages until their consumers have them.

A row is deleted only when its consumer acknowledges that very message, so the table alone says what
is undelivered: a relay that restarts has no position to lose. Of one key's ordered messages to one
topic, only the oldest is in flight, so neither a resend nor a second relay can reorder them.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

from coordinators.marks import Mark
from coordinators.messaging.bus import HELLO, Bus
from coordinators.model import Tuning, now_ms
from coordinators.points import Points, Subject
from coordinators.retry import GATHER_S, until_done
from coordinators.stores.message import Message, Outbox, Row

MOST_HELD = 5000  # messages in one relay's or consumer's memory; the rest wait in the outbox
PAGE = 500
PUBLICATION_BYTES = 256_000  # or fewer, where the broker's limit is lower
LONGEST_WAIT = 8  # resend intervals. Waits double, or a slow consumer would drown in copies.
CLEAR_EVERY_S = 0.1  # deletes are grouped; a crash before one only causes duplicates


def topic_for(purpose: str, outbox: str) -> str:
    return f"{purpose}/{quote(outbox, safe='')}"


@dataclass(slots=True, eq=False)
class _Held:
    row: Row
    message: Message
    sent_ms: int = 0
    wait: int = 1  # resend intervals

    @property
    def line(self) -> tuple[str, str]:
        message = self.message
        return message.topic, message.key if message.ordered else message.id


class Relay:
    def __init__(
        self,
        outbox: Outbox,
        served: Callable[[], Collection[str]],
        bus: Bus,
        role: str,
        tuning: Tuning,
        points: Points,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._outbox = outbox
        self._served = served
        self._bus = bus
        self._role = role
        self._tuning = tuning
        self._points = points
        self._tasks = tasks
        self._seqs: set[int] = set()  # held, or delivered and not yet deleted
        self._held: dict[str, _Held] = {}
        self._lines: dict[tuple[str, str], deque[_Held]] = {}
        self._delivered: list[Row] = []
        self._read_for: Collection[str] | None = None  # whose rows we have all read; None while we are behind
        self._early: dict[int, Row] = {}  # what we were told of meanwhile, by seq
        self._unsent: list[_Held] = []
        self._full = False
        self._crowded = False
        self._woken = asyncio.Event()
        self._to_send = asyncio.Event()
        self._to_clear = asyncio.Event()
        self.can_read = True
        bus.listen(topic_for("ack", outbox.name), self._acknowledge)
        bus.listen(topic_for("wake", outbox.name), lambda _: self.wake())
        bus.listen(HELLO, lambda _: self._start_over())

    async def run(self) -> None:
        await asyncio.gather(self._poll(), self._keep_sending(), self._keep_resending(), self._clear())

    def wake(self) -> None:
        self._read_for = None
        self._woken.set()

    def follow(self, rows: Sequence[Row]) -> None:
        """Take any relay's rows from their writer or the log. None overtakes one that is unread."""
        if self._read_for is None and len(self._early) + len(rows) <= MOST_HELD:
            self._early.update((row.seq, row) for row in rows if row.seq not in self._seqs)
        elif self._read_for is not None and len(self._held) + len(rows) <= MOST_HELD:
            self.offer([row for row in rows if row.relay in self._read_for])
        else:
            self._early.clear()
            self.wake()

    def offer(self, rows: Iterable[Row]) -> None:
        """Take committed rows, oldest first."""
        for row in rows:
            self._early.pop(row.seq, None)
            if row.seq not in self._seqs:
                self._hold(_Held(row, Message.decode(row.body)))

    def _hold(self, held: _Held) -> None:
        self._seqs.add(held.row.seq)
        if earlier := self._held.get(held.message.id):
            # A retry wrote it again. If no failover has lost the earlier row, that is read once more.
            self._seqs.discard(earlier.row.seq)
            earlier.row = held.row
            return
        self._held[held.message.id] = held
        line = self._lines.setdefault(held.line, deque())
        line.append(held)
        if len(line) == 1:
            self._unsent.append(held)
            self._to_send.set()

    async def read(self) -> None:
        """Take whatever the table holds for us that we do not have."""
        self._full = False
        while (room := min(PAGE, MOST_HELD - len(self._held))) > 0:
            served = self._served()
            try:
                rows = await self._outbox.read(served, self._seqs, room)
            except BaseException:
                self.can_read = False
                raise
            self.can_read, self._crowded = True, len(rows) > 1
            self.offer(rows)
            if len(rows) < room:
                if not self._woken.is_set():
                    self._read_for, early, self._early = served, self._early, {}
                    self.follow(list(early.values()))
                return
        self._full, self._early = True, {}

    async def _poll(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._woken.clear()
            await until_done(self.read, self._points)
            if self._crowded or self._woken.is_set():
                await asyncio.sleep(GATHER_S)
            timer = loop.call_later(self._tuning.poll_interval_s, self.wake)
            await self._woken.wait()
            timer.cancel()

    async def _keep_sending(self) -> None:
        while True:
            await self._to_send.wait()
            self._to_send.clear()
            unsent, self._unsent = self._unsent, []
            self._send(held for held in unsent if not held.sent_ms and held.message.id in self._held)
            if len(self._held) > 1:
                await asyncio.sleep(GATHER_S)

    async def _keep_resending(self) -> None:
        interval_s = self._tuning.resend_interval_s
        while True:
            await asyncio.sleep(interval_s / 4)
            now, heads = now_ms(), (line[0] for line in self._lines.values())
            due = [held for held in heads if now - held.sent_ms >= 1000 * interval_s * held.wait]
            for held in due:
                held.wait = min(2 * held.wait, LONGEST_WAIT) if held.sent_ms else 1
            self._send(due)
            if self._held:
                self._points.note(
                    "backlog", Subject(store=self._outbox.name), Mark.BACKLOG, value=len(self._held)
                )

    def _start_over(self) -> None:
        for line in self._lines.values():
            line[0].wait = 1
        self._send([line[0] for line in self._lines.values()])

    def _send(self, due: Iterable[_Held]) -> None:
        if not self._bus.connected.is_set():
            return  # our own hello brings us back here
        now = now_ms()
        by_topic: dict[str, list[tuple[_Held, bool]]] = {}
        for held in due:
            if held.message.not_before_ms <= now or held.message.not_before_ms == held.message.created_ms:
                by_topic.setdefault(held.message.topic, []).append((held, held.sent_ms > 0))
                held.sent_ms = now
        for topic, batch in by_topic.items():
            start = size = 0
            room = min(PUBLICATION_BYTES, self._bus.room(topic, self._outbox.name))
            for end, (held, _) in enumerate(batch):
                if size and size + len(held.row.body) > room:
                    self._tasks.create_task(self._publish(topic, batch[start:end]))
                    start, size = end, 0
                size += len(held.row.body) + 1
            self._tasks.create_task(self._publish(topic, batch[start:]))

    async def _publish(self, topic: str, batch: list[tuple[_Held, bool]]) -> None:
        messages = [held.message for held, _ in batch]
        for message, (_, again) in zip(messages, batch, strict=True):
            mark, lag_ms = Mark.RESENT if again else Mark.PUBLISHED, now_ms() - message.not_before_ms
            await self._points.reach(
                f"before-publish-{message.type}", Subject(message.key), mark, value=lag_ms
            )
        bodies = [held.row.body for held, _ in batch]
        await self._bus.publish(topic, self._outbox.name, bodies, [message.key for message in messages])
        for message in messages:
            await self._points.pass_by(f"after-publish-{message.type}", Subject(message.key))

    def _acknowledge(self, ids: list[str]) -> None:
        following = []
        for held in filter(None, (self._held.pop(id, None) for id in ids)):
            line = self._lines[held.line]
            line.remove(held)
            if not line:
                del self._lines[held.line]
            elif not line[0].sent_ms:
                following.append(line[0])
            self._delivered.append(held.row)
            self._to_clear.set()
        self._send(following)

    async def _clear(self) -> None:
        while True:
            await self._to_clear.wait()
            await asyncio.sleep(CLEAR_EVERY_S)
            self._to_clear.clear()
            rows, self._delivered = self._delivered, []
            await self._points.pass_by(f"before-{self._role}-clear")
            await until_done(partial(self._outbox.remove, rows), self._points)
            await self._points.pass_by(f"after-{self._role}-clear")
            self._seqs.difference_update(row.seq for row in rows)
            if self._full:
                self.wake()

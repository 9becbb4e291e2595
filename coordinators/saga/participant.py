"""The inbox rule, shared by every form of saga.

Each step has one inbox key for `do`, one for `undo` and one for `confirm`. The first write to a key
wins and is the answer for ever. A cancel, and the first half of an undo, try to take the `do` key.
That one rule makes three things harmless: a duplicate, an undo with nothing to undo, and a step that
arrives after its undo.

A step on an API store cannot be barred once its call may have been sent. Whatever then tries to bar it
carries it out instead.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from coordinators.marks import Mark
from coordinators.messaging import follow_ups
from coordinators.model import Action, Failed, Operation, Params, Refused, Step, Unknown, Verb, now_ms
from coordinators.points import Need, Point, Points, Subject, around
from coordinators.retry import Backoff, Expired, delaying, not_begun, outage_since
from coordinators.saga.machine import Command, answered_as, may_expire
from coordinators.stores import codec
from coordinators.stores.api.store import caller_points
from coordinators.stores.connection import Lost
from coordinators.stores.inbox import Called, Duplicate, Entry, Status, Store, Write
from coordinators.stores.message import Message


def points_in(process: str, timeout: str) -> tuple[Point, ...]:
    """`timeout` names the write that ends a slow step: "cancel", or "expiry" where nobody cancels."""
    return (
        *around("do-commit", process),
        *around("refusal-commit", process, Need.REFUSAL),
        *around("undo-commit", process, Need.UNDO),
        *around(f"{timeout}-commit", process, Need.TIMEOUT),
        *around("confirm-commit", process, Need.CONFIRM),
        *caller_points(process),
    )


@dataclass(frozen=True, slots=True)
class Order:
    """A command, with all that is needed to carry it out."""

    operation: Operation
    returned: Sequence[Params]
    command: Command
    trace: str
    expires_ms: int | None = None
    announce: Callable[[Entry], Sequence[Message]] = lambda entry: ()  # the messages that a result causes
    admits: bool = False
    cause: Message | None = None
    watched: bool = True  # an orchestrator cancels it when its time is up

    @property
    def step(self) -> Step:
        return self.operation.transaction.all_steps[self.command.step]

    @property
    def subject(self) -> Subject:
        return Subject(self.operation.id, self.step.store, self.command.step, answered_as(self.command).verb)


class Participant:
    answers_again = False  # where a failover may make the asker forget an answer that it has had

    def __init__(self, store: Store, points: Points) -> None:
        self._store = store
        self._points = points
        self._slow: WeakValueDictionary[Subject, asyncio.Event] = WeakValueDictionary()
        self._calling: WeakValueDictionary[Subject, asyncio.Lock] = WeakValueDictionary()
        self._trying: dict[Subject, Failed | None] = {}  # the steps under way, and how each last failed
        self._started_ms = now_ms()

    async def perform(self, order: Order) -> Entry:
        """Return the inbox's entry for the order, however many tries it takes. May raise Stale."""
        step, subject = order.step, order.subject
        if order.expires_ms is not None and now_ms() < order.expires_ms:
            self._trying.setdefault(subject, None)
        try:
            if step.delay_s and order.command.verb is Verb.DO and step in order.operation.transaction.steps:
                with delaying(self._points, subject.op_id, step):
                    await self._sit_out_delay(order)
            # A copy or a cancel waits for the call under way: a provider with no keys would apply both.
            async with self._calling.setdefault(subject, asyncio.Lock()) if step.api else nullcontext():
                entry = await self._persist(order, subject)
        finally:
            self._trying.pop(subject, None)
        if decided := self._slow.get(subject):
            decided.set()
        return entry

    async def _persist(self, order: Order, subject: Subject) -> Entry:
        backoff = Backoff(self._points, subject)
        while True:
            try:
                return await self._try(order)
            except Called:
                order = replace(order, command=answered_as(order.command), expires_ms=None)
            except Failed as failure:
                # Once its time is up, a lock that we wait for is only the inbox key.
                if isinstance(failure, Lost | Unknown) or now_ms() < (order.expires_ms or 0):
                    self._trying[subject] = failure
                await backoff.after(failure)

    def _why_late(self, order: Order) -> str:
        if order.subject in self._trying:
            return str(Expired(order.step, self._trying[order.subject]))
        if order.operation.created_ms < self._started_ms:
            return not_begun(order.step, f"the process that runs {order.step.name} was down")
        return not_begun(order.step, outage_since(self._points, order.operation.created_ms))

    async def _sit_out_delay(self, order: Order) -> None:
        """Slow work ends when its step is given up: the undo of an earlier one may be queued behind it."""
        delay_s = order.operation.delay_s(order.step)
        if order.expires_ms is not None:
            left_s = (order.expires_ms - now_ms()) / 1000
            if left_s <= 0 or (left_s <= delay_s and not order.watched):
                while (left_ms := order.expires_ms - now_ms()) > 0:
                    await asyncio.sleep(left_ms / 1000)
                return
        decided = self._slow.setdefault(order.subject, asyncio.Event())
        with suppress(TimeoutError):
            async with asyncio.timeout(delay_s):
                await decided.wait()

    async def _try(self, order: Order) -> Entry:
        step, verb = order.step, order.command.verb
        if verb is Verb.CANCEL:
            return await self._record(order, "cancel", Entry(Status.CANCELLED, reason=self._why_late(order)))
        if order.expires_ms is not None and now_ms() >= order.expires_ms:
            return await self._expire(order)
        action = step.action(verb)
        if verb is Verb.UNDO and not await self._has_run(order):
            action = None
        try:
            name = follow_ups.TYPE if step.index >= len(order.operation.transaction.steps) else verb
            return await self._record(order, name, Entry(Status.DONE), action)
        except Expired:
            return await self._expire(order)
        except Refused as refusal:
            status = (
                Status.REFUSED if may_expire(order.operation.transaction, order.command) else Status.PARKED
            )
            return await self._record(order, "refusal", Entry(status, reason=str(refusal)))

    async def _expire(self, order: Order) -> Entry:
        """The inbox decides: an earlier try, whose answer was lost, may have committed."""
        return await self._record(order, "expiry", Entry(Status.EXPIRED, reason=self._why_late(order)))

    async def _has_run(self, order: Order) -> bool:
        """Whether the step's `do` ran. If it has not, it now never will."""
        barred = Entry(Status.CANCELLED, trace=order.trace)
        try:
            await self._store.apply(Write("cancel", order.operation, order.step, Verb.DO, None, barred))
        except Duplicate as duplicate:
            return duplicate.entry.status is Status.DONE
        except Called:  # a failover has lost the provider's answer
            index = order.step.index  # its key must come with the values that it first had
            again = Order(order.operation, order.returned[:index], Command(index, Verb.DO), order.trace)
            return (await self._persist(again, again.subject)).status is Status.DONE
        return False

    async def _record(self, order: Order, name: str, entry: Entry, action: Action | None = None) -> Entry:
        entry = replace(entry, trace=order.trace)
        keep = order.cause and entry.status in (Status.EXPIRED, Status.PARKED)
        write = Write(
            name,
            order.operation.at(order.step, order.returned),
            order.step,
            answered_as(order.command).verb,
            action,
            entry,
            _messages(order, entry),
            order.admits,
            codec.dumps(order.cause._asdict()) if order.cause and keep else "",
            expires_ms=order.expires_ms if action else None,
            request=order.cause if order.admits else None,
        )
        try:
            returned = await self._store.apply(write)
        except Duplicate as duplicate:
            return await self._absorb(order, duplicate.entry)
        if entry.status is Status.EXPIRED:
            self._points.note("dead-lettered", order.subject, Mark.EXPIRED)
        return replace(entry, returned=returned) if returned else entry

    async def _absorb(self, order: Order, entry: Entry) -> Entry:
        self._points.note("duplicate", order.subject, Mark.DUPLICATE, entry.status)
        # A copy of the same request needs no new message: the outbox resends the first one.
        # A client's second request does, to be led to the same outcome.
        if (self.answers_again or entry.trace != order.trace) and (messages := order.announce(entry)):
            await self._store.send([message._replace(returned=entry.returned) for message in messages])
        return entry


def _messages(order: Order, entry: Entry) -> list[Message]:
    messages = list(order.announce(entry))
    transaction = order.operation.transaction
    if transaction.follow_ups and entry.status is Status.DONE:
        step, verb = transaction.path[-1]
        if order.command == (step.index, verb):  # once this commits, so has the operation
            messages += follow_ups.messages(order.operation, order.returned, order.trace, verb is Verb.DO)
    return messages

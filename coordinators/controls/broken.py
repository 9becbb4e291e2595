"""Protocols that are broken on purpose, each by swapping one part. The audit must catch them all."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from coordinators.messaging import follow_ups
from coordinators.messaging.bus import Bus
from coordinators.model import (
    Failed,
    Operation,
    Outcome,
    Params,
    Refused,
    Reply,
    Step,
    Tuning,
    Unknown,
    Verb,
    now_ms,
)
from coordinators.points import HALF_DONE, Need, Point, Points, Subject, around
from coordinators.retry import Backoff, Expired, deadline_ms, expiry_ms, sit_out_delay
from coordinators.stores.inbox import Duplicate, Entry, Status, Store, Write
from coordinators.stores.message import Dispatch, Message, new_id
from coordinators.twophase.log import Attempt, Decision

DUAL_WRITE_POINTS = (
    *around("do-commit"),
    Point(HALF_DONE, needs=Need.TWO_STORES),
    *around("undo-commit", needs=Need.UNDO),
    *around("confirm-commit", needs=Need.CONFIRM),
)


@dataclass(frozen=True)
class DualWrite:
    """Commits each store in turn and undoes in-process on a refusal. It remembers nothing.

    With one store it is a plain local transaction for each step, which is what a bystander runs.
    """

    stores: Mapping[str, Store]
    tuning: Tuning
    points: Points

    async def execute(self, operation: Operation) -> Reply:
        transaction, returned = operation.transaction, list[Params]()
        try:
            try:
                await self._forward(operation, returned)
            except (Refused, Expired) as no:
                if len(returned) > transaction.pivot:
                    raise
                for step in reversed(transaction.steps[: len(returned)]):
                    await self._write(operation, step, Verb.UNDO, returned)
                return Reply(Outcome.REJECTED if isinstance(no, Refused) else Outcome.ABORTED, str(no))
        except (Refused, Unknown) as stranded:
            return Reply(Outcome.UNKNOWN, str(stranded))
        return Reply(Outcome.COMMITTED)

    async def _forward(self, operation: Operation, returned: list[Params]) -> None:
        transaction = operation.transaction
        deadline = deadline_ms(transaction, self.tuning)
        for step, verb in transaction.path:
            if verb is not Verb.DO:
                await self._write(operation, step, verb, returned)
                continue
            if step.index and step.store != transaction.steps[step.index - 1].store:
                await self.points.pass_by(HALF_DONE, Subject(operation.id, step.store))
            expires = expiry_ms(step, deadline) if step.index <= transaction.pivot else None
            if expires:
                await sit_out_delay(step, expires)
            elif step.delay_s:
                await asyncio.sleep(step.delay_s)
            returned.append(await self._write(operation, step, verb, returned, expires))

    async def _write(
        self,
        operation: Operation,
        step: Step,
        verb: Verb,
        returned: Sequence[Params],
        expires: int | None = None,
    ) -> Params:
        messages: Sequence[Message] = ()
        if operation.transaction.follow_ups and (step, verb) == operation.transaction.path[-1]:
            messages = follow_ups.messages(operation, returned, new_id(), verb is Verb.DO)
        seen, action = operation.at(step, returned), step.action(verb)
        write = Write(verb, seen, step, verb, action, None, messages, expires_ms=expires)
        backoff = Backoff(self.points, write.subject)
        while True:
            try:
                return await self.stores[step.store].apply(write)
            except Unknown:
                raise  # with no inbox, trying again might apply it twice
            except Failed as failure:
                await backoff.after(failure)
                if expires and now_ms() >= expires:
                    raise Expired(step, failure) from None


class NoLog:
    """For `2pc-no-log`: every proposal stands, so recovery rolls back whatever it finds."""

    async def decide(self, attempt: Attempt, op_id: str | None, reply: Reply) -> Decision:
        return Decision(attempt.id, reply, final=op_id is not None)

    async def read(self, attempts: Collection[Attempt]) -> dict[Attempt, bool]:
        return {}


@dataclass(frozen=True)
class NoInbox:
    """For `saga-no-inbox`: a repeated message is applied again."""

    store: Store

    async def apply(self, write: Write) -> Params:
        if write.name == "cancel" and not write.messages:
            raise Duplicate(Entry(Status.DONE))  # an undo takes it on trust that its step ran
        return await self.store.apply(replace(write, entry=None))

    async def send(self, messages: Sequence[Message]) -> None:
        await self.store.send(messages)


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

    def committed(self, messages: Sequence[Message]) -> None:
        self.tasks.create_task(_publish(self.bus, self.points, messages))


class PublishFirst(PublishOnce):
    """For `saga-publish-first`: publishes before the commit, so a crash between leaves a ghost."""

    async def stage(self, messages: Sequence[Message]) -> list[tuple[str, Message]]:
        await _publish(self.bus, self.points, messages)
        return await self.outbox.stage(messages)

    def committed(self, messages: Sequence[Message]) -> None:
        self.outbox.committed(messages)

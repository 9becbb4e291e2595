"""`dual-write`: what most code does, with no protocol at all."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from coordinators.messaging import follow_ups
from coordinators.messaging.assembly import Messaging
from coordinators.model import (
    Coordinator,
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
from coordinators.retry import Backoff, Expired, deadline_ms, delaying, expiry_ms, sit_out_delay
from coordinators.runtime.resources import Resources
from coordinators.stores.api.client import call_points
from coordinators.stores.inbox import Store, Write
from coordinators.stores.message import Message, new_id

POINTS = (
    *around("do-commit"),
    Point(HALF_DONE, needs=Need.TWO_STORES),
    *around("undo-commit", needs=Need.UNDO),
    *around("confirm-commit", needs=Need.CONFIRM),
    *call_points("coordinator"),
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
                await sit_out_delay(self.points, operation, step, expires)
            elif step.delay_s:
                with delaying(self.points, operation.id, step):
                    await asyncio.sleep(operation.delay_s(step))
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


def dual_write(resources: Resources) -> Coordinator:
    return DualWrite(Messaging(resources).stores(), resources.tuning, resources.points)

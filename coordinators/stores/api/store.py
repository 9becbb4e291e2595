"""An API store behind the interface of a local one. Its inbox and outbox are in a database of our own.

A provider can neither join our transaction nor bar a late call, so a step becomes three:

1. The intent is committed, if the step could still be given up. It competes with a cancel or an expiry
   for one inbox key. If they win, no call is ever sent. If it wins, only the provider's answer decides.
2. The call is made, again and again with the same key, until it is answered.
3. The answer is committed as the step's inbox entry, with its messages.

After a crash between 1 and 3 the command comes again, or its cancel does. Either finds the intent with no
answer, and leads to the same call.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from coordinators.model import Params, Verb
from coordinators.points import Need, Point, Points, around
from coordinators.retry import Expired, until_done
from coordinators.stores.api.client import Api, call_points
from coordinators.stores.inbox import Called, Duplicate, Entry, Status, Write
from coordinators.stores.local import SqlStore
from coordinators.stores.message import Message, new_id

_INTENT = Entry(Status.DONE, reason="the call may have been sent")
_BARRED = Entry(Status.CANCELLED, reason="the call is never to be sent")


def caller_points(process: str) -> tuple[Point, ...]:
    return (*around("intent-commit", process, Need.INTENT), *call_points(process))


@dataclass(frozen=True)
class ApiStore:
    api: Api
    own: SqlStore | None  # None will do for writes that have no entry and no message
    points: Points

    async def apply(self, write: Write) -> Params:
        if write.entry is None:  # with nothing remembered, whether to ask again is up to the protocol
            returned = await self._call(write) if write.action else {}
            return await self._record(write, returned) if write.messages else returned
        if write.entry.status in (Status.CANCELLED, Status.EXPIRED):
            if (await self._claim(write, _BARRED)).status is Status.DONE:
                raise Called
            return await self._record(write, {})
        if write.action is None:  # the provider's refusal
            return await self._record(write, {})
        intent = _INTENT
        if write.verb is Verb.DO and write.step.index <= write.operation.transaction.pivot:
            intent = await self._claim(write, _INTENT)
        else:
            await self._own.check_unanswered(write)
        if intent.status is not Status.DONE:
            raise Expired(write.step)
        answer = await until_done(partial(self._call, write), self.points, write.subject)
        return await self._record(write, {**intent.returned, **answer})

    async def send(self, messages: Sequence[Message]) -> None:
        await self._own.send(messages)

    @property
    def _own(self) -> SqlStore:
        assert self.own
        return self.own

    async def _call(self, write: Write) -> Params:
        return await self.api.call(write.operation, write.step, write.verb)

    async def _claim(self, write: Write, claim: Entry) -> Entry:
        """Returns the claim that stands on the step's cancel key. Raises Duplicate if the step has ended."""
        # A request that no outbox holds dies with its gateway, so the intent keeps a copy in ours.
        kept = [write.request._replace(id=new_id())] if write.request and claim is _INTENT else []
        first = replace(write, name="intent", verb=Verb.CANCEL, action=None, entry=claim, letter="")
        try:
            return replace(claim, returned=await self._own.apply(replace(first, messages=kept)))
        except Duplicate as duplicate:
            standing = duplicate.entry
        await self._own.check_unanswered(write)
        return standing

    async def _record(self, write: Write, returned: Params) -> Params:
        """Nothing may turn an answer away: not its age, a later holder of the lock, or a timeout."""
        answer = replace(write, action=None, returned=returned, admits=False, fence=None, expires_ms=None)
        return await until_done(partial(self._own.apply, answer), self.points, write.subject)

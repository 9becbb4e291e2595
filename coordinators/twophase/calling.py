"""Two-phase commit between calls: authorise, commit, and then capture. No lock waits for these calls.

What is durable at each stage, and so what a crash there means:

1. The log has the intent to call one more of the first steps. The call may have been sent. Recovery aborts
   the operation, asks again, and undoes each call that took effect.
2. The other steps commit or abort in two phases, in as many attempts as they need.
3. The log has the outcome. Recovery confirms the calls after a commit, and otherwise undoes them.
4. The log says that they are settled, or parked by a refusal or a mixed outcome, and the client is told.

A last resource is called in stage 2, but it too is confirmed in stage 3. The after_commit steps wait for
the confirms, as they do under a saga.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from coordinators.messaging import follow_ups
from coordinators.model import Operation, Outcome, Params, Refused, Reply, Step, Tuning, Verb
from coordinators.points import Need, Point, Points, Subject, around
from coordinators.retry import LONGEST_PAUSE_S, Clock, Expired, until_done
from coordinators.stores.api.client import Api
from coordinators.stores.inbox import Stale, Store
from coordinators.stores.message import new_id
from coordinators.twophase.call_log import CallLog, Calls, Phase
from coordinators.twophase.coordinator import ABANDONED, TwoPhase
from coordinators.twophase.intents import Request
from coordinators.twophase.log import COMMITTED, Attempt, Decision
from coordinators.twophase.mixed import MIXED
from coordinators.twophase.recovery import Recovery
from coordinators.twophase.settling import confirm_calls, undo_calls
from coordinators.twophase.steps import first_calls, settles_calls

POINTS = (
    Point("after-first-calls", needs=Need.FIRST_CALL),
    *around("confirm-call", needs=Need.CALL_CONFIRM),
    *around("undo-call", needs=Need.CALL_UNDO),
    *around("send-follow-ups", needs=Need.CALL_FOLLOW_UP),
    *around("log-call", needs=Need.SETTLING),
    *around("log-settled", needs=Need.SETTLING),
    *around("log-parked", needs=Need.PARKED_CALL),
)
RECOVERY_POINTS = (
    *around("recovery-close", needs=Need.SETTLING, after="after-log-call"),
    *around("recovery-undo-call", needs=Need.FIRST_CALL, after="after-first-calls"),
    *around("recovery-confirm-call", needs=Need.CALL_CONFIRM, after="before-confirm-call"),
)


class _NotOurs(Exception):
    """Another request, or recovery, has the operation's record."""


@dataclass(frozen=True)
class Calling:
    """A transaction with no call to confirm or undo goes straight to `two_phase`."""

    two_phase: TwoPhase
    recovery: Recovery
    log: CallLog
    apis: Mapping[str, Api]
    outboxes: Mapping[str, Store]
    tuning: Tuning
    points: Points

    async def execute(self, operation: Operation) -> Reply:
        """On UNKNOWN, whatever is not parked is left to recovery."""
        if not settles_calls(operation.transaction):
            return await self.two_phase.execute(operation)
        try:
            with self.recovery.attempts.begin(operation) as attempt:
                return await self._lead(attempt, operation)
        except _NotOurs:
            return await self._follow(operation)
        except Stale as stale:
            return Reply(Outcome.UNKNOWN, str(stale))

    async def _lead(self, attempt: Attempt, operation: Operation) -> Reply:
        clock, called = Clock(operation, self.tuning, self.points), list[Params]()
        try:
            await self._call_first(attempt, operation, clock, called)
        except (Refused, Expired) as no:
            if isinstance(no, Refused):
                await self.points.pass_by("before-abandon", Subject(operation.id))
            reply = await self.two_phase.give_up(operation, no, clock)
        else:
            reply = await self.two_phase.commit(operation, clock, called)
        if reply.outcome is Outcome.UNKNOWN:
            return reply
        return await self._settle(Request(operation, called), len(called), reply)

    async def _call_first(
        self, attempt: Attempt, operation: Operation, clock: Clock, called: list[Params]
    ) -> None:
        """Adds each answer to `called`."""

        async def intend(count: int) -> None:
            async with self._writing("log-call", operation):
                if not await self.log.intend(attempt, Request(operation, called), count):
                    raise _NotOurs

        steps = first_calls(operation.transaction)
        if not steps:
            await intend(0)
        for step in steps:
            try:
                await clock.begin(step, Verb.DO)
            except Expired:
                if not called:  # only the record's owner may give up
                    await intend(0)
                raise
            await intend(step.index + 1)
            called.append(await self._call("", operation.at(step, called), step, Verb.DO))
            clock.end(step)
        if steps:
            await self.points.pass_by("after-first-calls", Subject(operation.id))

    async def _follow(self, operation: Operation) -> Reply:
        """Wait until the record is settled, and repeat the outcome. These writes only read."""
        while (calls := await self.log.advance(operation.id, Phase.CALLING)) and calls.phase < Phase.PARKED:
            await asyncio.sleep(LONGEST_PAUSE_S)
        try:
            decision = await self.two_phase.conclude(operation, ABANDONED)
        except Stale as stale:
            return Reply(Outcome.UNKNOWN, str(stale))
        return _answer(calls, await self.two_phase.complete(operation, decision))

    async def resume(self, _: Attempt, request: Request) -> None:
        """Recovery: end an operation that nobody is working on."""
        operation = request.operation
        restored = await until_done(partial(self.recovery.restore, operation), self.points)
        try:
            decision = await self.two_phase.conclude(operation, ABANDONED)
        except Stale:  # it never committed, or it was settled and pruned: the record will say which
            decision = restored or Decision("", ABANDONED, final=True)
        async with self._writing("recovery-close", operation):
            calls = await self.log.advance(operation.id, Phase.CLOSED)
        if calls and calls.phase is Phase.CLOSED:
            reply = await self.two_phase.complete(operation, decision, "recovery-commit")
            if await until_done(partial(self.log.is_mixed, operation.id), self.points):
                reply = MIXED
            await self._settle(calls.request, calls.called, reply, "recovery-")

    async def _settle(self, request: Request, called: int, reply: Reply, prefix: str = "") -> Reply:
        operation, call = request.operation, partial(self._call, prefix)
        phase, reason = Phase.SETTLED, ""
        try:
            if reply.outcome is Outcome.COMMITTED:
                confirmed = await confirm_calls(request, reply, call)
                if operation.transaction.follow_ups:
                    await self._send_follow_ups(confirmed)
            elif reply.outcome is Outcome.UNKNOWN:
                phase, reason = Phase.PARKED, reply.reason
            else:
                await undo_calls(request, called, call)
        except Refused as refusal:
            phase, reason = Phase.PARKED, str(refusal)
        async with self._writing(f"log-{phase}", operation):
            calls = await self.log.advance(operation.id, phase, reason)
        return _parked(reason) if reason else _answer(calls, reply)

    async def _call(self, prefix: str, operation: Operation, step: Step, verb: Verb) -> Params:
        subject = Subject(operation.id, step.store, step.index, verb)
        ask = partial(self.apis[step.store].call, operation, step, verb)
        if verb is Verb.DO:
            return await until_done(ask, self.points, subject)
        await self.points.pass_by(f"before-{prefix}{verb}-call", subject)
        answer = await until_done(ask, self.points, subject)
        await self.points.pass_by(f"after-{prefix}{verb}-call", subject)
        return answer

    async def _send_follow_ups(self, request: Request) -> None:
        """After a crash they may be sent twice, which their inboxes absorb."""
        operation, returned = request
        subject = Subject(operation.id, self.two_phase.outbox_store(operation.transaction))

        async def send() -> None:  # each try has new messages: no two rows of an outbox may share an id
            await self.outboxes[subject.store].send(follow_ups.messages(operation, returned, new_id()))

        await self.points.pass_by("before-send-follow-ups", subject)
        await until_done(send, self.points, subject)
        await self.points.pass_by("after-send-follow-ups", subject)

    @asynccontextmanager
    async def _writing(self, name: str, operation: Operation) -> AsyncIterator[None]:
        subject = Subject(operation.id)
        await self.points.pass_by(f"before-{name}", subject)
        began_s = time.monotonic()
        yield
        await self.points.reach(f"after-{name}", subject, self.log.mark, value=time.monotonic() - began_s)


def _parked(reason: str) -> Reply:
    return Reply(Outcome.UNKNOWN, f"parked: {reason}")


def _answer(calls: Calls | None, reply: Reply) -> Reply:
    """What the client is told. A commit's columns are not for it."""
    if calls and calls.phase is Phase.PARKED:
        return _parked(calls.reason)
    return COMMITTED if reply.outcome is Outcome.COMMITTED else reply

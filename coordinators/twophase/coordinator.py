"""Two-phase commit with presumed abort.

What is durable at each stage, and so what a crash there means:

1. Steps run in open branches. Nothing is durable; the servers roll back when the sessions end.
2. Each branch is prepared, with its last statement if it can be. It is durable and holds its locks.
   The log has no row, so recovery aborts.
3. The log has the commit. The transaction has happened; recovery finishes it.
4. Every branch is committed, and the client is told.

A step on an API store runs before 1 if it can: see calling.py. Otherwise it runs between 2 and 3, and its
answer is the decision: see last_resource.py.

No clean-up here rolls back a prepared branch unless the decision is known not to be commit.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial

from coordinators.messaging import follow_ups
from coordinators.model import (
    Failed,
    Invalid,
    Operation,
    Outcome,
    Params,
    Refused,
    Reply,
    Transaction,
    Tuning,
)
from coordinators.points import HALF_DONE, HALF_PREPARED, Need, Point, Points, Subject, around
from coordinators.retry import LONGEST_PAUSE_S, Backoff, Clock, Expired, until_done
from coordinators.stores.api.client import call_points
from coordinators.stores.branches import Branch, Branches
from coordinators.stores.inbox import Stale
from coordinators.stores.message import Dispatch, new_id
from coordinators.twophase.intents import Request
from coordinators.twophase.last_resource import LastResource, last_step
from coordinators.twophase.log import Attempt, Decision, Log, write_at
from coordinators.twophase.mixed import record_mixed
from coordinators.twophase.recovery import Attempts
from coordinators.twophase.steps import blame, last_places, run_steps, settles_calls

POINTS = (
    *around("step"),
    *around("prepare", needs=Need.PREPARE),
    Point(HALF_PREPARED, needs=Need.TWO_BRANCHES),
    *call_points("coordinator"),
    *around("log-commit", needs=Need.PREPARE),
    *around("commit", needs=Need.PREPARE),
    Point(HALF_DONE, needs=Need.TWO_STORES),
    Point("before-abandon", needs=Need.REFUSAL),
    *around("log-rejected", needs=Need.REFUSAL),
    *around("log-aborted", needs=Need.TIMEOUT),
    *around("rollback", needs=Need.LOST_VOTE),
    *around("log-abandoned", needs=Need.LOST_VOTE),
)
ABANDONED = Reply(Outcome.ABORTED, "abandoned by its coordinator")


class TwoPhase:
    def __init__(
        self,
        stores: Mapping[str, Branches],
        dispatches: Mapping[str, Dispatch],
        log: Log,
        last_resource: LastResource,
        attempts: Attempts,
        tuning: Tuning,
        points: Points,
    ) -> None:
        self._stores = stores
        self._dispatches = dispatches
        self._log = log
        self._last_resource = last_resource
        self._attempts = attempts
        self._tuning = tuning
        self._points = points
        # No more attempts than one store has connections, so two never wait for each other's.
        self.turns = asyncio.Semaphore(tuning.pool_size)

    async def execute(self, operation: Operation) -> Reply:
        try:
            return await self.commit(operation, Clock(operation, self._tuning, self._points))
        except Stale as stale:
            return Reply(Outcome.UNKNOWN, str(stale))

    async def commit(self, operation: Operation, clock: Clock, called: Sequence[Params] = ()) -> Reply:
        """Try until the operation has a final outcome. `called` has the columns of its first calls."""
        backoff = Backoff(self._points, Subject(operation.id))
        while True:
            try:
                async with self.turns:
                    with self._attempts.begin(operation) as attempt:
                        decision = await self._attempt(operation, attempt, clock, called)
                if not decision.final:
                    raise Failed("the coordinator's lease ended, and recovery aborted the attempt")
            except Failed as failure:
                clock.failed(failure)
                await backoff.after(failure)
                continue
            except (Refused, Expired) as no:
                return await self.give_up(operation, no, clock)
            if decision.attempt == attempt.id:
                return decision.reply
            return await self.complete(operation, await self._answered(operation, decision))

    async def give_up(self, operation: Operation, no: Refused | Expired, clock: Clock) -> Reply:
        """Returns the outcome that stands, which may be an earlier request's."""
        refused = isinstance(no, Refused)
        reply = Reply(Outcome.REJECTED, str(no)) if refused else Reply(Outcome.ABORTED, clock.reason())
        return await self.complete(operation, await self.conclude(operation, reply))

    async def conclude(self, operation: Operation, no: Reply) -> Decision:
        """Log that the operation is rejected or aborted, unless it has an outcome. Returns what stands."""
        with self._attempts.begin(operation) as attempt:
            decision = await self._propose(operation, attempt, no)
        return await self._answered(operation, decision)

    async def _answered(self, operation: Operation, decision: Decision) -> Decision:
        while decision.open:  # an earlier attempt's intent: its owner, or recovery, is asking
            await asyncio.sleep(LONGEST_PAUSE_S)
            with self._attempts.begin(operation) as attempt:  # the id is pinned, so this only reads
                decision = await self._log.decide(attempt, operation.id, ABANDONED)
        return decision

    async def _attempt(
        self, operation: Operation, attempt: Attempt, clock: Clock, called: Sequence[Params]
    ) -> Decision:
        transaction = operation.transaction
        async with AsyncExitStack() as sessions:
            branches: list[Branch] = []
            try:
                request = await self._prepare(operation, attempt, clock, called, sessions, branches)
                # A crash before this write aborts the transaction. A crash after it commits it, or, after
                # an intent, leaves it to the provider.
                if last_step(transaction):
                    decision = await self._last_resource.intend(attempt, request)
                else:
                    decision = await self._propose(operation, attempt, request.commit())
            except (Failed, Refused, Expired, Invalid, Stale) as error:
                blame(clock, branches)
                if isinstance(error, Refused):
                    await self._points.pass_by("before-abandon", Subject(operation.id))
                if mixed := await self._abandon(operation, attempt, branches):
                    return Decision(attempt.id, mixed, final=True)
                raise
            if decision.open and decision.attempt == attempt.id:
                decision = await self._last_resource.settle(attempt, request)
                if decision.reply.outcome is Outcome.REJECTED:
                    await self._points.pass_by("before-abandon", Subject(operation.id))
            if decision.commits(attempt.id):
                if len(branches) < 2 <= len(transaction.stores):  # a provider is the half that is done
                    half = branches[0].subject if branches else Subject(operation.id)
                    await self._points.pass_by(HALF_DONE, half)
                lost: list[Subject] = []
                await self._all(branches, partial(self._commit, lost), HALF_DONE)
                if lost:
                    reply = await record_mixed(self._log, self._points, lost, commit=True)
                    decision = decision._replace(reply=reply)
                if _encloses(transaction):
                    self._dispatches[self.outbox_store(transaction)].committed(())
            elif mixed := await self._abandon(operation, attempt, branches):
                decision = Decision(attempt.id, mixed, final=True)
            return decision

    async def _prepare(
        self,
        operation: Operation,
        attempt: Attempt,
        clock: Clock,
        called: Sequence[Params],
        sessions: AsyncExitStack,
        branches: list[Branch],
    ) -> Request:
        """Run the steps and prepare their branches, each of which is added to `branches` as it opens."""
        by_store: dict[str, Branch] = {}

        async def branch_in(store: str) -> Branch:
            if store not in by_store:
                opened = self._stores[store].branch(operation.id, attempt.id, attempt.born_ms)
                by_store[store] = await sessions.enter_async_context(opened)
                branches.append(by_store[store])
            return by_store[store]

        lasts = self._last_places(operation.transaction)
        returned = await run_steps(operation, clock, branch_in, lasts, Branch.prepare, called)
        if _encloses(operation.transaction):
            store = self.outbox_store(operation.transaction)
            messages = follow_ups.messages(operation, returned, new_id())
            await (await branch_in(store)).enclose(messages, self._dispatches[store])
        await self._all([each for each in branches if not each.prepared], Branch.prepare, HALF_PREPARED)
        return Request(operation, returned)

    def _last_places(self, transaction: Transaction) -> list[int]:
        """The actions that may go with their prepare, though another branch has locks still to take."""
        actions = ((step.store, step.action(verb)) for step, verb in transaction.path if not step.api)
        safe = all(action and self._stores[store].keeps_locks(action) for store, action in actions)
        return last_places(transaction) if safe else []

    def outbox_store(self, transaction: Transaction) -> str:
        """The one whose outbox gets the messages for after_commit steps."""
        own = (step.store for step, _ in reversed(transaction.path) if not step.api)
        return next(own, next(iter(self._stores)))

    async def _propose(self, operation: Operation, attempt: Attempt, reply: Reply) -> Decision:
        name = "commit" if reply.outcome is Outcome.COMMITTED else reply.outcome
        subject = Subject(operation.id, attempt=attempt.id)
        write = partial(self._log.decide, attempt, operation.id, reply)
        return await write_at(self._points, f"log-{name}", subject, self._log.mark, write)

    async def _commit(self, lost: list[Subject], branch: Branch) -> None:
        if not await until_done(partial(branch.finish, True), self._points, branch.subject):
            lost.append(branch.subject)

    async def _abandon(
        self, operation: Operation, attempt: Attempt, branches: Sequence[Branch]
    ) -> Reply | None:
        """Roll back. Returns what the client may be told, if somebody has committed a branch.

        If a branch may be left behind, the log is told, so that whoever can reach it rolls it back.
        """
        committed: list[Subject] = []

        async def roll_back(branch: Branch) -> None:
            if not await branch.finish(False):
                committed.append(branch.subject)

        left = any(each.may_be_prepared and not each.prepared for each in branches)  # a vote was lost
        try:
            # One try: a store that is down must not hold up the rest, and recovery sweeps for ever.
            await self._all([each for each in branches if each.may_be_prepared], roll_back)
        except Failed:
            left = True
        if left:
            subject = Subject(operation.id, attempt=attempt.id)
            await self._points.pass_by("before-log-abandoned", subject)
            began_s = time.monotonic()
            with suppress(Stale):
                await self._log.decide(attempt, None, ABANDONED)
            await self._points.reach(
                "after-log-abandoned", subject, self._log.mark, value=time.monotonic() - began_s
            )
        return await record_mixed(self._log, self._points, committed, commit=False) if committed else None

    async def complete(self, operation: Operation, decision: Decision, point: str = "commit") -> Reply:
        """If another's attempt has committed, that must be in effect before we repeat it."""
        if decision.reply.outcome is not Outcome.COMMITTED:
            return decision.reply
        transaction, lost = operation.transaction, []
        names = [name for name in transaction.stores if name in self._stores]
        for name in names or ([self.outbox_store(transaction)] if _encloses(transaction) else []):
            subject = Subject(operation.id, name, attempt=decision.attempt)
            finish = partial(self._stores[name].finish, subject, True, point)
            if not await until_done(finish, self._points, subject):
                lost.append(subject)
        return await record_mixed(self._log, self._points, lost, commit=True) if lost else decision.reply

    async def _all(
        self, branches: Sequence[Branch], phase: Callable[[Branch], Awaitable[object]], halfway: str = ""
    ) -> None:
        """Run a phase on every branch at once; one by one only to stop `halfway` for a fault."""
        aimed = [branch for branch in branches if self._points.trap(halfway, branch.subject.store)]
        if aimed and len(branches) > 1:
            first = next(branch for branch in branches if branch is not aimed[-1])
            await phase(first)
            await self._points.pass_by(halfway, aimed[-1].subject)
            branches = [branch for branch in branches if branch is not first]
        results = await asyncio.gather(*map(phase, branches), return_exceptions=True)
        errors = [result for result in results if isinstance(result, BaseException)]
        if errors:
            raise next((error for error in errors if not isinstance(error, Failed)), errors[0])


def _encloses(transaction: Transaction) -> bool:
    """Whether a branch carries messages for after_commit steps. None does if they wait for calls."""
    return bool(transaction.follow_ups) and not settles_calls(transaction)

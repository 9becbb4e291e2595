"""One-phase commit: a transaction in one store has nobody to agree with, so it is never in doubt.

That store's inbox takes the log's place. The transaction's first statement takes the operation's one key
there, and a refusal or an abort takes the same key. The first to commit is the outcome for ever, so a lost
answer and a resend are both settled by trying again.
"""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial

from coordinators.marks import Mark
from coordinators.messaging import follow_ups
from coordinators.model import (
    Coordinator,
    Failed,
    Isolation,
    Operation,
    Outcome,
    Refused,
    Reply,
    Transaction,
    Tuning,
    Verb,
)
from coordinators.points import Need, Points, Subject, around
from coordinators.retry import Backoff, Clock, Expired, until_done
from coordinators.stores.connection import Conflict, Connection, Unmet
from coordinators.stores.database import Database
from coordinators.stores.inbox import Duplicate, Entry, Stale, Status, Write
from coordinators.stores.local import inbox_insert, inbox_opening, recorded, watermark_check
from coordinators.stores.message import Dispatch, new_id
from coordinators.stores.steps import OpenSteps
from coordinators.twophase.recovery import Attempts
from coordinators.twophase.steps import blame, last_places, run_steps

POINTS = around("one-phase-commit", needs=Need.ONE_PHASE)
_BEFORE, _AFTER = (point.name for point in POINTS)
_OUTCOMES = {
    Status.DONE: Outcome.COMMITTED,
    Status.REFUSED: Outcome.REJECTED,
    Status.EXPIRED: Outcome.ABORTED,
}


def in_one_phase(transaction: Transaction) -> bool:
    return len(transaction.stores) == 1 and not transaction.steps[0].api


class _Whole(OpenSteps):
    """All of an operation's steps, behind its inbox entry."""

    between = (_BEFORE,)

    def __init__(self, database: Database, connection: Connection, subject: Subject, write: Write) -> None:
        super().__init__(database, connection, subject, ("ROLLBACK",))
        self._write = write
        self._closing: Sequence[str] = ("COMMIT",)

    def _opening(self, isolation: Isolation) -> Sequence[str]:
        connection, write = self._connection, self._write
        if write.admits and isolation is Isolation.READ_COMMITTED:  # it locks the watermark, so comes last
            self._closing = watermark_check(connection, write), "COMMIT"
            return "BEGIN", inbox_insert(connection, write)
        return inbox_opening(self._database, connection, write, isolation)

    async def commit(self) -> None:
        try:
            await self._close(_BEFORE, Mark.COMMIT_SENT, self._closing)
        except Refused as refusal:  # unless a step's, a deferred constraint's
            raise refusal if self.failed_in_step else Refused(f"{self.subject.store}: {refusal}") from None
        await self._points.reach(_AFTER, self.subject, Mark.COMMITTED)


@dataclass(frozen=True)
class OnePhase:
    """Any other transaction goes to `two_phase`."""

    two_phase: Coordinator
    turns: asyncio.Semaphore  # shared with it
    databases: Mapping[str, Database]
    dispatches: Mapping[str, Dispatch]
    attempts: Attempts
    tuning: Tuning
    points: Points

    async def execute(self, operation: Operation) -> Reply:
        if not in_one_phase(operation.transaction):
            return await self.two_phase.execute(operation)
        first, sends = operation.transaction.steps[0], bool(operation.transaction.follow_ups)
        # Pruning waits for messages that it has seen, so no transaction may add one once it has looked.
        write = Write("", operation, first, Verb.DO, None, Entry(Status.DONE), admits=sends)
        try:
            entry = await self._decide(write)
        except Duplicate as duplicate:
            entry = duplicate.entry
            self.points.note("duplicate", Subject(operation.id, first.store), Mark.DUPLICATE, entry.status)
        except (Stale, Unmet):
            return Reply(Outcome.UNKNOWN, str(Stale()))
        if sends and entry.status is Status.DONE:
            self.dispatches[first.store].committed(())
        return Reply(_OUTCOMES[entry.status], entry.reason)

    async def _decide(self, write: Write) -> Entry:
        subject = Subject(write.operation.id)
        clock, backoff = Clock(write.operation, self.tuning, self.points), Backoff(self.points, subject)
        while True:
            try:
                async with self.turns:
                    await self._attempt(write, clock)
                return Entry(Status.DONE)
            except Failed as failure:
                clock.failed(failure)
                await backoff.after(failure)
            except Refused as refusal:
                return await self._record(write, Entry(Status.REFUSED, reason=str(refusal)))
            except Expired:
                return await self._record(write, Entry(Status.EXPIRED, reason=clock.reason()))

    async def _attempt(self, write: Write, clock: Clock) -> None:
        operation, store = write.operation, write.step.store
        database = self.databases[store]
        with self.attempts.begin(operation) as attempt:
            subject = Subject(operation.id, store, attempt=attempt.id)
        async with AsyncExitStack() as session:
            opened: list[tuple[_Whole, Connection]] = []

            async def open_in(_: str) -> _Whole:
                if not opened:
                    connection = await session.enter_async_context(database.session(subject))
                    opened.append((_Whole(database, connection, subject, write), connection))
                return opened[0][0]

            lasts = last_places(operation.transaction)
            try:
                returned = await run_steps(operation, clock, open_in, lasts)
                whole = await open_in(store)
                if messages := follow_ups.messages(operation, returned, new_id()):
                    await whole.enclose(messages, self.dispatches[store])
                await whole.commit()
            except Conflict:
                raise Duplicate(await recorded(database, opened[0][1], write)) from None
            except Failed:
                blame(clock, [whole for whole, _ in opened])
                raise
            except Refused:
                await self.points.pass_by("before-abandon", Subject(operation.id))
                raise

    async def _record(self, write: Write, entry: Entry) -> Entry:
        """However long the store is away: a try whose answer was lost may have committed."""
        subject, name = Subject(write.operation.id), f"log-{_OUTCOMES[entry.status]}"
        await self.points.pass_by(f"before-{name}", subject)
        self.points.note("opened", write.subject, Mark.OPENED)
        await until_done(partial(self._insert, replace(write, entry=entry)), self.points, subject)
        await self.points.reach(f"after-{name}", write.subject, Mark.RECORDED, value=1)
        return entry

    async def _insert(self, write: Write) -> None:
        database = self.databases[write.step.store]
        async with database.session() as connection:
            connection.abandon = ("ROLLBACK",)
            work = "BEGIN", inbox_insert(connection, write), watermark_check(connection, write)
            try:
                await connection.write(*work, "COMMIT", op_ids=(write.operation.id,), work=len(work))
            except Conflict:
                raise Duplicate(await recorded(database, connection, write)) from None

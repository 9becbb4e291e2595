"""A SQL store's part in two-phase commit: PREPARE TRANSACTION or XA.

A server says "no such branch" alike of one that has committed, one that an operator rolled back, and one
that a failover lost. So each branch writes a marker, which exists only if that branch has committed.
It names the operation, so that a commit which the log has lost can be written there again.
"""

import time
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from typing import Any

from coordinators.marks import Mark
from coordinators.model import Action, Failed, Invalid, Isolation, Operation, Refused, SerializationFailure
from coordinators.points import HALF_PREPARED, Subject
from coordinators.stores.connection import Connection, Dialect, NoSuchBranch
from coordinators.stores.database import Database
from coordinators.stores.steps import OpenSteps
from coordinators.unable import Unable

MARKERS = "indoubt_branch"


def schema(dialect: Dialect) -> tuple[str, ...]:
    """Markers are pruned by age, and seldom looked up, so one key by age serves."""
    return (
        f"CREATE TABLE {MARKERS} (born_ms bigint, attempt {dialect.key}, op_id {dialect.key},"
        " PRIMARY KEY (born_ms, attempt))",
    )


class Branches:
    """The branches of one store. A branch's xid is its attempt's id and the store's number."""

    def __init__(self, name: str, number: int, database: Database, namespace: str) -> None:
        self.name = name
        self.database = database
        self._prefix = f"{namespace}:"
        self._suffix = f":{number}"

    def xid(self, attempt: str) -> str:
        return f"{self._prefix}{attempt}{self._suffix}"

    def keeps_locks(self, action: Action) -> bool:
        """Whether the action's locks are sure to last once its branch is prepared."""
        return self.database.dialect.keeps_read_locks or not any(
            each.locks_by_reading for each in action.statements
        )

    @asynccontextmanager
    async def branch(self, op_id: str, attempt: str, born_ms: int = 0) -> AsyncIterator["Branch"]:
        """Leaving rolls back a branch that is not prepared, and never one that is or may be."""
        subject = Subject(op_id, self.name, attempt=attempt)
        async with self.database.session(subject) as connection:
            yield Branch(self, connection, subject, born_ms)

    async def prepared(self) -> list[str]:
        """The attempts that are prepared here. The servers list other people's too."""
        async with self.database.session(chore=True) as connection:
            return await self._listed(connection)

    async def unfinished(self) -> list[str]:
        """`prepared`, where no failover can bring back a branch that is missing from it."""
        async with self.database.session(chore=True) as connection:
            attempts = await self._listed(connection)
            await self.database.standby.catch_up(connection)
        return attempts

    async def _listed(self, connection: Connection) -> list[str]:
        rows: Any = (await connection.call(connection.dialect.prepared))[-1].rows
        ours = (xid for *_, xid in rows if xid.startswith(self._prefix) and xid.endswith(self._suffix))
        return [xid.removeprefix(self._prefix).removesuffix(self._suffix) for xid in ours]

    async def scan(self) -> list[str]:
        """`prepared`, recorded: it bounds the time of a branch whose own events died with a process."""
        points, began_ns = self.database.points, time.monotonic_ns()
        attempts = await self.prepared()
        for attempt in attempts:
            points.note("listed", Subject(store=self.name, attempt=attempt), Mark.LISTED, t_ns=began_ns)
        points.note(
            "scanned", Subject(store=self.name), Mark.SCANNED, value=(time.monotonic_ns() - began_ns) / 1e9
        )
        return attempts

    async def finish(
        self, subject: Subject, commit: bool, point: str, connection: Connection | None = None
    ) -> bool:
        """Commit or roll back a prepared branch. False if it is gone, and ended the other way."""
        if connection is None or connection.closed:
            async with self.database.session(chore=True) as fresh:
                gone = await self._finish(fresh, subject, commit, point)
        else:
            gone = await self._finish(connection, subject, commit, point)
        as_decided = not gone or await self._ended_as_decided(subject.attempt, commit)
        done = Mark.GONE if gone else Mark.COMMITTED if commit else Mark.ROLLED_BACK
        await self.database.points.reach(f"after-{point}", subject, done)
        return as_decided

    async def _ended_as_decided(self, attempt: str, commit: bool) -> bool:
        """On one connection, so that every answer comes from the same side of a failover."""
        async with self.database.session(chore=True) as connection:
            # MySQL also says "no such branch" of one that another session still holds.
            if attempt in await self._listed(connection):
                raise Failed(f"another session holds the branch in {self.name}")
            committed = bool(await _markers(connection, [attempt]))
            if commit:
                await self.database.standby.catch_up(connection)
        return committed == commit

    async def committed(self, attempts: Collection[str]) -> dict[str, str]:
        """Those of the attempts whose branch here has committed, each with its operation."""
        async with self.database.session(chore=True) as connection:
            return await _markers(connection, attempts)

    async def committed_attempt(self, operation: Operation) -> str | None:
        """The operation's attempt whose branch here has committed."""
        async with self.database.session(chore=True) as connection:
            (found,) = await connection.call(
                f"SELECT attempt FROM {MARKERS}"
                f" WHERE born_ms = {operation.created_ms} AND op_id = {connection.literal(operation.id)}"
            )
        return str(found.rows[0][0]) if found.rows else None

    async def _finish(self, connection: Connection, subject: Subject, commit: bool, point: str) -> bool:
        dialect = connection.dialect
        statement = (dialect.commit if commit else dialect.rollback).format(
            connection.literal(self.xid(subject.attempt))
        )
        await self.database.points.reach(
            f"before-{point}", subject, Mark.COMMIT_SENT if commit else Mark.ROLLBACK_SENT
        )
        try:
            await connection.write(statement, op_ids=(subject.op_id,))
        except NoSuchBranch:
            return True
        return False


async def _markers(connection: Connection, attempts: Collection[str]) -> dict[str, str]:
    among = connection.values(*attempts)
    (found,) = await connection.call(f"SELECT attempt, op_id FROM {MARKERS} WHERE attempt IN {among}")
    return {str(attempt): str(op_id) for attempt, op_id in found.rows}


class Branch(OpenSteps):
    """One attempt's work in one store. It keeps its connection through both phases."""

    between = ("before-prepare", HALF_PREPARED)

    def __init__(self, store: Branches, connection: Connection, subject: Subject, born_ms: int) -> None:
        self.may_be_prepared = self.prepared = False
        self._store = store
        self._xid = connection.literal(store.xid(subject.attempt))
        self._marker = connection.values(born_ms, subject.attempt, subject.op_id)
        super().__init__(store.database, connection, subject, self._sql(connection.dialect.abandon))

    def _opening(self, isolation: Isolation) -> Sequence[str]:
        dialect = self._connection.dialect
        begin = dialect.opening(self._sql(dialect.begin), isolation)
        return *begin, f"INSERT INTO {MARKERS} VALUES {self._marker}"

    async def prepare(self) -> None:
        self.may_be_prepared = True
        try:
            await self._close(
                "before-prepare", Mark.PREPARE_SENT, self._sql(self._connection.dialect.prepare)
            )
        except (Refused, Invalid, Failed) as error:
            if self.failed_in_step:
                self.may_be_prepared = False
                raise
            raise self._no_vote(error) from None
        self.prepared = True
        await self._points.reach("after-prepare", self.subject, Mark.PREPARED)

    async def finish(self, commit: bool) -> bool:
        point = "commit" if commit else "rollback"
        return await self._store.finish(self.subject, commit, point, self._connection)

    def _no_vote(self, error: Refused | Invalid | Failed) -> Exception:
        store = self.subject.store
        if isinstance(error, Refused):  # a deferred constraint
            self.may_be_prepared = False
            return Refused(f"{store}: {error}")
        if isinstance(error, Invalid):
            steps = ", ".join(dict.fromkeys(f'"{step.name}"' for step in self.steps))
            return Unable(f'store "{store}" cannot prepare after step {steps}: {error}')
        if isinstance(error, SerializationFailure):  # a plain no
            self.may_be_prepared = False
        else:
            self._connection.close()  # ending the session stops a PREPARE that has not started
        return type(error)(f"{store} did not prepare: {error}")

    def _sql(self, templates: Sequence[str]) -> list[str]:
        return [template.format(self._xid) for template in templates]

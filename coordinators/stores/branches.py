"""A SQL store's part in two-phase commit: PREPARE TRANSACTION or XA."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from coordinators.marks import Mark
from coordinators.model import Action, Failed, Invalid, Params, Refused, Step
from coordinators.points import Subject
from coordinators.retry import within
from coordinators.stores import outbox
from coordinators.stores.action import naming, run_action
from coordinators.stores.connection import Connection, NoSuchBranch
from coordinators.stores.database import Database
from coordinators.stores.message import Dispatch, Message
from coordinators.unable import Unable


class Branches:
    """The branches of one store. A branch's xid is its attempt's id and the store's number."""

    def __init__(self, name: str, number: int, database: Database, namespace: str) -> None:
        self.name = name
        self.database = database
        self._prefix = f"{namespace}:"
        self._suffix = f":{number}"

    def xid(self, attempt: str) -> str:
        return f"{self._prefix}{attempt}{self._suffix}"

    @asynccontextmanager
    async def branch(self, op_id: str, attempt: str) -> AsyncIterator["Branch"]:
        """Leaving rolls back a branch that is not prepared, and never one that is or may be."""
        subject = Subject(op_id, self.name, attempt=attempt)
        async with self.database.session(subject) as connection:
            yield Branch(self, connection, subject)

    async def prepared(self) -> list[str]:
        """The attempts that are prepared here. The servers list other people's too."""
        rows = await self.database.rows(self.database.dialect.prepared)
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
    ) -> None:
        """Commit or roll back a prepared branch. One that is already finished counts as done."""
        if connection is None or connection.closed:
            async with self.database.session(chore=True) as fresh:
                gone = await self._finish(fresh, subject, commit, point)
        else:
            gone = await self._finish(connection, subject, commit, point)
        # MySQL also says "no such branch" of one that another session still holds.
        if gone and subject.attempt in await self.prepared():
            raise Failed(f"another session holds the branch in {self.name}")
        done = Mark.GONE if gone else Mark.COMMITTED if commit else Mark.ROLLED_BACK
        await self.database.points.reach(f"after-{point}", subject, done)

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


class Branch:
    """One attempt's work in one store. It keeps its connection through both phases."""

    def __init__(self, store: Branches, connection: Connection, subject: Subject) -> None:
        self.subject = subject
        self.may_be_prepared = False
        self._store = store
        self._connection = connection
        self._points = store.database.points
        self._xid = connection.literal(store.xid(subject.attempt))
        self._opening = self._sql(connection.dialect.begin)
        self._last: Sequence[str] = ()
        self._steps: list[str] = []

    async def run(
        self, step: Step, verb: str, action: Action, params: Params, expires_ms: int | None = None
    ) -> Params:
        subject = self.subject._replace(step=step.index, verb=verb)
        self._steps.append(step.name)
        opening, self._opening = self._opening, []
        self._connection.abandon = self._sql(self._connection.dialect.abandon)
        await self._points.reach("before-step", subject, Mark.STARTED)
        with naming(step, subject, self._points):
            async with within(step, expires_ms):
                _, returned = await run_action(self._connection, opening, action, params, subject)
        await self._points.pass_by("after-step", subject)
        return returned

    async def enclose(self, messages: Sequence[Message], dispatch: Dispatch) -> None:
        """Add messages to this branch's outbox: they exist only if the transaction commits."""
        self._last = outbox.insert(self._connection, await dispatch.stage(messages))

    async def prepare(self) -> None:
        connection = self._connection
        await self._points.reach("before-prepare", self.subject, Mark.PREPARE_SENT)
        self.may_be_prepared = True
        try:
            closing = (*self._last, *self._sql(connection.dialect.prepare))
            # A branch that only carries messages has not begun yet.
            await connection.write(*self._opening, *closing, op_ids=(self.subject.op_id,))
        except Refused as refusal:  # a deferred constraint
            self.may_be_prepared = False
            raise Refused(f"{self.subject.store}: {refusal}") from None
        except Invalid as mistake:
            steps = ", ".join(f'"{name}"' for name in dict.fromkeys(self._steps))
            raise Unable(
                f'store "{self.subject.store}" cannot prepare after step {steps}: {mistake}'
            ) from None
        except Failed as failure:
            connection.close()  # ending the session stops a PREPARE that has not started
            raise type(failure)(f"{self.subject.store} did not prepare: {failure}") from None
        await self._points.reach("after-prepare", self.subject, Mark.PREPARED)

    async def finish(self, commit: bool) -> None:
        await self._store.finish(self.subject, commit, "commit" if commit else "rollback", self._connection)

    def _sql(self, templates: Sequence[str]) -> list[str]:
        return [template.format(self._xid) for template in templates]

"""One SQL connection: a batch of statements for each round trip, under a deadline.

Values are bound on the client, as literals, so that a whole batch travels as one query. A server
stops a batch at its first error. A connection that times out is closed, never reused or reopened.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, NamedTuple, Self

from coordinators.marks import Mark
from coordinators.model import (
    Address,
    Failed,
    Invalid,
    Isolation,
    Params,
    ReadOnly,
    SerializationFailure,
    Statement,
    StoreError,
    Tuning,
    Unknown,
    Value,
)
from coordinators.points import Points, Subject

SEPARATOR = "\n;"  # a statement may end in a comment
ENDS_TRANSACTION = "it begins, commits or rolls back a transaction, which is the protocol's job"


class Result(NamedTuple):
    matched: int
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Value]] = ()
    serial: int = 0  # what an INSERT gave its first row, where there is no RETURNING


class Lost(Failed):
    """The connection ended or fell silent."""


class NoSuchBranch(Failed):
    """Committed, rolled back, never prepared or not prepared yet: the servers do not say which."""


class Conflict(Exception):
    """The inbox already has this key."""


class Unmet(Exception):
    """The condition of a `Dialect.require` statement is false, so the batch stopped there."""


class Dialect(NamedTuple):
    """Our own statements. `{}` is a quoted transaction id, unless a comment says otherwise."""

    begin: tuple[str, ...]
    prepare: tuple[str, ...]
    abandon: tuple[str, ...]  # sent one by one; only the last must succeed
    commit: str
    rollback: str
    prepared: str  # the id is the last column
    require: str  # begins a SELECT that fails unless the condition `{}` holds
    clock: str  # selects the server's time in seconds
    keeps_read_locks: bool  # whether a prepared branch is sure to keep its locks on rows that it only read
    on_duplicate: str  # follows an INSERT whose key is the column `{}`, and precedes assignments
    # `{}` is a session's number. They are sent one by one, for as long as each gives a row: after a
    # restart, or behind a pooler, the number may be another's, so only our database is touched.
    end_session: tuple[str, ...]
    key: str  # column types
    text: str
    serial: str
    returning: bool  # whether an INSERT can have a RETURNING clause
    isolates_next: bool  # whether a level is set before its transaction begins, and not inside it
    schema: tuple[str, ...] = ()  # what `Connection.checked` needs in a database
    before_snapshot: tuple[str, ...] = ()  # keep the table `{}` from changing, and take no snapshot
    # A step may SET LOCAL its role or path. These give our own back, for our tables and for PREPARE.
    regain: tuple[str, ...] = ()
    run_deferred: tuple[str, ...] = ()  # the triggers that wait for the commit
    become_owner: tuple[str, ...] = ()  # of a prepared branch, for the rest of the session

    def opening(self, begin: Sequence[str], isolation: Isolation) -> list[str]:
        """`begin`, at this level. Every session's own is read committed."""
        if isolation is Isolation.READ_COMMITTED:
            return list(begin)
        level = f"SET TRANSACTION ISOLATION LEVEL {isolation.upper()}"
        return [level, *begin] if self.isolates_next else [*begin, level]

    @property
    def after_steps(self) -> tuple[str, ...]:
        """What parts a transaction's last step from statements of ours. Its triggers run in its own role."""
        return *self.run_deferred, *self.regain


class Connection(ABC):
    dialect: ClassVar[Dialect]
    session_id: int  # the server's number for it
    reusable_s: float = float("inf")  # how long it may sit idle before the server would end it

    def __init__(self, site: str, port: int, tuning: Tuning, points: Points) -> None:
        self._site = site
        self._port = port
        self._timeout_s = tuning.call_timeout_s
        self._points = points
        self._used_s = time.monotonic()
        self._due_s: float | None = None  # when the call under way runs out of time
        self._watched = False
        self.round_trips = 0  # since it was taken from its pool, or since `note`
        self.stopped_at: int | None = (
            None  # the place in the last batch of a statement that the server failed
        )
        self.fell_silent = False
        self.found_read_only = False
        self.cut_short = False  # we closed it while the server ran a statement
        self.abandon: Sequence[str] = ()  # set while a transaction is open: how to end it

    @classmethod
    @abstractmethod
    async def open(cls, address: Address, site: str, tuning: Tuning, idle_s: int, points: Points) -> Self:
        """The server ends a transaction that is idle for `idle_s`, so a cut-off client keeps no locks."""

    @property
    @abstractmethod
    def closed(self) -> bool: ...

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def close(self) -> None:
        """A call under way then raises Lost."""

    @abstractmethod
    def literal(self, value: Value) -> str:
        """It needs no server: the connection may have ended at any moment."""

    @abstractmethod
    def checked(self, statement: str, rows: int) -> tuple[str, ...]:
        """Statements that run this one, which returns no columns, and end as `Dialect.clock` does.

        Unless it matches `rows` rows, they stop their batch as Refused. Empty if the server cannot tell.
        """

    @abstractmethod
    async def _exchange(self, statements: Sequence[str]) -> list[Result]:
        """Send the batch and read every result. Where one is the server's error, set `stopped_at`."""

    @property
    def reusable(self) -> bool:
        return not self.closed and time.monotonic() - self._used_s < self.reusable_s

    def bind(self, statement: Statement, params: Params) -> str:
        pieces = [statement.texts[0]]
        for name, text in zip(statement.names, statement.texts[1:], strict=True):
            if name not in params:
                raise Invalid(f"no parameter or returned column is named :{name}")
            pieces += self.literal(params[name]), text
        return "".join(pieces)

    def values(self, *values: Value) -> str:
        return f"({', '.join(map(self.literal, values))})"

    def note(self, subject: Subject, mark: Mark) -> None:
        """Record an answer, with the round trips that led to it."""
        self._points.note(mark, subject, mark, "", self.round_trips)
        self.round_trips = 0

    async def call(self, *statements: str, patience_s: float = 0) -> list[Result]:
        if self.closed:
            raise Lost(f"lost the connection to {self._site}")
        self.stopped_at = None
        self._points.counts["round_trips"] += 1
        self.round_trips += 1
        self._due_s = time.monotonic() + self._timeout_s + patience_s
        if not self._watched:
            self._watch()
        try:
            return await self._exchange(statements)
        except BaseException as error:
            self.cut_short = self.fell_silent or isinstance(error, asyncio.CancelledError)
            if self.fell_silent and isinstance(error, Exception):
                self.stopped_at = None
                raise Lost(f"no answer from {self._site}") from None
            # Only after an error from the server itself is there nothing left to read.
            if isinstance(error, Lost) or not isinstance(error, StoreError | Invalid | Conflict | Unmet):
                self.stopped_at = None
                self.close()
            if isinstance(error, ReadOnly):
                self.found_read_only = True
                self.close()
            raise
        finally:
            self._due_s = None
            self._used_s = time.monotonic()

    def _watch(self) -> None:
        """Close the connection if its call is overdue. One timer serves many calls, since timers are dear."""
        self._watched = False
        if self._due_s is None:
            return
        if (left_s := self._due_s - time.monotonic()) <= 0:
            self.fell_silent = True
            self.close()
        else:
            self._watched = True
            # No later than the next call could be due, which may have less patience than this one.
            asyncio.get_running_loop().call_later(min(left_s, self._timeout_s), self._watch)

    def stopped_within(self, count: int) -> bool:
        """Whether the server failed one of the last batch's first `count` statements, and so ran no more."""
        return self.stopped_at is not None and self.stopped_at < count

    async def write(self, *statements: str, op_ids: Collection[str] = (), work: int = 0) -> list[Result]:
        """A call that makes something durable. If it fails, it may still have happened.

        The first `work` statements make nothing durable, so the failure of one of them is no mystery.
        """
        self.stopped_at = None
        if self.closed:
            raise Lost(f"lost the connection to {self._site}")
        if self._points.losses:
            await self._points.sending(self._site, op_ids, self._port)
        self._points.counts["commits"] += 1
        try:
            results = await self.call(*statements)
        except (NoSuchBranch, ReadOnly, SerializationFailure):  # the server says that nothing happened
            raise
        except Failed as failure:
            if self.stopped_within(work):
                raise
            self.cut_short &= work > 0  # a bare COMMIT or PREPARE is left to finish
            raise Unknown(str(failure)) from failure
        finally:
            self._points.counts["commits"] -= self.stopped_within(work)
        self.abandon = ()
        return results

    async def end_transaction(self) -> None:
        """Roll back whatever is open and not prepared. On any surprise, closing does the same."""
        statements, self.abandon = self.abandon, ()
        clean = True
        for statement in statements:
            try:
                await self.call(statement)
                clean = True
            except (Failed, Invalid):
                clean = False
        if not clean:
            self.close()

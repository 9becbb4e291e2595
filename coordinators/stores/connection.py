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
from coordinators.model import Address, Failed, Invalid, Params, Statement, StoreError, Tuning, Unknown, Value
from coordinators.points import Points, Subject

SEPARATOR = "\n;"  # a statement may end in a comment
ENDS_TRANSACTION = "it begins, commits or rolls back a transaction, which is the protocol's job"


class Result(NamedTuple):
    matched: int
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Value]] = ()


class Lost(Failed):
    """The connection ended or fell silent."""


class NoSuchBranch(Failed):
    """Committed, rolled back, never prepared or not prepared yet: the servers do not say which."""


class Conflict(Exception):
    """The inbox already has this key."""


class Dialect(NamedTuple):
    """Our own statements. `{}` is a quoted transaction id, unless a comment says otherwise."""

    begin: tuple[str, ...]
    prepare: tuple[str, ...]
    abandon: tuple[str, ...]  # sent one by one; only the last must succeed
    commit: str
    rollback: str
    prepared: str  # the id is the last column
    probe: str  # begins a SELECT whose answer is only how many rows matched, which is cheaper to read
    on_duplicate: str  # follows an INSERT whose key is the column `{}`, and precedes assignments
    # `{}` is a session's number. They are sent one by one, for as long as each gives a row: after a
    # restart, or behind a pooler, the number may be another's, so only our database is touched.
    end_session: tuple[str, ...]
    key: str  # column types
    text: str
    serial: str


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
        self.fell_silent = False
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
    async def _exchange(self, statements: Sequence[str]) -> list[Result]:
        """Send the batch and read every result."""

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
                raise Lost(f"no answer from {self._site}") from None
            # Only after an error from the server itself is there nothing left to read.
            if isinstance(error, Lost) or not isinstance(error, StoreError | Invalid | Conflict):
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

    async def write(self, *statements: str, op_ids: Collection[str] = ()) -> list[Result]:
        """A call that makes something durable. If it fails, it may still have happened."""
        if self.closed:
            raise Lost(f"lost the connection to {self._site}")
        if self._points.losses:
            await self._points.sending(self._site, op_ids, self._port)
        self._points.counts["commits"] += 1
        try:
            results = await self.call(*statements)
        except NoSuchBranch:
            raise
        except Failed as failure:
            raise Unknown(str(failure)) from failure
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

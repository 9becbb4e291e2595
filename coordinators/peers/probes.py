"""Counts and marks what a peer sends, and holds it at an armed point. No probe changes a call.

SQLAlchemy's events come only before a commit, and slow every statement, so these wrap the dialect.
"""

import os
import re
import socket
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa
from psycopg.pq import TransactionStatus

from coordinators.marks import Mark
from coordinators.points import Points, Subject
from coordinators.stores.mysql.internals import descriptor

Call = Callable[..., Any]

WROTE = "wrote"  # among a connection's notes
BEGAN = "began"  # and when its transaction's first statement was sent
_WRITES = re.compile(r"\b(INSERT INTO|UPDATE \S+ SET|DELETE FROM)\b")


@dataclass
class Serving:
    op_id: str
    round_trips: int = 0


serving = ContextVar[Serving | None]("serving", default=None)


@dataclass(frozen=True)
class Probe:
    """`Points`, for code that cannot await."""

    points: Points
    wait: Callable[[Coroutine[Any, Any, None]], object]

    @contextmanager
    def serve(self, op_id: str) -> Iterator[None]:
        """Count the round trips that this thread or task makes for one operation."""
        token = serving.set(operation := Serving(op_id))
        try:
            yield
        finally:
            serving.reset(token)
            self.note(Subject(op_id), Mark.COUNTED, operation.round_trips)

    def note(self, subject: Subject, mark: Mark, value: float = 0) -> None:
        self.points.note(mark, subject, mark, "", value)

    def reach(self, point: str, subject: Subject, mark: Mark = Mark.NONE, value: float = 0) -> None:
        self.points.note(point, subject, mark, "", value)
        self.pass_by(point, subject)

    def pass_by(self, point: str, subject: Subject) -> None:
        self.points.check(point)
        if self.points.trap(point, subject.store):
            self.wait(self.points.pass_by(point, subject))

    def sending(self, site: str, op_id: str, driver: Any) -> None:
        if self.points.losses:
            self.wait(self.points.sending(site, (op_id,), _port(driver)))


def wrap(engine: sa.Engine, method: str, around: Call) -> None:
    """`around` is given the dialect's own method, and then its arguments."""
    setattr(engine.dialect, method, partial(around, getattr(engine.dialect, method)))


def notes(pooled: Any) -> dict[str, Any]:
    """What we remember of a pooled connection."""
    try:
        kept: dict[str, Any] = pooled.info
    except NotImplementedError:  # the dialect's first look at a server
        return {}
    return kept


def count(engine: sa.Engine, points: Points) -> None:
    """Round trips, and commits that wrote something. Two-phase writes are counted by their caller."""
    counts, postgres = points.counts, engine.dialect.name == "postgresql"
    counts.update(round_trips=0, commits=0)

    def travelled(round_trips: int) -> None:
        counts["round_trips"] += round_trips
        if operation := serving.get():
            operation.round_trips += round_trips

    def execute(send: Call, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        pooled = context.root_connection.connection
        alone = postgres and pooled.driver_connection.autocommit
        travelled(1 + (postgres and not alone and _idle(pooled)))  # psycopg sends BEGIN by itself
        if alone:
            began_s, wrote = time.monotonic(), bool(_WRITES.search(statement))
            counts["commits"] += wrote
            send(cursor, statement, parameters, context)
            note_bookkeeping(points, began_s, wrote)
            return
        if BEGAN not in (kept := notes(pooled)):
            kept[BEGAN] = time.monotonic()
        if WROTE not in kept and _WRITES.search(statement):
            kept[WROTE] = True
        send(cursor, statement, parameters, context)

    def end(commit: bool, send: Call, pooled: Any) -> None:
        travelled(not (postgres and _idle(pooled)))
        notes(pooled).pop(BEGAN, None)
        counts["commits"] += notes(pooled).pop(WROTE, False) and commit
        send(pooled)

    def two_phase(send: Call, *arguments: Any, **options: Any) -> None:
        travelled(1)
        send(*arguments, **options)

    wrap(engine, "do_execute", execute)
    wrap(engine, "do_commit", partial(end, True))
    wrap(engine, "do_rollback", partial(end, False))
    if postgres:  # MySQL's are statements like any other
        for phase in ("begin", "prepare", "commit", "rollback"):
            wrap(engine, f"do_{phase}_twophase", two_phase)


def note_bookkeeping(points: Points, began_s: float | None, wrote: bool) -> None:
    """A transaction of the library's own has ended. Its records are its log, wherever it keeps them."""
    if began_s and (operation := serving.get()):
        mark = Mark.LOGGED if wrote else Mark.LOG_READ
        points.note(mark, Subject(operation.op_id), mark, "", time.monotonic() - began_s)


def open_for_s(pooled: Any) -> float:
    """How long ago the first statement of its local transaction was sent."""
    now_s = time.monotonic()
    return float(now_s - notes(pooled).get(BEGAN, now_s))


def _idle(pooled: Any) -> bool:
    return bool(pooled.driver_connection.pgconn.transaction_status == TransactionStatus.IDLE)


def socket_of(driver: Any) -> socket.socket:
    """A copy of a connection's socket, for the caller to close."""
    number = driver.pgconn.socket if hasattr(driver, "pgconn") else descriptor(driver)
    # One that has just been reset has none.
    return socket.socket(fileno=os.dup(number)) if number >= 0 else socket.socket()


def _port(driver: Any) -> int:
    with socket_of(driver) as copy:
        return int(copy.getsockname()[1])

"""Named protocol points: the one hook for both timing and crashing.

A protocol calls `reach` on both sides of each durable write and each send. The event is written
before `reach` returns, so it survives kill -9. If the point is armed, its operation stays there,
and at any other point that its parallel work reaches, until the fault has struck.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from coordinators.marks import Mark

COLUMNS = ("t_ns", "point", "mark", "op_id", "store", "step", "verb", "attempt", "value", "detail")
HALF_DONE = "half-done"
HALF_PREPARED = "half-prepared"
UNDECLARED = "undeclared-point"  # an event; its detail names a point that the crash matrix would never visit


class Need(StrEnum):
    """What must be true of a trial for a point to be reached."""

    NOTHING = ""
    TWO_STORES = "two stores"
    REFUSAL = "a refusal"
    UNDO = "a refusal after an undoable step"
    TIMEOUT = "a step that times out"
    LOST_VOTE = "a prepare whose answer is lost"
    CONFIRM = "a confirm"
    FOLLOW_UP = "an after_commit step"
    PRUNING = "work old enough to prune"
    EXPIRY = "a step that expires before it is cancelled"
    PARKING = "a refusal with no way back"
    PARKED_FOLLOW_UP = "a refused after_commit step"
    REDIS_UNDO = "an undo on Redis"
    PREPARE = "a transaction that prepares"
    ONE_PHASE = "a transaction in one store"
    TWO_BRANCHES = "two stores that prepare"
    CALL = "a step on an API store"
    LAST_RESOURCE = "a step on an API store, before the commit"
    INTENT = "a step on an API store, up to the pivot"
    FIRST_CALL = "a call before every database step"
    SETTLING = "a call that is confirmed or undone"
    CALL_CONFIRM = "a confirm on an API store"
    CALL_FOLLOW_UP = "an after_commit step behind a call"
    CALL_UNDO = "a refusal after a call"
    PARKED_CALL = "a refused undo on an API store"

    @property
    def kind(self) -> str:
        """The name of the transaction that the crash matrix adds to meet it."""
        return f"arranged: {self}"


@dataclass(frozen=True)
class Point:
    name: str
    process: str = "coordinator"  # or "service": whichever one gets there first
    needs: Need = Need.NOTHING
    after: str | None = None  # an earlier crash at this point
    after_if_calling: str | None = None  # or at this one, where the transaction has a last resource
    chore: bool = False  # its work is for no one operation


def around(
    name: str,
    process: str = "coordinator",
    needs: Need = Need.NOTHING,
    after: str | None = None,
    *,
    chore: bool = False,
) -> tuple[Point, Point]:
    """The points on both sides of one write or send."""
    before = Point(f"before-{name}", process, needs, after, chore=chore)
    return before, replace(before, name=f"after-{name}")


class Subject(NamedTuple):
    """Whom an event is about."""

    op_id: str = ""
    store: str = ""
    step: int = -1
    verb: str = ""
    attempt: str = ""


NOBODY = Subject()


@dataclass(frozen=True, eq=False)
class Trap:
    """An armed point. It springs once, and holds the operation until `sprung` returns."""

    point: str
    sprung: Callable[[Subject], Awaitable[None]]
    stores: Collection[str] | None = None  # if given, an event about another store passes


@dataclass(frozen=True, eq=False)
class Loss:
    """The next write or send to `site` for this operation ("" for any) is to lose its answer."""

    site: str
    op_id: str
    arrange: Callable[[int], Awaitable[None]]  # given the port of the connection


class Points:
    def __init__(self, write: Callable[[bytes], object] = len) -> None:
        self._write = write
        self._held: dict[str, asyncio.Event] = {}
        self.declared: set[str] | None = None  # None: any point may be reached
        self.traps: list[Trap] = []
        self.losses: list[Loss] = []
        self.counts: Counter[str] = Counter()

    def note(
        self,
        point: str,
        subject: Subject = NOBODY,
        mark: Mark = Mark.NONE,
        detail: str = "",
        value: float = 0,
        t_ns: int = 0,
    ) -> None:
        """Record an event that is no place for a fault."""
        op_id, store, step, verb, attempt = subject
        text = detail and " ".join(detail[:200].split())
        when = t_ns or time.monotonic_ns()
        self._write(
            f"{when}\t{point}\t{mark!s}\t{op_id}\t{store}\t{step}\t{verb!s}\t{attempt}\t{value}\t{text}\n".encode()
        )

    async def reach(
        self,
        point: str,
        subject: Subject = NOBODY,
        mark: Mark = Mark.NONE,
        detail: str = "",
        value: float = 0,
    ) -> None:
        self.note(point, subject, mark, detail, value)
        self.check(point)
        if self.traps or self._held:
            await self.pass_by(point, subject)

    async def pass_by(self, point: str, subject: Subject = NOBODY) -> None:
        """Reach a point that no measure reads, so is recorded only if it is armed."""
        self.check(point)
        if held := self._held.get(subject.op_id):
            await held.wait()
        if trap := self.trap(point, subject.store):
            self.traps.remove(trap)
            self.note(point, subject, detail="held here for a fault")
            released = self._held[subject.op_id] = asyncio.Event()
            try:
                await trap.sprung(subject)
            finally:
                self._held.pop(subject.op_id, None)
                released.set()

    def check(self, point: str) -> None:
        """Record, once, that a point was reached which the protocol does not declare."""
        if self.declared is not None and point not in self.declared:
            self.declared.add(point)
            self.note(UNDECLARED, detail=point)

    def trap(self, point: str, store: str = "") -> Trap | None:
        for trap in self.traps:
            if trap.point == point and (trap.stores is None or not store or store in trap.stores):
                return trap
        return None

    def armed(self, *points: str) -> bool:
        return any(trap.point in points for trap in self.traps)

    async def sending(self, site: str, op_ids: Iterable[str], port: int) -> None:
        """Called just before a write or send whose answer a fault may drop."""
        for loss in self.losses:
            if loss.site == site and any(op_id and loss.op_id in ("", op_id) for op_id in op_ids):
                self.losses.remove(loss)
                return await loss.arrange(port)
        return None

"""The retry budget and the backoff that every protocol shares."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from typing import TypeVar
from weakref import WeakKeyDictionary

from coordinators.marks import Mark
from coordinators.model import (
    Failed,
    Operation,
    SerializationFailure,
    Step,
    Transaction,
    Tuning,
    Verb,
    now_ms,
)
from coordinators.points import NOBODY, Points, Subject

T = TypeVar("T")

FIRST_PAUSE_S = 0.01
LONGEST_PAUSE_S = 0.2
# Under load, a log or a relay waits this long between batches, so that more share each round trip.
# Work that comes alone never waits.
GATHER_S = 0.003

_outages = WeakKeyDictionary[Points, tuple[int, str]]()  # when and how a process last missed a server


class Expired(Exception):
    """A step ran out of time before its commit was sent. Nothing was changed."""

    def __init__(self, step: Step, failure: Failed | None = None) -> None:
        super().__init__(f"{step.name} timed out: {failure}" if failure else f"{step.name} timed out")


class _NotBegun(Expired):
    def __init__(self, step: Step) -> None:
        self.args = (not_begun(step),)


def not_begun(step: Step, outage: str = "") -> str:
    """Why an operation is aborted when its time went elsewhere, so that `step` is not to blame."""
    if outage:
        return f"timed out: {outage}"
    return str(Expired(step)) if step.timeout_s else f"timed out before {step.name} began"


def note_outage(points: Points, cause: object) -> None:
    _outages[points] = now_ms(), str(cause)


def outage_since(points: Points, since_ms: int) -> str:
    """The latest failure of this process's background work, which keeps in touch with its servers."""
    at_ms, cause = _outages.get(points, (0, ""))
    return cause if at_ms >= since_ms else ""


def slowest_s(steps: Iterable[Step]) -> float:
    """The longest that these steps wait when nothing fails: for their delays, and for API stores."""
    return sum(step.delay_s + step.latency_s for step in steps)


def deadline_ms(transaction: Transaction, tuning: Tuning) -> int:
    """When an operation that starts now stops trying to go forward."""
    return now_ms() + round(1000 * (tuning.retry_budget_s + slowest_s(transaction.steps)))


def expiry_ms(step: Step, deadline_ms: int) -> int:
    """When a step that starts now is given up."""
    if step.timeout_s is None:
        return deadline_ms
    return min(deadline_ms, now_ms() + round(1000 * step.timeout_s))


@contextmanager
def delaying(points: Points, op_id: str, step: Step) -> Iterator[None]:
    """Record the time spent in a step's delay."""
    began_s = time.monotonic()
    try:
        yield
    finally:
        subject = Subject(op_id, step.store, step.index, Verb.DO)
        points.note("delayed", subject, Mark.DELAYED, value=time.monotonic() - began_s)


async def sit_out_delay(points: Points, operation: Operation, step: Step, expires_ms: int) -> None:
    """Wait for a slow step, but not past its time."""
    delay_s, left_s = operation.delay_s(step), (expires_ms - now_ms()) / 1000
    if delay_s:
        with delaying(points, operation.id, step):
            await asyncio.sleep(min(delay_s, left_s))
    if delay_s >= left_s:
        raise _NotBegun(step)


def is_timed(step: Step, expires_ms: int | None) -> bool:
    return expires_ms is not None and step.timeout_s is not None


def within(step: Step, expires_ms: int | None) -> AbstractAsyncContextManager[None]:
    """Stop the work of a step that has a `timeout` when that runs out. No commit may be sent inside."""
    return _until(step, expires_ms or 0) if is_timed(step, expires_ms) else nullcontext()


@asynccontextmanager
async def _until(step: Step, expires_ms: int) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout((expires_ms - now_ms()) / 1000):
            yield
    except TimeoutError:
        raise Expired(step) from None
    if now_ms() >= expires_ms:  # work that never yields, or a frozen process, outruns the timer
        raise Expired(step)


class Clock:
    """One operation's time, and where it went, over attempts that each start from the first step."""

    def __init__(self, operation: Operation, tuning: Tuning, points: Points) -> None:
        self._operation = operation
        self._points = points
        self._pivot = operation.transaction.pivot
        self._deadline_ms = deadline_ms(operation.transaction, tuning)
        self._expiries: dict[int, int] = {}  # of the steps that have begun and not yet succeeded
        self._step: Step | None = None
        self._begun = False
        self._failure: tuple[Step | None, Failed] | None = None

    async def begin(self, step: Step, verb: Verb) -> int | None:
        """Sit out the step's delay. Returns what to give `within`: nothing after the pivot is stopped."""
        self._step = step
        if verb is not Verb.DO:
            return None
        expires = None
        if step.index <= self._pivot:
            expires = self._expiries.setdefault(step.index, expiry_ms(step, self._deadline_ms))
        self._begun = False
        await sit_out_delay(self._points, self._operation, step, expires or self._deadline_ms)
        self._begun = True
        return expires

    def end(self, step: Step) -> None:
        self._step = None
        self._expiries.pop(step.index, None)

    def back_at(self, step: Step) -> None:
        self._step = step

    def failed(self, failure: Failed) -> None:
        self._failure, self._step = (self._step, failure), None

    def reason(self) -> str:
        """After Expired. The step at which the budget ran out may be a healthy one."""
        assert self._step
        own_timeout = self._expiries.get(self._step.index, self._deadline_ms) < self._deadline_ms
        if self._failure:
            step, failure = self._failure
            if step is self._step or not own_timeout:
                return str(Expired(step, failure)) if step else not_begun(self._step, str(failure))
        return str(Expired(self._step)) if self._begun else not_begun(self._step)


class Backoff:
    """Pauses that double up to a bound. The jitter parts two victims of one deadlock."""

    def __init__(self, points: Points, subject: Subject = NOBODY) -> None:
        self._points = points
        self._subject = subject
        self._pause_s = FIRST_PAUSE_S
        self._try_began_s = time.monotonic()

    async def after(self, failure: Failed) -> None:
        self._points.note(
            "retry", self._subject, Mark.RETRY if self._subject.op_id else Mark.NONE, str(failure)
        )
        if not self._subject.op_id:
            note_outage(self._points, failure)
        await asyncio.sleep(self._pause_s * random.uniform(0.5, 1))
        self._pause_s = min(2 * self._pause_s, LONGEST_PAUSE_S)
        began_s, self._try_began_s = self._try_began_s, time.monotonic()
        if isinstance(failure, SerializationFailure):
            lost_s = self._try_began_s - began_s
            self._points.note("not-serialized", self._subject, Mark.NOT_SERIALIZED, value=lost_s)


async def until_done(work: Callable[[], Awaitable[T]], points: Points, subject: Subject = NOBODY) -> T:
    """Repeat work that is safe to repeat and must not be given up."""
    backoff = Backoff(points, subject)
    while True:
        try:
            return await work()
        except Failed as failure:
            await backoff.after(failure)


async def every(interval_s: float, work: Callable[[], Awaitable[object]], points: Points) -> None:
    """Do background work now and at each interval; after a failure, again sooner."""
    while True:
        await until_done(work, points)
        await asyncio.sleep(interval_s)

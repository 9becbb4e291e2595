"""The retry budget and the backoff that every protocol shares."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from coordinators.marks import Mark
from coordinators.model import Failed, Step, Transaction, Tuning, now_ms
from coordinators.points import NOBODY, Points, Subject

T = TypeVar("T")

FIRST_PAUSE_S = 0.01
LONGEST_PAUSE_S = 0.2
# Under load, a log or a relay waits this long between batches, so that more share each round trip.
# Work that comes alone never waits.
GATHER_S = 0.003


class Expired(Exception):
    """A step ran out of time before it could run."""

    def __init__(self, step: Step) -> None:
        super().__init__(f"{step.name} timed out")


def deadline_ms(transaction: Transaction, tuning: Tuning) -> int:
    """When an operation that starts now stops trying to go forward."""
    return now_ms() + round(1000 * (tuning.retry_budget_s + sum(step.delay_s for step in transaction.steps)))


def expiry_ms(step: Step, deadline_ms: int) -> int:
    """When a step that starts now is given up."""
    if step.timeout_s is None:
        return deadline_ms
    return min(deadline_ms, now_ms() + round(1000 * step.timeout_s))


async def sit_out_delay(step: Step, expires_ms: int) -> None:
    """Wait for a slow step, but not past its time."""
    left_s = (expires_ms - now_ms()) / 1000
    if step.delay_s:
        await asyncio.sleep(min(step.delay_s, left_s))
    if step.delay_s >= left_s:
        raise Expired(step)


class Backoff:
    """Pauses that double up to a bound. The jitter parts two victims of one deadlock."""

    def __init__(self, points: Points, subject: Subject = NOBODY) -> None:
        self._points = points
        self._subject = subject
        self._pause_s = FIRST_PAUSE_S

    async def after(self, failure: Failed) -> None:
        self._points.note(
            "retry", self._subject, Mark.RETRY if self._subject.op_id else Mark.NONE, str(failure)
        )
        await asyncio.sleep(self._pause_s * random.uniform(0.5, 1))
        self._pause_s = min(2 * self._pause_s, LONGEST_PAUSE_S)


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

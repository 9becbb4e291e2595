"""Operations that are sent when a trial needs them, and not on a schedule."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from coordinators.model import Outcome
from coordinators.retry import slowest_s
from harness.load.generator import Feed, Generator
from harness.load.job import Job
from harness.scenario.model import Load
from workloads.generators import operation_number

PATIENCE_S = 60.0  # for one search, beyond its steps' own delays
SLOW_TRIES = 20  # whose delays a search waits out
QUICK_TRIES = 10  # after these, a search pauses between operations: what it waits for may be a timer
PAUSE_S = 0.04


class Errands:
    def __init__(self, generator: Generator, job: Job, feed: Feed, told: pa.Table | None = None) -> None:
        """`told` is what the clients of the job's own schedule were told, if that has been sent."""
        self._generator = generator
        self._job = job
        self._feed = feed
        self._told = [] if told is None else [told]
        numbers = [] if told is None else map(operation_number, told["op_id"].to_pylist())
        self._next = max(numbers, default=-1) + 1
        self.committed = False  # whether any errand has

    @property
    def told(self) -> pa.Table:
        """What every client was told so far."""
        return pa.concat_tables(self._told).sort_by("scheduled_s")

    async def send(self, count: int) -> None:
        """Send these at once, and wait for their answers or timeouts."""
        job, first = self._job, self._next
        self._next += count
        due_s = time.monotonic() - job.zero_s
        errand = replace(
            job,
            numbers=range(first, first + count),
            load=Load(1, None, 1, due_s, job.load.timeout_s, job.load.retries),
            results=job.results.with_stem(f"{job.results.stem}-{first}"),
        )
        told = await self._generator.drive(errand, asyncio.Event(), self._feed)
        self._told.append(told)
        self.committed |= Outcome.COMMITTED in told["outcome"].to_pylist()

    async def search(self, is_over: Callable[[], bool], tries: int) -> None:
        """Send one operation after another until the search is over, or its tries or its time are."""
        slow_s = max(slowest_s(kind.transaction.all_steps) for kind in self._job.workload.kinds)
        deadline_s = time.monotonic() + PATIENCE_S + SLOW_TRIES * slow_s
        for tried in range(tries):
            if tried >= QUICK_TRIES:
                await asyncio.sleep(PAUSE_S)
            if is_over() or time.monotonic() > deadline_s:
                return
            await self.send(1)

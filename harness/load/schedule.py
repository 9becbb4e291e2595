"""The operations of one job, in the order in which they are due."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Protocol

from harness.load.job import Job
from harness.scenario.setting import MAX_OPERATIONS
from workloads.schedule import Arrival, Draw, arrivals, replayed


class Source(Protocol):
    def next_s(self) -> float | None:
        """When the next operation is due. None if there are no more; infinity if it is not known yet."""

    def take(self) -> Arrival: ...


class Schedule:
    """Arrivals are drawn at one a second and then fitted to the rates, so a new rate moves only times.

    Those of a replay have their times already.
    """

    def __init__(self, job: Job) -> None:
        load = job.load
        self._warmup_s, self._end_s = load.warmup_s, load.warmup_s + load.duration_s
        self._due = [0.0]  # how many arrivals are due before each stretch of one rate
        rate_per_s = None if load.speed else load.rate_per_s
        self._stretches = [(0.0, rate_per_s or 1.0)]  # the start and the rate of each
        for change in load.changes:
            self.change(*change)
        if job.numbers:
            self._arrivals = _drawn(job, job.numbers, self._due_by(load.warmup_s))
        elif load.clients:
            self._arrivals = _drawn(job, count(), 0.0)  # each is due as soon as a client is free
        else:
            self._arrivals = self._open_loop(job)
        self._next = next(self._arrivals, None)

    def change(self, at_s: float, rate_per_s: float) -> None:
        """`at_s` counts from the end of warm-up, and is no earlier than the last change."""
        self._due.append(self._due_by(self._warmup_s + at_s))
        self._stretches.append((self._warmup_s + at_s, rate_per_s))

    def next_s(self) -> float | None:
        if self._next is None:
            return None
        stretch = bisect_right(self._due, self._next.at_s) - 1
        start_s, rate_per_s = self._stretches[stretch]
        at_s = start_s + (self._next.at_s - self._due[stretch]) / rate_per_s
        return at_s if at_s <= self._end_s else None

    def take(self) -> Arrival:
        arrival, at_s = self._next, self.next_s()
        assert arrival and at_s is not None
        self._next = next(self._arrivals, None)
        return Arrival(arrival.seq, at_s, arrival.kind, arrival.params)

    def _due_by(self, at_s: float) -> float:
        start_s, rate_per_s = self._stretches[-1]
        return self._due[-1] + (at_s - start_s) * rate_per_s

    def _open_loop(self, job: Job) -> Iterator[Arrival]:
        if speed := job.load.speed:
            return replayed(job.workload, seed=job.seed, speed=speed, seconds=self._end_s, prefix=job.prefix)
        own = 1 / (1 + job.workload.bystanders_per_operation)
        total = MAX_OPERATIONS * own if job.live else self._due_by(self._end_s)
        return arrivals(job.workload, seed=job.seed, rate_per_s=1, seconds=total, prefix=job.prefix)


def _drawn(job: Job, numbers: Iterable[int], due: float) -> Iterator[Arrival]:
    draw = Draw(job.workload, job.seed, job.prefix)
    return (Arrival(seq, due, *draw.at(seq)) for seq in numbers)

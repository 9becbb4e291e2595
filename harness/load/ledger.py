"""Where the answers of one job go: to its results, to Locust's statistics, and into its gauge."""

import json
import math
from collections.abc import Callable, Iterable
from typing import TextIO

from locust.event import Events

from coordinators.model import Outcome
from harness.load.client import Row, Waiting
from harness.load.job import Gauge, Job

COMMITS_EVERY_S = 0.05  # the harness hears of at most one commit of each kind in this time

_COLUMNS = ("op_id", "kind", "scheduled_s", "sent_s", "answered_s", "outcome", "reason", "resends", "params")


class Ledger:
    def __init__(self, job: Job, events: Events, results: TextIO, tell: Callable[[object], None]) -> None:
        """`tell` takes news for the harness."""
        self.waiting: Callable[[], Iterable[Waiting]] = tuple  # set by whoever sends the load
        self._job = job
        self._events = events
        self._results = results
        self._tell = tell
        self._committed = self._failed = 0
        self._told_s: dict[int, float] = {}  # by kind: when the last commit that was told of was sent

    def warn(self, text: str) -> None:
        self._tell(["warn", text])

    def record(self, row: Row) -> None:
        self._results.write(json.dumps(dict(zip(_COLUMNS, row, strict=True))) + "\n")
        _, kind, scheduled_s, sent_s, answered_s, outcome, reason, *_ = row
        bystander = self._job.workload.kinds[kind].bystander
        failed = outcome in (Outcome.ABORTED, Outcome.UNKNOWN)  # a refusal is an answer
        if not bystander:
            self._committed += outcome == Outcome.COMMITTED
            self._failed += failed
            if outcome == Outcome.COMMITTED and sent_s > self._told_s.get(kind, -math.inf) + COMMITS_EVERY_S:
                self._told_s[kind] = sent_s
                self._tell(["committed", kind, self._job.zero_s + sent_s])
        self._events.request.fire(  # type: ignore[no-untyped-call]
            request_type=self._job.design,
            name=f"bystander {outcome}" if bystander else outcome,
            response_time=None if answered_s is None else round(1000 * (answered_s - scheduled_s), 1),
            response_length=0,
            exception=(reason or outcome) if failed else None,
        )

    def gauge(self) -> Gauge:
        in_flight, oldest_s, blocked = zip(Waiting(), *self.waiting(), strict=True)
        return Gauge(sum(in_flight), max(oldest_s), sum(blocked), self._committed, self._failed)

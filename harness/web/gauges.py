"""One trial's live figures. They come from its clients and stores, so a dead coordinator hides nothing."""

import asyncio
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from coordinators.model import Failed
from harness.load.job import HELD_S
from harness.runner import records
from harness.runner.observer import PAGE
from harness.runner.trial import LiveTrial
from harness.web.exposure import Exposure

SAMPLE_S = 0.25
KEPT = 160  # samples
GOODPUT_OVER = 4  # samples
STALLED_S = 1.0
MOST_CHECKED = 1000  # exposed operations, at each look


class Sample(NamedTuple):
    t_s: float
    goodput_per_s: float
    in_flight: int
    oldest_s: float
    in_doubt: int | None
    exposed: int
    blocked_bystanders: int | None
    committed: int
    failed: int


class Gauges:
    def __init__(self, trial: LiveTrial) -> None:
        """Make this just after the trial has begun."""
        self._trial = trial
        self._exposure = Exposure(records.describe(trial.plan, trial.number).kinds)
        self._prepared: dict[str, float] = {}  # each attempt, with when it was first seen
        self._samples: deque[Sample] = deque(maxlen=KEPT)
        self._sample()
        for observer in trial.observers:
            observer.tell = self._exposure.see
        trial.watch(self._keep_sampling())
        trial.watch(self._keep_checking())

    def state(self) -> dict[str, Any]:
        now, then = self._samples[-1], self._samples[-min(GOODPUT_OVER + 1, len(self._samples))]
        stalled = now.oldest_s >= STALLED_S or (now.failed > then.failed and not now.goodput_per_s)
        history = dict(zip(Sample._fields, zip(*self._samples, strict=True), strict=True))
        return now._asdict() | {"stalled": stalled, "history": history}

    async def last_look(self) -> None:
        """Once the trial has ended, and its observers with it."""
        for observer, store in zip(
            self._trial.observers, self._trial.deployment.databases.stores.values(), strict=True
        ):
            with suppress(Failed):
                observer.prepared &= set(await store.prepared())
        await self._check()
        self._sample()

    def _sample(self) -> None:
        trial, now_s = self._trial, self._trial.now_s()
        gauge = trial.feed.gauge
        listed = set[str]().union(*(observer.prepared for observer in trial.observers))
        self._prepared = {attempt: self._prepared.get(attempt, now_s) for attempt in listed}
        in_doubt = sum(now_s - since_s >= HELD_S for since_s in self._prepared.values())
        then = self._samples[-min(GOODPUT_OVER, len(self._samples))] if self._samples else None
        goodput = (gauge.committed - then.committed) / max(now_s - then.t_s, SAMPLE_S) if then else 0.0
        bystanders = any(kind.bystander for kind in trial.plan.setting.workload.kinds)
        self._samples.append(
            Sample(
                round(now_s, 2),
                round(goodput, 1),
                gauge.in_flight,
                round(gauge.oldest_s, 2),
                in_doubt if trial.deployment.system.prepares else None,
                len(self._exposure.since()),
                gauge.blocked if bystanders else None,
                gauge.committed,
                gauge.failed,
            )
        )

    async def _check(self) -> None:
        """An observer may miss a witness, so what looks exposed is asked for by name."""
        if op_ids := list(islice(self._exposure.since(), MOST_CHECKED)):
            found = []
            for store in self._trial.deployment.databases.stores.values():
                with suppress(Failed):
                    found += await store.witnesses(op_ids=op_ids, limit=PAGE)
            self._exposure.see(found)

    async def _keep_sampling(self) -> None:
        while True:
            await asyncio.sleep(SAMPLE_S)
            self._sample()

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(SAMPLE_S)
            await self._check()

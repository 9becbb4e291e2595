"""One trial's live figures. They come from its clients and stores, so a dead coordinator hides nothing."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from coordinators.model import Failed, Outcome
from harness.analysis.analysed import AnalysedTrial
from harness.engines.model import Witness
from harness.load.job import HELD_S
from harness.runner import records
from harness.runner.observer import PAGE
from harness.runner.trial import LiveTrial
from harness.runner.wiring import WIRE_EVENTS
from harness.web.doubt import Doubt
from harness.web.exposure import Exposure

SAMPLE_S = 0.25
KEPT = 160  # samples
GOODPUT_OVER = 4  # samples
STALLED_S = 1.0
UNSEEN_S = 1.0  # since a store last answered
MOST_CHECKED = 1000  # exposed operations, at each look


class Sample(NamedTuple):
    t_s: float
    goodput_per_s: float
    in_flight: int
    oldest_s: float
    in_doubt: int | None
    exposed: int | None
    blocked_bystanders: int | None
    committed: int
    failed: int
    unseen: list[str]  # the servers that do not answer, so that `in_doubt` and `exposed` are the last known
    stage: str


def stage(earlier: Sequence[Sample], in_force: bool) -> str:
    """A fault's "after" lasts until a second has passed with no long wait."""
    if in_force:
        return "fault"
    if not earlier or not earlier[-1].stage:
        return ""
    unsettled = (
        each.stage == "fault" or each.oldest_s >= STALLED_S or each.blocked_bystanders
        for each in islice(reversed(earlier), GOODPUT_OVER)
    )
    return "after" if any(unsettled) else ""


class Gauges:
    def __init__(self, trial: LiveTrial, in_force: Callable[[], bool]) -> None:
        """Make this just after the trial has begun. `in_force` says whether a fault is."""
        self._trial = trial
        self._in_force = in_force
        self._stores = trial.deployment.databases.stores
        self._observers = dict(zip(self._stores, trial.observers, strict=True))
        self._exposure = Exposure(records.describe(trial.plan, trial.number).kinds)
        files = [node.spec.events for node in trial.deployment.nodes.values() if node.spec.events]
        self._doubt = Doubt([trial.folder / WIRE_EVENTS] if trial.deployment.layout.service else files)
        # When each store's last two looks ended. Its list of prepared branches was made between them.
        self._looks = {name: deque([time.monotonic()] * 2, maxlen=2) for name in self._stores}
        self._prepared: dict[str, float] = {}  # each attempt, with when it was first seen
        self._samples: deque[Sample] = deque(maxlen=KEPT)
        self._ended = False
        self._sample()
        for name, observer in self._observers.items():
            observer.tell = partial(self._see, name)
        trial.watch(self._keep_sampling())
        trial.watch(self._keep_checking())

    def state(self) -> dict[str, Any]:
        now, then = self._samples[-1], self._samples[-min(GOODPUT_OVER + 1, len(self._samples))]
        stalled = now.oldest_s >= STALLED_S or (now.failed > then.failed and not now.goodput_per_s)
        history = dict(zip(Sample._fields, zip(*self._samples, strict=True), strict=True))
        return now._asdict() | {"stalled": stalled and not self._ended, "history": history}

    def end(self, audited: AnalysedTrial) -> None:
        """The last sample is the audit's. A store may have lost a witness that the live figures had seen."""
        evidence, outcomes, last = audited.trial.evidence, audited.summary.outcomes, self._samples[-1]
        half_done = sum(group.count for group in audited.summary.remains if group.half_done)
        unread = (store for name, store in self._stores.items() if name in evidence.unread)
        self._ended = True
        self._samples.append(
            Sample(
                t_s=max(last.t_s, round(audited.trial.end_s, 2)),
                goodput_per_s=0.0,
                in_flight=0,
                oldest_s=0.0,
                in_doubt=len({each.attempt for each in evidence.prepared})
                if audited.trial.prepares
                else None,
                exposed=None if last.exposed is None else half_done,
                blocked_bystanders=None if last.blocked_bystanders is None else 0,
                committed=outcomes[Outcome.COMMITTED],
                failed=outcomes[Outcome.ABORTED] + outcomes[Outcome.UNKNOWN],
                unseen=sorted({store.place.server.name for store in unread}),
                stage="",
            )
        )

    def _see(self, store: str, witnesses: list[Witness]) -> None:
        self._looks[store].append(time.monotonic())
        self._exposure.see(witnesses)

    def _unseen(self) -> list[str]:
        silent = (name for name, looks in self._looks.items() if time.monotonic() - looks[-1] >= UNSEEN_S)
        return sorted({self._stores[name].place.server.name for name in silent})

    def _listed(self) -> set[str]:
        if not self._trial.deployment.prepares:
            return set()
        self._doubt.read()
        return {
            attempt
            for name, observer in self._observers.items()
            for attempt in self._doubt.prepared(name, observer.prepared, self._looks[name][0])
        }

    def _sample(self) -> None:
        trial, now_s = self._trial, self._trial.now_s()
        gauge = trial.feed.gauge
        self._prepared = {attempt: self._prepared.get(attempt, now_s) for attempt in self._listed()}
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
                in_doubt if trial.deployment.prepares else None,
                None if trial.deployment.layout.service else len(self._exposure.since()),
                gauge.blocked if bystanders else None,
                gauge.committed,
                gauge.failed,
                self._unseen(),
                stage(self._samples, self._in_force()),
            )
        )

    async def _check(self) -> None:
        """An observer may miss a witness, so what looks exposed is asked for by name."""
        if op_ids := list(islice(self._exposure.since(), MOST_CHECKED)):
            found = []
            for store in self._stores.values():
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

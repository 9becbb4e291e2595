"""What explains a miss, beyond the objective that was missed."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import ClassVar

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.measures.figures import SATURATED
from harness.analysis.summary import HottestKey

_LOCK_BUSY = 0.75  # of the time; from about here, random arrivals queue long for a lock
_MACHINE_BUSY = 0.8  # processes that wait on each other never keep all its cores busy
_ONE_CORE = ("coordinator", "service", "relay")  # processes of ours that cannot use a second


@dataclass(frozen=True)
class GrowingQueue:
    kind: ClassVar[str] = "queue"
    share: float  # of the arrivals


@dataclass(frozen=True)
class HotLock:
    kind: ClassVar[str] = "lock"
    key: HottestKey


@dataclass(frozen=True)
class BusyCpu:
    kind: ClassVar[str] = "cpu"
    busy: float
    process: str | None  # whose one core it was. None is the whole machine


@dataclass(frozen=True)
class LateGenerator:
    kind: ClassVar[str] = "generator"


Cause = GrowingQueue | HotLock | BusyCpu | LateGenerator


def causes_of_miss(trials: Sequence[AnalysedTrial], calm: Sequence[AnalysedTrial] = ()) -> tuple[Cause, ...]:
    """The causes seen in these trials. Overload blurs a lock's ceiling, so any `calm` ones give it."""
    return tuple(filter(None, (_lock(trials, calm or trials), _cpu(trials), _generator(trials))))


def hottest_key(trials: Sequence[AnalysedTrial]) -> HottestKey | None:
    """That of the trial whose ceiling is the highest, so that no repeat's goodput passes it."""
    keys = [key for trial in trials if (key := trial.summary.hottest_key)]
    return max(keys, key=lambda key: key.ceiling_per_s, default=None)


def _lock(trials: Sequence[AnalysedTrial], calm: Sequence[AnalysedTrial]) -> HotLock | None:
    rate_per_s = median(each.trial.rate_per_s or each.summary.goodput_per_s or 0 for each in trials)
    key = hottest_key(calm)
    return HotLock(key) if key and rate_per_s >= _LOCK_BUSY * key.ceiling_per_s else None


def _core(trials: Sequence[AnalysedTrial], process: str) -> float:
    return median(each.trial.cost.cpu_s.get(process, 0) / each.trial.duration_s for each in trials)


def _cpu(trials: Sequence[AnalysedTrial]) -> BusyCpu | None:
    if (busy := median(each.trial.cost.machine_busy or 0 for each in trials)) >= _MACHINE_BUSY:
        return BusyCpu(busy, None)
    ours = (name for name in trials[0].trial.cost.cpu_s if name.startswith(_ONE_CORE))
    return next((BusyCpu(core, name) for name in ours if (core := _core(trials, name)) >= SATURATED), None)


def _generator(trials: Sequence[AnalysedTrial]) -> LateGenerator | None:
    late = sum(not trial.summary.generator.on_time for trial in trials)
    return LateGenerator() if 2 * late > len(trials) or _core(trials, "locust") >= SATURATED else None

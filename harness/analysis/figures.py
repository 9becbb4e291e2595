"""The table of measures: what each is called, how to read it from a trial, and how to pool trials."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.statistics.fixed import Tally, Unit, estimate
from harness.analysis.summary import JUDGED, PERCENTILES, Timing


@dataclass(frozen=True)
class Measure:
    label: str
    unit: Unit
    read: Callable[[AnalysedTrial], float | None]  # None where the trial has no such figure
    pool: Literal["mean", "sum", "max"] = "mean"
    more_is_better: bool = False
    out_of: Callable[[AnalysedTrial], int] | None = None  # for a share, what it is a share of
    timing: str = ""  # for a time, as in TrialSummary.timing
    statistic: str = ""  # for a time, as in Distribution.at
    # An operation that fails at once is never in doubt, exposed or seen half done.
    flattered_by_failing: bool = False
    name: str = ""  # in JUDGEABLE; empty for any other measure

    @property
    def percentile(self) -> float | None:
        return PERCENTILES[self.statistic][0] if self.statistic in PERCENTILES else None

    @property
    def longest(self) -> bool:
        return self.statistic == "max"

    def allowance(self, limit: float) -> float:
        """The share of operations that may go against an objective: 1% for a p99, or for 99% success."""
        if self.percentile:
            return round(1 - self.percentile, 12)
        return round(1 - limit, 12) if self.more_is_better else limit


def time_measure(label: str, timing: str, statistic: str) -> Measure:
    def read(trial: AnalysedTrial) -> float | None:
        found = trial.summary.timing(timing)
        return found.at(statistic) if found else None

    if statistic == "max":
        return Measure(label, "ms", read, "max", timing=timing, statistic="max", flattered_by_failing=True)
    return Measure(label, "ms", read, timing=timing, statistic=statistic)


def _percentile(name: str, what: str) -> Measure:
    timing, percentile = JUDGED[name]
    return time_measure(f"{percentile} {what}", timing, percentile)


_JUDGEABLE = {
    "goodput": Measure("goodput", "per_s", lambda t: t.summary.goodput_per_s, more_is_better=True),
    "success": Measure(
        "success",
        "share",
        lambda t: t.summary.success,
        more_is_better=True,
        out_of=lambda t: t.summary.scheduled,
    ),
    "reply_p50": _percentile("reply_p50", "reply"),
    "reply_p95": _percentile("reply_p95", "reply"),
    "reply_p99": _percentile("reply_p99", "reply"),
    "settle_p99": _percentile("settle_p99", "time to settle"),
    "locked_p99": _percentile("locked_p99", "time locked"),
    "in_doubt_max": time_measure("longest in doubt", "in_doubt", "max"),
    "exposed_max": time_measure("longest half done", "exposed", "max"),
    "bystander_success": Measure(
        "success of other work",
        "share",
        lambda t: t.summary.bystander_success,
        more_is_better=True,
        out_of=lambda t: t.summary.bystanders,
    ),
    "bystander_p99": _percentile("bystander_p99", "reply to other work"),
    "torn_reads": Measure(
        "reads that saw half an operation",
        "share",
        lambda t: t.summary.torn_reads,
        out_of=lambda t: t.summary.reads,
        flattered_by_failing=True,
    ),
}
# The measures on which designs are judged and compared, by their names in [slo] and in summary.json.
JUDGEABLE = {name: replace(measure, name=name) for name, measure in _JUDGEABLE.items()}


@dataclass(frozen=True)
class Figure:
    """A measure pooled over named trials."""

    measure: Measure
    trials: tuple[AnalysedTrial, ...]  # those that have it
    values: tuple[float, ...]  # each one's
    value: float
    low: float | None = None  # the 95% interval of a mean of several
    high: float | None = None

    @property
    def repeats(self) -> int:
        return len(self.trials)

    @property
    def too_few(self) -> bool:
        """Whether it is a percentile of too few samples."""
        return any(self.measure.statistic in timing.too_few_for for timing in self._timings)

    @property
    def open(self) -> bool:
        """Whether a longest time is only an age, because the trial ended first."""
        return self.measure.longest and any(timing.open for timing in self._timings)

    @property
    def failed(self) -> float:
        """The share of its operations that were aborted or got no answer, after warm-up."""
        return failed_share(self.measure.name, self.trials)

    @property
    def on_failure(self) -> bool:
        """Whether it is a percentile that falls on a failed operation, and so is no time at all."""
        name = self.measure.name
        return name in JUDGED and any(judged(name, trial) == math.inf for trial in self.trials)

    @property
    def worst(self) -> tuple[AnalysedTrial, str | None]:
        """The trial with the worst value, and for a time its slowest operation."""
        pick = min if self.measure.more_is_better else max
        trial = self.trials[self.values.index(pick(self.values))]
        timing = trial.summary.timing(self.measure.timing) if self.measure.timing else None
        return trial, timing.worst_op if timing else None

    @property
    def _timings(self) -> list[Timing]:
        if not self.measure.timing:
            return []
        return [found for trial in self.trials if (found := trial.summary.timing(self.measure.timing))]


def pool(measure: Measure, trials: Sequence[AnalysedTrial]) -> Figure | None:
    """The measure over these trials, or None if none of them has it."""
    found = {trial: value for trial in trials if trial.ran and (value := measure.read(trial)) is not None}
    if not found:
        return None
    values = tuple(found.values())
    match measure.pool:
        case "sum":
            return Figure(measure, tuple(found), values, sum(values))
        case "max":
            return Figure(measure, tuple(found), values, max(values))
        case "mean":
            mean = estimate(values, measure.unit)
            return Figure(measure, tuple(found), values, mean.value, mean.low, mean.high)


def judged(name: str, trial: AnalysedTrial) -> float | None:
    """A trial's figure as objectives see it. A percentile that falls on a failed operation is infinite."""
    measure, summary = JUDGEABLE[name], trial.summary
    if measure.timing in summary.unmeasured:
        return None
    if measure.longest:
        return (measure.read(trial) or 0.0) if summary.judged["reply_p99"].count else None
    if not measure.percentile:
        return measure.read(trial)
    found = summary.judged[name]
    if not found.count:
        return None
    return math.inf if found.ms is None else found.ms


def against(name: str, trial: AnalysedTrial) -> Tally:
    """The operations that count against a share or a percentile."""
    measure = JUDGEABLE[name]
    if measure.percentile:
        found = trial.summary.judged[name]
        return Tally(found.failed if found.over is None else found.over, found.count)
    share, count = measure.read(trial) or 0.0, measure.out_of(trial) if measure.out_of else 0
    return Tally(round(count * (1 - share if measure.more_is_better else share)), count)


def failed_share(name: str, trials: Sequence[AnalysedTrial]) -> float:
    """Of the operations that a measure covers, the share that were aborted or got no answer."""
    found = [trial.summary.judged[name if name in JUDGED else "reply_p99"] for trial in trials]
    return sum(one.failed for one in found) / (sum(one.count for one in found) or 1)

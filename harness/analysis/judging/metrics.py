"""The figures on which protocols are judged and compared, and where each is in a trial's summary."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from harness.analysis.statistics.fixed import Tally, Unit
from harness.analysis.summary import JUDGED, PERCENTILES, TrialSummary
from harness.analysis.wording import duration, number, percent


@dataclass(frozen=True)
class Metric:
    label: str
    unit: Unit
    of: Callable[[TrialSummary], float | None]
    more_is_better: bool = False
    out_of: Callable[[TrialSummary], int] | None = None  # for a share, what it is a share of
    measure: str = ""  # for a time, as in TrialSummary.timing
    statistic: str = ""  # for a time, as in Distribution.at
    # An operation that fails at once is never in doubt, exposed or seen half done.
    flattered_by_failing: bool = False

    @property
    def percentile(self) -> float | None:
        return PERCENTILES[self.statistic][0] if self.statistic in PERCENTILES else None

    @property
    def maximum(self) -> bool:
        return self.statistic == "max"

    def text(self, value: float) -> str:
        if self.unit == "per_s":
            return f"{number(value)}/s"
        return duration(value) if self.unit == "ms" else percent(value)

    def allowance(self, limit: float) -> float:
        """The share of operations that may go against an objective: 1% for a p99, or for 99% success."""
        if self.percentile:
            return round(1 - self.percentile, 12)
        return round(1 - limit, 12) if self.more_is_better else limit


def _time(label: str, measure: str, statistic: str) -> Metric:
    def of(summary: TrialSummary) -> float | None:
        timing = summary.timing(measure)
        return timing.at(statistic) if timing else None

    return Metric(
        label, "ms", of, measure=measure, statistic=statistic, flattered_by_failing=statistic == "max"
    )


def _percentiles(of_bystanders: bool) -> dict[str, Metric]:
    return {
        name: _time(name.replace("_", " "), measure, percentile)
        for name, (measure, percentile) in JUDGED.items()
        if (measure == "bystander") == of_bystanders
    }


METRICS = {  # in the order in which they are shown
    "goodput": Metric("goodput", "per_s", lambda s: s.goodput_per_s, more_is_better=True),
    "success": Metric(
        "success", "share", lambda s: s.success, more_is_better=True, out_of=lambda s: s.scheduled
    ),
    **_percentiles(of_bystanders=False),
    "in_doubt_max": _time("longest in doubt", "in_doubt", "max"),
    "exposed_max": _time("longest exposed", "exposed", "max"),
    "bystander_success": Metric(
        "bystander success",
        "share",
        lambda s: s.bystander_success,
        more_is_better=True,
        out_of=lambda s: s.bystanders,
    ),
    **_percentiles(of_bystanders=True),
    "torn_reads": Metric(
        "torn reads", "share", lambda s: s.torn_reads, out_of=lambda s: s.reads, flattered_by_failing=True
    ),
}


def judged(name: str, summary: TrialSummary) -> float | None:
    """The figure as it is judged. A percentile that falls on a failed operation is infinite."""
    metric = METRICS[name]
    if metric.measure in summary.unmeasured:
        return None
    if metric.maximum:
        return (metric.of(summary) or 0.0) if summary.judged["reply_p99"].count else None
    if not metric.percentile:
        return metric.of(summary)
    found = summary.judged[name]
    return None if not found.count else math.inf if found.ms is None else found.ms


def against(name: str, summary: TrialSummary) -> Tally:
    """The operations that count against a share or a percentile."""
    metric = METRICS[name]
    if metric.percentile:
        found = summary.judged[name]
        return Tally(found.failed if found.over is None else found.over, found.count)
    share, count = metric.of(summary) or 0.0, metric.out_of(summary) if metric.out_of else 0
    return Tally(round(count * (1 - share if metric.more_is_better else share)), count)

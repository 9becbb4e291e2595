"""The figures on which protocols are judged and compared, and where each is in a trial's summary."""

import math
from dataclasses import dataclass

from harness.analysis.judging.entry import Summary
from harness.analysis.judging.statistics import Tally, Unit
from harness.analysis.measures.figures import PERCENTILES
from harness.analysis.wording import duration, number, percent


@dataclass(frozen=True)
class Metric:
    label: str
    path: tuple[str, ...]  # in a trial's summary
    unit: Unit
    more_is_better: bool = False
    out_of: str = ""  # for a share, the key of what it is a share of

    @property
    def percentile(self) -> float | None:
        return PERCENTILES[self.path[-1]][0] if self.path[-1] in PERCENTILES else None

    @property
    def maximum(self) -> bool:
        return self.path[-1] == "max"

    @property
    def flattered_by_failing(self) -> bool:
        """An operation that fails at once is never in doubt, exposed or seen half done."""
        return self.maximum or self.out_of == "reads"

    def of(self, summary: Summary) -> float | None:
        found = summary[self.path[0]]
        value: float | None = found[self.path[1]] if found and self.path[1:] else found
        return value

    def text(self, value: float) -> str:
        if self.unit == "per_s":
            return f"{number(value)}/s"
        return duration(value) if self.unit == "ms" else percent(value)

    def allowance(self, limit: float) -> float:
        """The share of operations that may go against an objective: 1% for a p99, or for 99% success."""
        if self.percentile:
            return round(1 - self.percentile, 12)
        return round(1 - limit, 12) if self.more_is_better else limit


METRICS = {
    "goodput": Metric("goodput", ("goodput_per_s",), "per_s", more_is_better=True),
    "success": Metric("success", ("success",), "share", more_is_better=True, out_of="scheduled"),
    "reply_p50": Metric("reply p50", ("reply_ms", "p50"), "ms"),
    "reply_p99": Metric("reply p99", ("reply_ms", "p99"), "ms"),
    "settle_p99": Metric("settle p99", ("settle_ms", "p99"), "ms"),
    "in_doubt_max": Metric("longest in doubt", ("in_doubt_ms", "max"), "ms"),
    "exposed_max": Metric("longest exposed", ("exposed_ms", "max"), "ms"),
    "bystander_success": Metric(
        "bystander success", ("bystander_success",), "share", more_is_better=True, out_of="bystanders"
    ),
    "bystander_p99": Metric("bystander p99", ("bystander_ms", "p99"), "ms"),
    "torn_reads": Metric("torn reads", ("torn_reads",), "share", out_of="reads"),
}


def judged(name: str, summary: Summary) -> float | None:
    """The figure as it is judged. A percentile that falls on a failed operation is infinite."""
    metric = METRICS[name]
    if metric.maximum:
        return (metric.of(summary) or 0.0) if summary["judged"]["reply_p99"]["count"] else None
    if not metric.percentile:
        return metric.of(summary)
    found = summary["judged"][name]
    return None if not found["count"] else math.inf if found["ms"] is None else found["ms"]


def against(name: str, summary: Summary) -> Tally:
    """The operations that count against a share or a percentile."""
    metric = METRICS[name]
    if metric.percentile:
        found = summary["judged"][name]
        return Tally(found["failed"] if found["over"] is None else found["over"], found["count"])
    share, count = metric.of(summary) or 0.0, summary[metric.out_of]
    return Tally(round(count * (1 - share if metric.more_is_better else share)), count)

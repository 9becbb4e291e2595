"""The figures on which one protocol is compared with itself in another run."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from harness.analysis.comparing.shift import Shift
from harness.analysis.judging.group import Group
from harness.analysis.judging.metrics import METRICS
from harness.analysis.statistics.fixed import Tally, log_ms, pooled
from harness.analysis.wording import duration, number, percent

COUNTS = {"round_trips": "round trips", "commits": "commits", "messages": "messages"}

# Spreads between repeats, as logarithms.
_LEAST = 0.01
_OF_COUNTS = 0.03
_OF_TIMES = 0.25
_OF_TAILS = 0.7  # a factor of two either way
_OF_SHARES = 0.08  # not a logarithm: one stall can cost a trial a tenth of its operations

_LEAST_COUNT = 0.05  # per operation; it stands for none, which has no logarithm
_LEAST_SHARE = 0.05  # the tolerance is of at least this much, since a fifth of no failures is none
_STALL_MS = 1000


@dataclass(frozen=True)
class Figure:
    label: str
    before: str
    after: str
    shift: Shift
    share: float | None = None  # the base's, if the shift is one of shares and not of logarithms
    more_is_better: bool = False
    outcome: bool = False  # it tells whether operations got through, not what they cost
    count: bool = False
    tail: bool = False  # it rests on the slowest few operations
    like_a_stall: bool = False  # a tail that rose by little, and is within its objective

    def allowed(self, tolerance: float) -> float:
        """The tolerance, on the scale of the shift."""
        if self.share is not None:
            return tolerance * max(self.share, _LEAST_SHARE)
        if self.more_is_better:
            return -math.log1p(-tolerance) if tolerance < 1 else math.inf
        return math.log1p(tolerance)

    def change(self, low: float, high: float) -> str:
        """The shift and its interval, in the direction in which the figure is read."""
        sign = -1 if self.more_is_better else 1
        size, *ends = (sign * value for value in (self.shift.size, low, high))
        if self.share is not None:
            points = [f"{max(-1, min(value, 1)) * 100:+z.1f}" for value in (size, *sorted(ends))]
            return "{} points ({} to {})".format(*points)
        return "{} ({} to {})".format(*(relative(math.exp(value)) for value in (size, *sorted(ends))))


def relative(ratio: float) -> str:
    return f"{ratio - 1:+z,.0%}"


def figures(base: Group, new: Group) -> Iterator[Figure]:
    """Those that a report always compares, the objectives, what a fault is judged by, and the counts."""
    trials = [entry.trial for entry in (*base.ran, *new.ran)]
    names = ["success", "bystander_success", "reply_p50", *_tail(base, new), *base.limits, *new.limits]
    if any(fault.fired for trial in trials for fault in trial.faults):
        names += ["in_doubt_max", "exposed_max"]
    for name in dict.fromkeys(names):
        metric = METRICS[name]
        if metric.out_of:
            found = _share(metric.label, base.tallies(name), new.tallies(name), metric.more_is_better)
            yield from (replace(figure, outcome=metric.more_is_better) for figure in found)
        elif metric.unit == "ms" and _finite(name, base, new) and base.exists(name) and new.exists(name):
            tail, limit = metric.statistic != "p50", new.limits.get(name, math.inf)
            yield _time(metric.label, base.judged(name), new.judged(name), tail=tail, limit_ms=limit)
    if any(step.after_commit or step.confirm for t in trials for kind in t.kinds for step in kind.steps):
        medians = [[timing.p50 for timing in group.timings("settle") if timing.p50] for group in (base, new)]
        yield from [_time("settle p50", *medians)] if all(medians) else []
    yield from _goodput(base, new)
    yield from _counts(base, new)
    yield from _share("operations with a violation", _violations(base), _violations(new))


def _finite(name: str, *groups: Group) -> bool:
    """A percentile leaps to infinity at one failure too many. Then success is compared in its place."""
    return all(group.judged(name) and math.inf not in group.judged(name) for group in groups)


def _tail(*groups: Group) -> list[str]:
    """The highest percentile that both have the operations for."""
    usable = (n for n in ("reply_p99", "reply_p95") if not any(group.too_few(n) for group in groups))
    return [name for name in usable if _finite(name, *groups)][:1]


def _time(
    label: str, base: Sequence[float], new: Sequence[float], *, tail: bool = False, limit_ms: float = math.inf
) -> Figure:
    shift = Shift([*map(log_ms, base)], [*map(log_ms, new)], _LEAST, _OF_TAILS if tail else _OF_TIMES)
    before, after = math.exp(fmean(shift.base)), math.exp(fmean(shift.new))
    small = tail and after - before < _STALL_MS and after <= limit_ms
    return Figure(label, duration(before), duration(after), shift, tail=tail, like_a_stall=small)


def _share(
    label: str, base: Sequence[Tally], new: Sequence[Tally], more_is_better: bool = False
) -> Iterator[Figure]:
    if not (base and new):
        return
    before, after = (fmean(tally.share for tally in own) for own in (base, new))
    variance = max(share * (1 - share) for share in (before, after, pooled([*base, *new]).share))
    sampling = math.sqrt(variance / min(tally.total for tally in (*base, *new)))
    wide = math.hypot(sampling, _OF_SHARES, _OF_TIMES * before)
    shift = Shift([t.share for t in base], [t.share for t in new], max(sampling, _LEAST / 2), wide)
    shown = [percent(1 - share if more_is_better else share) for share in (before, after)]
    yield Figure(label, shown[0], shown[1], shift, before, more_is_better)


def _goodput(base: Group, new: Group) -> Iterator[Figure]:
    """Where the arrivals differ, fewer operations may only mean that fewer were asked for."""
    trials = [entry.trial for entry in (*base.ran, *new.ran)]
    rates = {trial.rate_per_s for trial in trials}
    of_arrivals = None not in rates and len(rates) > 1

    def points(group: Group) -> list[float]:
        found = []
        for entry in group.ran:
            duration_s, rate = entry.trial.duration_s, entry.trial.rate_per_s
            per_s = max(entry.summary.goodput_per_s or 0, 0.1 / duration_s)
            found.append(-math.log(per_s / rate if of_arrivals and rate else per_s))
        return found

    sampling = 1 / math.sqrt(max(fmean(entry.summary.scheduled for entry in base.ran), 1))
    same_arrivals = len(rates) == 1 and {e.trial.seed for e in base.ran} == {e.trial.seed for e in new.ran}
    least = _LEAST if same_arrivals else max(_LEAST, sampling)
    shift = Shift(points(base), points(new), least, math.hypot(_OF_TIMES, least))
    text: Callable[[float], str] = percent if of_arrivals else METRICS["goodput"].text
    before, after = (text(math.exp(-fmean(own))) for own in (shift.base, shift.new))
    label = "goodput as a share of the rate" if of_arrivals else "goodput"
    yield Figure(label, before, after, shift, more_is_better=True, outcome=True)


def counted(group: Group, name: str) -> list[float]:
    """Per operation. A trial has none if it was overloaded, or if a process was restarted."""
    found = (entry.summary.cost.counts_per_op.get(name) for entry in group.ran)
    return [count for count in found if count is not None]


def _counts(base: Group, new: Group) -> Iterator[Figure]:
    summaries = [entry.summary for entry in (*base.ran, *new.ran)]
    # Work that was done again depends on timing, as the rest does not.
    redone = max(
        ((s.retries or 0) + (s.messaging.resends if s.messaging else 0)) / max(s.scheduled, 1)
        for s in summaries
    )
    edges = 1 / max(min(s.scheduled for s in summaries), 1)  # operations that the window cuts in two
    for name, label in COUNTS.items():
        sides = counted(base, name), counted(new, name)
        if all(sides) and any(map(any, sides)):
            ours, theirs = ([math.log(max(count, _LEAST_COUNT)) for count in own] for own in sides)
            shift = Shift(ours, theirs, _LEAST, _OF_COUNTS + edges + min(redone, _OF_TIMES))
            before, after = (number(fmean(own)) for own in sides)
            yield Figure(f"{label} per operation", before, after, shift, count=True)


def _violations(group: Group) -> list[Tally]:
    """Empty unless the protocol was violated unexpectedly."""
    summaries = [entry.summary for entry in group.ran if entry.summary.scheduled]
    if not any(s.verdict == "violated" and not s.expected for s in summaries):
        return []
    return [Tally(min(sum(s.violations.values()), s.scheduled), s.scheduled) for s in summaries]

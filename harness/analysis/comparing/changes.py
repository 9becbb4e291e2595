"""The figures on which one design is compared with itself in another run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from harness.analysis.comparing.shift import Shift
from harness.analysis.figures import JUDGEABLE
from harness.analysis.repeats import Repeats
from harness.analysis.statistics.fixed import Tally, Unit, log_ms, pooled

COUNTS = ("round_trips", "commits", "messages")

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
class Change:
    """One figure in both runs."""

    name: str  # in JUDGEABLE or COUNTS; or "settle_p50", "goodput_share" or "violations"
    unit: Unit
    before: float
    after: float
    shift: Shift
    share: float | None = None  # the base's, if the shift is one of shares and not of logarithms
    more_is_better: bool = False
    tail: bool = False  # it rests on the slowest few operations
    like_a_stall: bool = False  # a tail that rose by little, and is within its objective

    def allowed(self, tolerance: float) -> float:
        """The tolerance, on the scale of the shift."""
        if self.share is not None:
            return tolerance * max(self.share, _LEAST_SHARE)
        if self.more_is_better:
            return -math.log1p(-tolerance) if tolerance < 1 else math.inf
        return math.log1p(tolerance)


def changes(base: Repeats, new: Repeats) -> Iterator[Change]:
    """Those that a report always compares, the objectives, what a fault is judged by, and the counts."""
    trials = [each.trial for each in (*base.ran, *new.ran)]
    names = ["success", "bystander_success", "reply_p50", *_tail(base, new), *base.limits, *new.limits]
    if any(fault.fired for trial in trials for fault in trial.faults):
        names += ["in_doubt_max", "exposed_max"]
    for name in dict.fromkeys(names):
        measure = JUDGEABLE[name]
        if measure.out_of:
            yield from _share(name, base.tallies(name), new.tallies(name), measure.more_is_better)
        elif measure.unit == "ms" and _finite(name, base, new) and base.figure(name) and new.figure(name):
            tail, limit = measure.statistic != "p50", new.limits.get(name, math.inf)
            yield _time(name, base.judged(name), new.judged(name), tail=tail, limit_ms=limit)
    if any(step.after_commit or step.confirm for t in trials for kind in t.kinds for step in kind.steps):
        medians = _settle_medians(base), _settle_medians(new)
        if all(medians):
            yield _time("settle_p50", *medians)
    yield _goodput(base, new)
    yield from _counts(base, new)
    yield from _share("violations", _violations(base), _violations(new))


def _finite(name: str, *sides: Repeats) -> bool:
    """Whether no percentile falls on a failure. Where one does, success is compared in its place."""
    return all(side.judged(name) and math.inf not in side.judged(name) for side in sides)


def _tail(*sides: Repeats) -> list[str]:
    """The highest percentile that both have the operations for, if there is one."""

    def usable(name: str) -> bool:
        return _finite(name, *sides) and not any((f := side.figure(name)) and f.too_few for side in sides)

    return list(filter(usable, ("reply_p99", "reply_p95")))[:1]


def _settle_medians(repeats: Repeats) -> list[float]:
    return [timing.p50 for trial in repeats.ran if (timing := trial.summary.settle_ms) and timing.p50]


def _time(
    name: str, base: Sequence[float], new: Sequence[float], *, tail: bool = False, limit_ms: float = math.inf
) -> Change:
    shift = Shift([*map(log_ms, base)], [*map(log_ms, new)], _LEAST, _OF_TAILS if tail else _OF_TIMES)
    before, after = math.exp(fmean(shift.base)), math.exp(fmean(shift.new))
    small = tail and after - before < _STALL_MS and after <= limit_ms
    return Change(name, "ms", before, after, shift, tail=tail, like_a_stall=small)


def _share(
    name: str, base: Sequence[Tally], new: Sequence[Tally], more_is_better: bool = False
) -> Iterator[Change]:
    if not (base and new):
        return
    before, after = (fmean(tally.share for tally in own) for own in (base, new))
    variance = max(share * (1 - share) for share in (before, after, pooled([*base, *new]).share))
    sampling = math.sqrt(variance / min(tally.total for tally in (*base, *new)))
    wide = math.hypot(sampling, _OF_SHARES, _OF_TIMES * before)
    shift = Shift([t.share for t in base], [t.share for t in new], max(sampling, _LEAST / 2), wide)
    shown = (1 - before, 1 - after) if more_is_better else (before, after)
    yield Change(name, "share", *shown, shift, before, more_is_better)


def _goodput(base: Repeats, new: Repeats) -> Change:
    """Goodput; where the rates differ, as a share of the rate, since fewer may only have been asked for."""
    rates = {each.trial.rate_per_s for each in (*base.ran, *new.ran)}
    of_arrivals = None not in rates and len(rates) > 1

    def points(repeats: Repeats) -> list[float]:
        found = []
        for each in repeats.ran:
            duration_s, rate = each.trial.duration_s, each.trial.rate_per_s
            per_s = max(each.summary.goodput_per_s or 0, 0.1 / duration_s)
            found.append(-math.log(per_s / rate if of_arrivals and rate else per_s))
        return found

    sampling = 1 / math.sqrt(max(fmean(each.summary.scheduled for each in base.ran), 1))
    same_arrivals = len(rates) == 1 and {t.trial.seed for t in base.ran} == {t.trial.seed for t in new.ran}
    least = _LEAST if same_arrivals else max(_LEAST, sampling)
    shift = Shift(points(base), points(new), least, math.hypot(_OF_TIMES, least))
    before, after = (math.exp(-fmean(own)) for own in (shift.base, shift.new))
    if of_arrivals:
        return Change("goodput_share", "share", before, after, shift, more_is_better=True)
    return Change("goodput", "per_s", before, after, shift, more_is_better=True)


def counts_of(repeats: Repeats, name: str) -> list[float]:
    """Each trial's count per operation. One has none if it was overloaded, or a process was restarted."""
    found = (trial.summary.cost.counts_per_op.get(name) for trial in repeats.ran)
    return [count for count in found if count is not None]


def _counts(base: Repeats, new: Repeats) -> Iterator[Change]:
    summaries = [trial.summary for trial in (*base.ran, *new.ran)]
    # Work that was done again depends on timing, as the rest does not.
    redone = max(
        ((s.retries or 0) + (s.messaging.resends if s.messaging else 0)) / max(s.scheduled, 1)
        for s in summaries
    )
    edges = 1 / max(min(s.scheduled for s in summaries), 1)  # operations that the window cuts in two
    for name in COUNTS:
        sides = counts_of(base, name), counts_of(new, name)
        if all(sides) and any(map(any, sides)):
            ours, theirs = ([math.log(max(count, _LEAST_COUNT)) for count in own] for own in sides)
            shift = Shift(ours, theirs, _LEAST, _OF_COUNTS + edges + min(redone, _OF_TIMES))
            yield Change(name, "count", fmean(sides[0]), fmean(sides[1]), shift)


def _violations(repeats: Repeats) -> list[Tally]:
    """Each trial's violations; none unless the design was violated unexpectedly."""
    summaries = [trial.summary for trial in repeats.ran if trial.summary.scheduled]
    if not any(s.verdict == "violated" and not s.expected for s in summaries):
        return []
    return [Tally(min(sum(s.violations.values()), s.scheduled), s.scheduled) for s in summaries]

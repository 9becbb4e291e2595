"""Which differences between designs are more than noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from harness.analysis.figures import JUDGEABLE
from harness.analysis.repeats import Repeats
from harness.analysis.statistics.fixed import (
    CONFIDENCE,
    clear,
    gap_p_value,
    log_ms,
    p_value,
    pooled,
    share_gap_p_value,
    share_p_value,
    tally_p_value,
)
from harness.analysis.statistics.sequential import corrected
from harness.analysis.study import Comparison

_ALWAYS_COMPARED = ("goodput", "reply_p50", "reply_p99")
# The chance of a false lead anywhere in a report. It is half the 5% that is promised for a false
# winner, because the tests are approximate with few repeats.
_LEAD_RISK = 0.025
# One repeat says nothing of the spread, and one stall can cost a trial a tenth of its operations.
_LEAST_GAP_OF_ONE_REPEAT = 1 / 3


@dataclass(frozen=True)
class Difference:
    measure: str
    designs: tuple[str, str]
    better: str | None  # None: no clear difference
    across_settings: bool  # still clear after allowing for the comparisons at every other setting


@dataclass(frozen=True)
class Lead:
    """A difference on an objective that is clear enough to pick a winner."""

    measure: str
    design: str
    rival: str
    rival_missed: bool


@dataclass(frozen=True)
class _Test:
    comparison: Comparison
    name: str
    designs: tuple[str, str]
    better: Repeats
    worse: Repeats
    p: float | None  # None with one repeat

    def allowing_for_looks(self, p: float) -> float:
        both = self.better, self.worse
        return corrected(p, max(len(own.ran) for own in both)) if any(own.adaptive for own in both) else p

    @property
    def across_limit(self) -> bool:
        return (self.better.objective(self.name), self.worse.objective(self.name)) == ("met", "missed")


class Significance:
    """The differences and leads among the candidates of each comparison."""

    def __init__(self, comparisons: Sequence[Comparison]) -> None:
        self.differences: dict[Comparison, list[Difference]] = {each: [] for each in comparisons}
        self.leads: dict[Comparison, list[Lead]] = {each: [] for each in comparisons}
        tests = [
            _test(comparison, name, first, second)
            for comparison in comparisons
            for first, second in combinations(comparison.candidates, 2)
            for name in JUDGEABLE
            if name in _ALWAYS_COMPARED or name in first.limits or not first.limits
            if first.judged(name) and second.judged(name)
        ]
        repeated = {test: test.allowing_for_looks(test.p) for test in tests if test.p is not None}
        overall = _clear(repeated)
        here: set[_Test] = set()
        for comparison in comparisons:
            here |= _clear({test: p for test, p in repeated.items() if test.comparison is comparison})
        for test in repeated:
            better = test.better.design if test in here else None
            self.differences[test.comparison].append(
                Difference(test.name, test.designs, better, test in overall)
            )
        # Where two figures are the same throughout, chance has made no lead to allow for.
        objectives = {
            test: test.allowing_for_looks(_lead_p(test))
            for test in tests
            if test.name in test.better.limits and test.name in test.worse.limits
            if len({*test.better.judged(test.name), *test.worse.judged(test.name)}) > 1
        }
        leading = _clear(objectives, _LEAD_RISK)
        for test in objectives:
            if test in leading and (test.across_limit or test in here):
                lead = Lead(test.name, test.better.design, test.worse.design, test.across_limit)
                self.leads[test.comparison].append(lead)


def _clear(p_values: dict[_Test, float], risk: float = 1 - CONFIDENCE) -> set[_Test]:
    return {test for test, found in zip(p_values, clear(list(p_values.values()), risk), strict=True) if found}


def _test(comparison: Comparison, name: str, first: Repeats, second: Repeats) -> _Test:
    better, worse = sorted((first, second), key=lambda repeats: _rank(repeats, name))
    p = None
    if len(first.judged(name)) > 1 and len(second.judged(name)) > 1:
        p = _p(name, better, worse)
    return _Test(comparison, name, (first.design, second.design), better, worse, p)


def _rank(repeats: Repeats, name: str) -> tuple[float, float]:
    """A key that sorts the better design first."""
    measure, values = JUDGEABLE[name], repeats.judged(name)
    if math.inf in values:
        return math.inf, repeats.failed(name)
    mean = fmean(map(log_ms, values) if measure.unit == "ms" else values)
    return -mean if measure.more_is_better else mean, 0.0


def _flattered(name: str, better: Repeats, worse: Repeats) -> bool:
    """Whether the better figure may be so only because operations failed, or the trial ended."""
    fails_more = better.failed("reply_p99") > worse.failed("reply_p99") + 0.01
    return (JUDGEABLE[name].flattered_by_failing and fails_more) or better.never_ended(name)


def _p(name: str, better: Repeats, worse: Repeats) -> float:
    measure, ours, theirs = JUDGEABLE[name], better.judged(name), worse.judged(name)
    if _flattered(name, better, worse):
        return 1.0
    if measure.out_of:
        return max(p_value(ours, theirs, "share"), share_p_value(better.tallies(name), worse.tallies(name)))
    if math.inf not in theirs:
        return p_value(ours, theirs, measure.unit)
    # A percentile leaps to infinity at one failure too many, so the shares are compared instead.
    finite, p = [value for value in theirs if value != math.inf], 1.0
    if math.inf not in ours or not finite:
        p = _fewer_p(name, better, worse)
    if len(finite) > 1 and min(finite) > max(ours):
        p = min(p, p_value(ours, finite, "ms"))
    return p


def _fewer_p(name: str, better: Repeats, worse: Repeats) -> float:
    ours, theirs = better.tallies(name), worse.tallies(name)
    fewer = pooled(ours).share < pooled(theirs).share
    return share_p_value(ours, theirs) if fewer else 1.0


def _lead_p(test: _Test) -> float:
    name, better, worse = test.name, test.better, test.worse
    if _flattered(name, better, worse):
        return 1.0
    if not test.across_limit:
        return 1.0 if test.p is None else test.p
    measure, ours, theirs = JUDGEABLE[name], better.judged(name), worse.judged(name)
    if test.p is None:
        if not measure.out_of:
            return 1.0
        few, many = (pooled(repeats.tallies(name)) for repeats in (better, worse))
        return tally_p_value(few, many) if many.share - few.share >= _LEAST_GAP_OF_ONE_REPEAT else 1.0
    # One very bad repeat widens the rival's spread, which must not save it.
    if measure.out_of or min(theirs) == math.inf:
        gap = share_gap_p_value(better.tallies(name), worse.tallies(name))
        return min(gap, _fewer_p(name, better, worse))
    return min(test.p, gap_p_value(ours, theirs))

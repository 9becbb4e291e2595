"""Which differences between protocols are more than noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from harness.analysis.judging.group import Group
from harness.analysis.judging.metrics import METRICS
from harness.analysis.statistics import fixed as statistics
from harness.analysis.statistics.fixed import clear, p_value, share_p_value
from harness.analysis.statistics.sequential import corrected

_ALWAYS_COMPARED = ("goodput", "reply_p50", "reply_p99")
# The chance of a false lead anywhere in a report. It is half the 5% that is promised for a false
# winner, because the tests are approximate with few repeats.
_LEAD_RISK = 0.025
# One repeat says nothing of the spread, and one stall can cost a trial a tenth of its operations.
_LEAST_GAP_OF_ONE_REPEAT = 1 / 3


@dataclass(frozen=True)
class Difference:
    metric: str
    protocols: tuple[str, str]
    better: str | None  # None: no clear difference
    across_settings: bool  # still clear after allowing for the comparisons at every other setting


@dataclass(frozen=True)
class Lead:
    """A difference on an objective that is clear enough to pick a winner."""

    metric: str
    protocol: str
    rival: str
    rival_missed: bool


@dataclass(frozen=True)
class _Test:
    setting: int
    metric: str
    protocols: tuple[str, str]
    better: Group
    worse: Group
    p: float | None  # None with one repeat

    def allowing_for_looks(self, p: float) -> float:
        groups = self.better, self.worse
        return corrected(p, max(len(g.ran) for g in groups)) if any(g.adaptive for g in groups) else p

    @property
    def across_limit(self) -> bool:
        return (self.better.objective(self.metric), self.worse.objective(self.metric)) == ("met", "missed")


def compare(settings: Sequence[Sequence[Group]]) -> list[tuple[list[Difference], list[Lead]]]:
    """For the candidates at each setting, their differences and their leads."""
    tests = [
        _test(index, name, first, second)
        for index, candidates in enumerate(settings)
        for first, second in combinations(candidates, 2)
        for name in METRICS
        if name in _ALWAYS_COMPARED or name in first.limits
        if first.judged(name) and second.judged(name)
    ]
    found: list[tuple[list[Difference], list[Lead]]] = [([], []) for _ in settings]
    repeated = {test: test.allowing_for_looks(test.p) for test in tests if test.p is not None}
    overall = dict(zip(repeated, clear(list(repeated.values())), strict=True))
    here: dict[_Test, bool] = {}
    for index in range(len(settings)):
        own = {test: p for test, p in repeated.items() if test.setting == index}
        here |= zip(own, clear(list(own.values())), strict=True)
    for test in repeated:
        better = test.better.protocol if here[test] else None
        found[test.setting][0].append(Difference(test.metric, test.protocols, better, overall[test]))
    # Where two figures are the same throughout, chance has made no lead to allow for.
    objectives = [
        test
        for test in tests
        if test.metric in test.better.limits and test.metric in test.worse.limits
        if len({*test.better.judged(test.metric), *test.worse.judged(test.metric)}) > 1
    ]
    p_values = [test.allowing_for_looks(_lead_p(test)) for test in objectives]
    for test, leads in zip(objectives, clear(p_values, _LEAD_RISK), strict=True):
        if leads and (test.across_limit or here.get(test)):
            lead = Lead(test.metric, test.better.protocol, test.worse.protocol, test.across_limit)
            found[test.setting][1].append(lead)
    return found


def _test(setting: int, name: str, first: Group, second: Group) -> _Test:
    better, worse = sorted((first, second), key=lambda group: _rank(group, name))
    p = None
    if first.judged(name)[1:] and second.judged(name)[1:]:
        p = _p(name, better, worse)
    return _Test(setting, name, (first.protocol, second.protocol), better, worse, p)


def _rank(group: Group, name: str) -> tuple[float, float]:
    """The lower the better."""
    metric, values = METRICS[name], group.judged(name)
    if math.inf in values:
        return math.inf, group.failed(name)
    mean = fmean(map(statistics.log_ms, values) if metric.unit == "ms" else values)
    return -mean if metric.more_is_better else mean, 0.0


def flattered(name: str, better: Group, worse: Group) -> bool:
    fails_more = better.failed("reply_p99") > worse.failed("reply_p99") + 0.01
    return (METRICS[name].flattered_by_failing and fails_more) or better.never_ended(name)


def _p(name: str, better: Group, worse: Group) -> float:
    metric, ours, theirs = METRICS[name], better.judged(name), worse.judged(name)
    if flattered(name, better, worse):
        return 1.0
    if metric.out_of:
        return max(p_value(ours, theirs, "share"), share_p_value(better.tallies(name), worse.tallies(name)))
    if math.inf not in theirs:
        return p_value(ours, theirs, metric.unit)
    # A percentile leaps to infinity at one failure too many, so the shares are compared instead.
    finite, p = [value for value in theirs if value != math.inf], 1.0
    if math.inf not in ours or not finite:
        p = _fewer_p(name, better, worse)
    if finite[1:] and min(finite) > max(ours):
        p = min(p, p_value(ours, finite, "ms"))
    return p


def _fewer_p(name: str, better: Group, worse: Group) -> float:
    ours, theirs = better.tallies(name), worse.tallies(name)
    fewer = statistics.pooled(ours).share < statistics.pooled(theirs).share
    return share_p_value(ours, theirs) if fewer else 1.0


def _lead_p(test: _Test) -> float:
    name, better, worse = test.metric, test.better, test.worse
    if flattered(name, better, worse):
        return 1.0
    if not test.across_limit:
        return 1.0 if test.p is None else test.p
    metric, ours, theirs = METRICS[name], better.judged(name), worse.judged(name)
    if test.p is None:
        if not metric.out_of:
            return 1.0
        few, many = (statistics.pooled(group.tallies(name)) for group in (better, worse))
        return (
            statistics.tally_p_value(few, many) if many.share - few.share >= _LEAST_GAP_OF_ONE_REPEAT else 1.0
        )
    # One very bad repeat widens the rival's spread, which must not save it.
    if metric.out_of or min(theirs) == math.inf:
        gap = statistics.share_gap_p_value(better.tallies(name), worse.tallies(name))
        return min(gap, _fewer_p(name, better, worse))
    return min(test.p, statistics.gap_p_value(ours, theirs))

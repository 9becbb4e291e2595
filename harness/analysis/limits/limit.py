"""The trials of a search, as each design's limit along the searched key."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from statistics import fmean
from typing import Literal

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.causes import Cause, GrowingQueue, HotLock, causes_of_miss
from harness.analysis.labels import Labels, identity
from harness.analysis.limits.bracket import Bracket, Point, ladder
from harness.analysis.repeats import Repeats
from harness.analysis.skew import hottest_share, skew_for, skewed_ranks
from harness.analysis.statistics.sequential import Samples, Status, growth_margin, outlook
from harness.runfolder.records import Run, SearchRange

Finding = Literal[
    "bracketed",  # to within a factor of 1.5, or between neighbouring values
    "machine",  # less closely, since only this machine's CPU stops it
    "open",  # less closely for want of time, or not on both sides
    "beyond-hard",  # it meets the objectives even at the hard end
    "before-easy",  # it misses them even at the easy end
    "not-monotonic",  # it meets them at a harder value than one at which it misses them
    "violated",
    "inconclusive",  # its trials could not be judged
    "not-applicable",
]
_MOST_UNJUDGED = 2  # values, after which a search is given up


@dataclass(frozen=True, eq=False)
class Tried:
    """One design at one value: its full trials, or while it has none, its short ones."""

    value: float
    repeats: Repeats
    short: bool

    @cached_property
    def growth(self) -> Samples | None:
        found = [(t.summary.queue_growth, t.summary.judged["reply_p99"].count) for t in self.repeats.ran]
        margins = [growth_margin(growth, count) for growth, count in found if growth is not None]
        return Samples(margins) if margins else None

    @cached_property
    def queue(self) -> Status:
        """Whether the queue was steady, judged like one more objective."""
        return self.growth.status(len(self.repeats.limits)) if self.growth else "met"

    @cached_property
    def status(self) -> Status:
        if self.repeats.verdict == "violated":
            return "missed"
        if self.short:
            return "unclear"
        both = {self.repeats.status, self.queue}
        if "missed" in both:
            return "missed"
        return "met" if both == {"met"} else "unclear"

    @cached_property
    def point(self) -> Point:
        repeats = self.repeats
        measured = [samples for samples in (*map(repeats.samples, repeats.limits), self.growth) if samples]
        over, needed = outlook(measured, count=False) if measured else (False, math.inf)
        over = over or self.status == "missed"
        needed = math.inf if repeats.undecidable and not over else needed
        # A steady queue is no sign of how far off the limit is.
        margin = max((each.mean for each in measured if each.over or each is not self.growth), default=0.0)
        return Point(self.value, self.status, over, margin, needed, 0 if self.short else len(repeats.ran))


@dataclass(eq=False)
class Limit:
    design: str
    range: SearchRange
    trials: list[AnalysedTrial] = field(default_factory=list)

    @cached_property
    def every(self) -> Repeats:
        """All its trials, of whatever value: for their verdicts and faults, not for their figures."""
        return Repeats(self.design, self.trials)

    @cached_property
    def tried(self) -> dict[float, Tried]:
        """By value, the easiest first."""
        found: dict[float, dict[bool, list[AnalysedTrial]]] = {}
        for each in self.every.ran:
            if at := each.trial.search:
                found.setdefault(at.value, {}).setdefault(at.short, []).append(each)
        return {
            value: Tried(value, Repeats(self.design, found[value][short]), short)
            for value in sorted(found, reverse=self.range.easy > self.range.hard)
            for short in [min(found[value])]
        }

    @cached_property
    def bracket(self) -> Bracket:
        """A skew is shown as the hottest value's share, so its rungs and factors go by that."""
        easy, hard = self.range.easy, self.range.hard
        size: Callable[[float], float] = float
        if ranks := skewed_ranks(self.range.key, self.trials[0].trial):
            size = partial(hottest_share, ranks)
            shares = ladder(size(easy), size(hard))[1:-1]
            inner = [skew_for(ranks, share, max(easy, hard)) for share in shares]
        else:
            inner = list(ladder(easy, hard, whole=self.range.is_whole))
        rungs = sorted({easy, hard, *inner, *self.tried}, reverse=easy > hard)
        return Bracket(rungs, [tried.point for tried in self.tried.values()], size)

    @property
    def meets(self) -> float | None:
        return self.bracket.meets

    @property
    def misses(self) -> float | None:
        return self.bracket.misses

    @property
    def likely_miss(self) -> float | None:
        """The easiest value inside its bracket whose trials lean to a miss."""
        if self.meets is None or self.misses is None:
            return None
        low, high = sorted((self.meets, self.misses))
        return next((at for at, tried in self.tried.items() if low < at < high and tried.point.over), None)

    @cached_property
    def causes(self) -> tuple[Cause, ...]:
        """The causes at its easiest clear miss."""
        if self.misses is None or self.every.verdict == "violated":
            return ()
        tried = self.tried[self.misses]
        found = self._causes_at(self.misses, self.meets)
        if tried.queue == "missed":
            return GrowingQueue(fmean(trial.summary.queue_growth or 0 for trial in tried.repeats.ran)), *found
        return found

    @cached_property
    def machine_bound(self) -> bool:
        """Whether this machine's CPU stops it, and no lock does. It goes by hints until an end is clear."""
        points = self.bracket.at.values()
        missed = (point.value for point in points if point.over and self.misses in (None, point.value))
        met = (point.value for point in points if not point.over and self.meets in (None, point.value))
        if (value := next(missed, None)) is None:
            return False
        causes = self._causes_at(value, next(met, None))
        return bool(causes) and not any(isinstance(cause, HotLock) for cause in causes)

    @cached_property
    def finding(self) -> Finding:
        bracket = self.bracket
        if self.trials and not self.every.ran:
            return "not-applicable"
        if self.every.verdict == "violated":
            return "violated"
        if not bracket.monotonic:
            return "not-monotonic"
        if bracket.tight(bracket.low, bracket.high):
            if self.meets is None:
                return "before-easy"
            return "beyond-hard" if self.misses is None else "bracketed"
        unjudged = [t for t in self.tried.values() if t.repeats.undecidable and not t.point.over]
        if len(unjudged) >= _MOST_UNJUDGED:
            return "inconclusive"
        return "machine" if None not in (self.meets, self.misses) and self.machine_bound else "open"

    def _causes_at(self, value: float, met: float | None) -> tuple[Cause, ...]:
        calm = self.tried[met].repeats.ran if met and self.range.key == "load.rate" else []
        return causes_of_miss(self.tried[value].repeats.ran, calm)


@dataclass(eq=False)
class Search:
    labels: Labels  # the case and the swept keys; not the searched one
    range: SearchRange
    limits: dict[str, Limit] = field(default_factory=dict)  # by design

    @property
    def candidates(self) -> list[Limit]:
        return [limit for limit in self.limits.values() if limit.every.candidate]

    @property
    def parted(self) -> bool:
        """Whether one design clearly goes further than each of its rivals, and has any."""
        safe = [limit.bracket for limit in self.candidates if limit.finding != "violated"]
        ahead = (all(ours.outlasts(rival) for rival in safe if rival is not ours) for ours in safe)
        return len(safe) > 1 and any(ahead)


def searches(runs: Sequence[Run], trials: Sequence[AnalysedTrial]) -> list[Search]:
    """The searches among these trials. Each run chose its own, so those of joined runs are never pooled."""
    found: dict[str, Search] = {}
    several = len({each.run for each in trials if each.trial.search}) > 1
    named = len({run.scenario for run in runs if run.command != "crash"}) > 1
    for each in trials:
        if at := each.trial.search:
            labels = {"scenario": runs[each.run].scenario} if named else {}
            labels |= {key: value for key, value in each.trial.settings.items() if key != at.range.key}
            labels |= {"run": str(each.run + 1)} if several else {}
            search = found.setdefault(identity(labels), Search(labels, at.range))
            search.limits.setdefault(each.design, Limit(each.design, at.range)).trials.append(each)
    return list(found.values())

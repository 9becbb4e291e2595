"""The trials of a search, as each design's limit along the searched key."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.causes import Cause, GrowingQueue, causes_of_miss
from harness.analysis.labels import Labels, identity
from harness.analysis.limits.bracket import Bracket, Point, ladder
from harness.analysis.repeats import Repeats
from harness.analysis.statistics.sequential import Samples, Status, growth_margin, outlook
from harness.runfolder.records import Run, SearchRange

Finding = Literal[
    "bracketed",  # to within a quarter, or between neighbouring values
    "open",  # less closely than that, or not on both sides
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
        return Point(self.value, self.status, over, needed, 0 if self.short else len(repeats.ran))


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
        rungs = {*ladder(self.range.easy, self.range.hard, whole=self.range.is_whole), *self.tried}
        points = [tried.point for tried in self.tried.values()]
        return Bracket(sorted(rungs, reverse=self.range.easy > self.range.hard), points)

    @property
    def meets(self) -> float | None:
        return self.bracket.meets

    @property
    def misses(self) -> float | None:
        return self.bracket.misses

    @cached_property
    def causes(self) -> tuple[Cause, ...]:
        """The causes at its easiest clear miss."""
        if self.misses is None or self.every.verdict == "violated":
            return ()
        tried = self.tried[self.misses]
        calm = self.tried[self.meets].repeats.ran if self.meets and self.range.key == "load.rate" else []
        found = causes_of_miss(tried.repeats.ran, calm)
        if tried.queue == "missed":
            return GrowingQueue(fmean(trial.summary.queue_growth or 0 for trial in tried.repeats.ran)), *found
        return found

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
        return "inconclusive" if len(unjudged) >= _MOST_UNJUDGED else "open"


@dataclass(eq=False)
class Search:
    labels: Labels  # the case and the swept keys; not the searched one
    range: SearchRange
    limits: dict[str, Limit] = field(default_factory=dict)  # by design

    @property
    def candidates(self) -> list[Limit]:
        return [limit for limit in self.limits.values() if limit.every.candidate]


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

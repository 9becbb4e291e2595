"""The trials of a search, as each protocol's limit along the searched key."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.group import Group
from harness.analysis.judging.repeats import identity
from harness.analysis.limits.bracket import Bracket, Point, ladder
from harness.analysis.statistics.sequential import Samples, Status, growth_margin, outlook
from harness.analysis.wording import duration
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
_MOST_UNJUDGED = 2  # trials, after which a search is given up


@dataclass(frozen=True, eq=False)
class Tried:
    """One protocol at one value: its full trials, or while it has none, its short ones."""

    value: float
    group: Group
    short: bool

    @cached_property
    def growth(self) -> Samples | None:
        found = [(e.summary.queue_growth, e.summary.judged["reply_p99"].count) for e in self.group.ran]
        margins = [growth_margin(growth, count) for growth, count in found if growth is not None]
        return Samples(margins) if margins else None

    @cached_property
    def queue(self) -> Status:
        """A steady queue is judged like one more objective."""
        return self.growth.status(len(self.group.limits)) if self.growth else "met"

    @cached_property
    def status(self) -> Status:
        if self.group.verdict == "violated":
            return "missed"
        if self.short:
            return "unclear"
        both = {self.group.status, self.queue}
        return "missed" if "missed" in both else "met" if both == {"met"} else "unclear"

    @cached_property
    def point(self) -> Point:
        group = self.group
        measured = [samples for samples in (*map(group.samples, group.limits), self.growth) if samples]
        over, needed = outlook(measured, count=False) if measured else (False, math.inf)
        over = over or self.status == "missed"
        needed = math.inf if group.undecidable and not over else needed
        return Point(self.value, self.status, over, needed, 0 if self.short else len(group.ran))


@dataclass(eq=False)
class Limit:
    protocol: str
    range: SearchRange
    entries: list[Entry] = field(default_factory=list)

    @cached_property
    def group(self) -> Group:
        """All its trials, of whatever value: for their verdicts and faults, not for their figures."""
        return Group(self.protocol, self.entries)

    @cached_property
    def tried(self) -> dict[float, Tried]:
        """The easiest first."""
        found: dict[float, dict[bool, list[Entry]]] = {}
        for entry in self.group.ran:
            if at := entry.trial.search:
                found.setdefault(at.value, {}).setdefault(at.short, []).append(entry)
        return {
            value: Tried(value, Group(self.protocol, found[value][short]), short)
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
    def finding(self) -> Finding:
        bracket = self.bracket
        if self.entries and not self.group.ran:
            return "not-applicable"
        if any(entry.summary.verdict == "violated" for entry in self.entries):
            return "violated"
        if not bracket.monotonic:
            return "not-monotonic"
        if bracket.tight(bracket.low, bracket.high):
            return (
                "before-easy" if self.meets is None else "beyond-hard" if self.misses is None else "bracketed"
            )
        unjudged = [t for t in self.tried.values() if t.group.undecidable and not t.point.over]
        return "inconclusive" if len(unjudged) >= _MOST_UNJUDGED else "open"

    def text(self, value: float) -> str:
        """A value of the key, as a reader would say it."""
        if self.range.is_duration:
            return duration(value * 1000).replace(".0 ", " ").replace(".00 ", " ")
        return f"{value:,g}{'/s' * self.range.key.endswith('.rate')}"

    @property
    def standing(self) -> str:
        """What is known, as the rest of a sentence that begins with the protocol."""
        meets, misses = (value is not None and self.text(value) for value in (self.meets, self.misses))
        match self.finding:
            case "not-applicable":
                return "cannot run this workload"
            case "violated":
                return f"was violated, so its search stopped at {self._violated_at()}"
            case "beyond-hard":
                return f"meets the objectives even at {meets}, the hard end of the range"
            case "before-easy":
                return f"misses the objectives even at {misses}, the easy end of the range"
            case "not-monotonic":
                return f"misses the objectives at {misses} but meets them at {meets}, so it has no one limit"
        if meets and misses:
            return f"meets the objectives at {meets} and misses them at {misses}"
        if meets:
            return f"meets the objectives at {meets}, and has no clear miss"
        return (
            f"misses the objectives at {misses}, and clearly meets them nowhere"
            if misses
            else "has no clear result yet"
        )

    def _violated_at(self) -> str:
        violated = (entry.trial.search for entry in self.entries if entry.summary.verdict == "violated")
        return self.text(next(at.value for at in violated if at))


@dataclass(eq=False)
class Search:
    labels: dict[str, Any]  # the case and the swept keys; not the searched one
    range: SearchRange
    limits: dict[str, Limit] = field(default_factory=dict)  # by protocol

    @property
    def candidates(self) -> list[Limit]:
        return [limit for limit in self.limits.values() if limit.group.candidate]


def searches(runs: Sequence[Run], entries: Sequence[Entry]) -> list[Search]:
    """Each run chose its own trials, so those of joined runs are never pooled."""
    found: dict[str, Search] = {}
    several = len({entry.run for entry in entries if entry.trial.search}) > 1
    named = len({run.scenario for run in runs if run.command != "crash"}) > 1
    for entry in entries:
        if at := entry.trial.search:
            labels = {"scenario": runs[entry.run].scenario} if named else {}
            labels |= {key: value for key, value in entry.trial.settings.items() if key != at.range.key}
            labels |= {"run": str(entry.run + 1)} if several else {}
            search, protocol = (
                found.setdefault(identity(labels), Search(labels, at.range)),
                entry.trial.protocol,
            )
            search.limits.setdefault(protocol, Limit(protocol, at.range)).entries.append(entry)
    return list(found.values())

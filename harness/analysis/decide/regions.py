"""Where each design stands. Fixed settings, sweeps and searches all become regions, so one rule serves."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from harness.analysis.causes import Cause, causes_of_miss
from harness.analysis.labels import Labels, identity
from harness.analysis.limits.limit import Limit, Search
from harness.analysis.repeats import Judgement, Repeats
from harness.analysis.study import Comparison, Study

Place = Literal["meets", "misses", "unclear", "violated", "not-run"]
_PLACES: dict[str | None, Place] = {"met": "meets", "missed": "misses", "unclear": "unclear", None: "not-run"}
_NAMES = ("scenario", "case")  # labels that name a case, and so are never swept


@dataclass(frozen=True)
class Standing:
    """One design in one region."""

    status: Place
    # What it rests on: the repeats at each of the region's values, or in a search at one end of its bracket.
    repeats: tuple[Repeats, ...]
    causes: tuple[Cause, ...] = ()  # of a miss, at the first of those
    obstacle: str | None = None  # why it cannot run there

    @property
    def shortfalls(self) -> list[Judgement]:
        """The objectives that it missed or is unclear on, at the first of its values."""
        wanted = "missed" if self.status == "misses" else "unclear"
        return [each for own in self.repeats[:1] for each in own.judgements if each.status == wanted]


@dataclass(frozen=True, eq=False)
class Region:
    """One setting, or neighbouring values of a sweep or a search at which every design stands the same."""

    labels: Labels  # what was held fixed
    key: str | None  # what was varied
    values: tuple[Any, ...]  # of that key, as written; in a search numbers, with durations in seconds
    standings: dict[str, Standing]  # by design, without controls
    comparisons: tuple[Comparison, ...] = ()  # one for each value, unless it is of a search
    search: Search | None = None

    def with_status(self, status: Place) -> list[str]:
        return [design for design, standing in self.standings.items() if standing.status == status]

    def status(self, design: str) -> Place:
        return self.standings[design].status if design in self.standings else "not-run"


@dataclass(frozen=True, eq=False)
class Case:
    """The regions along one varied key, or the only region of a setting."""

    labels: Labels
    key: str | None
    regions: tuple[Region, ...]
    objectives: dict[str, float]  # each one's limit, in its measure's unit
    search: Search | None = None

    @property
    def too_close(self) -> bool:
        """Whether a search found a limit of each design, and none meets at a value where another misses."""
        limits = self.search.candidates if self.search else []
        if len(limits) < 2 or any(each.finding not in ("bracketed", "machine", "open") for each in limits):
            return False
        known = all(each.meets is not None and each.misses is not None for each in limits)
        return known and not any(r.with_status("meets") and r.with_status("misses") for r in self.regions)


def cases(study: Study) -> list[Case]:
    """All in which some design other than a control was held against objectives, in the run's order."""
    judged = [each for each in study.comparisons if any(own.limits for own in each.candidates)]
    sweeps: dict[str, list[Comparison]] = {}
    for comparison in judged:
        key = _swept(comparison)
        held = {name: value for name, value in comparison.labels.items() if name != key}
        sweeps.setdefault(identity(held | {"": [key, comparison.candidates[0].limits]}), []).append(
            comparison
        )
    found = [_searched(search) for search in study.searches if search.candidates]
    return found + [sweep(comparisons) for comparisons in sweeps.values()]


def sweep(comparisons: Sequence[Comparison]) -> Case:
    """The case of comparisons that differ in their last swept key alone."""
    key = _swept(comparisons[0]) if len(comparisons) > 1 else None
    labels = {name: value for name, value in comparisons[0].labels.items() if name != key}
    regions = []
    for _, run in groupby(comparisons, _statuses):
        alike = tuple(run)
        values = tuple(each.labels[key] for each in alike) if key else ()
        standings = {name: _standing([each.repeats[name] for each in alike]) for name in _statuses(alike[0])}
        regions.append(Region(labels, key, values, standings, alike))
    return Case(labels, key, tuple(regions), comparisons[0].candidates[0].limits)


def _swept(comparison: Comparison) -> str | None:
    keys = [key for key in comparison.trials[0].trial.settings if key not in _NAMES]
    return keys[-1] if keys else None


def _status(repeats: Repeats) -> Place:
    return "violated" if repeats.verdict == "violated" else _PLACES[repeats.status]


def _statuses(comparison: Comparison) -> dict[str, Place]:
    return {name: _status(own) for name, own in comparison.repeats.items() if not own.control}


def _standing(repeats: Sequence[Repeats]) -> Standing:
    first, status = repeats[0], _status(repeats[0])
    causes = causes_of_miss(first.ran) if status == "misses" else ()
    return Standing(status, tuple(repeats), causes, None if first.ran else first.trials[0].summary.why)


def _searched(search: Search) -> Case:
    span, limits = search.range, [limit for limit in search.limits.values() if not limit.every.control]
    tried = {span.easy, *(value for limit in limits for value in limit.tried)}
    regions = []
    for _, run in groupby(
        sorted(tried, reverse=span.easy > span.hard), lambda value: [_along(each, value) for each in limits]
    ):
        values = tuple(run)
        standings = {limit.design: _standing_along(limit, values) for limit in limits}
        regions.append(Region(search.labels, span.key, values, standings, search=search))
    return Case(search.labels, span.key, tuple(regions), search.candidates[0].every.limits, search)


def _along(limit: Limit, value: float) -> Place:
    """A design meets at values easier than one where it met, and misses at those harder than a miss."""
    if limit.finding == "not-applicable":
        return "not-run"
    if limit.finding == "violated":
        return "violated"
    if limit.finding == "not-monotonic":
        return "unclear"
    if limit.meets is not None and limit.bracket.reaches(limit.meets, value):
        return "meets"
    if limit.misses is not None and limit.bracket.reaches(value, limit.misses):
        return "misses"
    return "unclear"


def _standing_along(limit: Limit, values: Sequence[float]) -> Standing:
    status = _along(limit, values[0])
    if status == "meets" and limit.meets is not None:
        return Standing(status, (limit.tried[limit.meets].repeats,))
    if status == "misses" and limit.misses is not None:
        return Standing(status, (limit.tried[limit.misses].repeats,), limit.causes)
    if status == "not-run":
        return Standing(status, (), obstacle=limit.trials[0].summary.why)
    tried = [limit.tried[value] for value in values if value in limit.tried]
    if status == "violated":
        return Standing(status, tuple(each.repeats for each in tried if each.repeats.verdict == "violated"))
    return Standing(status, tuple(each.repeats for each in tried if not each.short))

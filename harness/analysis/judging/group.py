"""The repeats of one protocol at one setting, judged against the objectives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harness.analysis.judging import metrics
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.metrics import METRICS
from harness.analysis.statistics.fixed import (
    Estimate,
    Tally,
    angle,
    beyond_chance,
    enough_for,
    estimate,
    log_ms,
    pooled,
    side,
)
from harness.analysis.statistics.sequential import Samples, share_margin, time_margin
from harness.analysis.summary import Timing
from harness.analysis.wording import percent

VERDICTS = ("violated", "inconclusive", "consistent", "not-applicable")  # the worst first


def worst_verdict(entries: Sequence[Entry]) -> str:
    return VERDICTS[min(VERDICTS.index(entry.summary.verdict) for entry in entries)]


@dataclass(eq=False)
class Group:
    protocol: str
    entries: list[Entry] = field(default_factory=list)

    @property
    def ran(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.trial.not_applicable is None]

    @cached_property
    def control(self) -> bool:
        return any(entry.trial.control for entry in self.entries)

    @cached_property
    def verdict(self) -> str:
        return worst_verdict(self.entries)

    @cached_property
    def adaptive(self) -> bool:
        return any(entry.trial.adaptive for entry in self.entries)

    @property
    def candidate(self) -> bool:
        return not self.control and self.verdict != "not-applicable"

    @cached_property
    def limits(self) -> dict[str, float]:
        """The objectives, in their metrics' units."""
        slo = self.entries[0].trial.slo
        return {
            name: round(slo[name] * (1000 if metric.unit == "ms" else 1), 9)
            for name, metric in METRICS.items()
            if name in slo
        }

    def exists(self, name: str) -> bool:
        return any(METRICS[name].of(entry.summary) is not None for entry in self.entries)

    def values(self, name: str) -> list[float]:
        """Each repeat's figure, as it was measured."""
        metric = METRICS[name]
        found = [metric.of(e.summary) for e in self.ran if metric.measure not in e.summary.unmeasured]
        return [value or 0.0 for value in found if value is not None or metric.maximum]

    def judged(self, name: str) -> list[float]:
        """Each repeat's figure, with failed operations slower than any other."""
        return [value for entry in self.ran if (value := metrics.judged(name, entry.summary)) is not None]

    def tallies(self, name: str) -> list[Tally]:
        return [found for entry in self.ran if (found := metrics.against(name, entry.summary)).total]

    def samples(self, name: str) -> Samples | None:
        """The repeats against an objective, for the rule that allows for many looks."""
        metric, limit, values = METRICS[name], self.limits[name], self.judged(name)
        if not values:
            return None
        if metric.maximum:
            return Samples([time_margin(value, limit) for value in values], every=True)
        allowance, tallies = metric.allowance(limit), self.tallies(name)
        margins = [
            time_margin(value, limit)
            if metric.percentile and value < math.inf
            else share_margin(tally.share, allowance)
            for value, tally in zip(values, tallies, strict=True)
        ]
        return Samples(margins, pooled(tallies), allowance)

    @property
    def undecidable(self) -> bool:
        """Whether something other than noise keeps it from meeting the objectives."""
        return self.verdict == "inconclusive" or any(
            not self.judged(name) or self.never_ended(name) or self.mostly_failed(name)
            for name in self.limits
        )

    def failed(self, name: str) -> float:
        """The share of a percentile's operations that were aborted or got no answer."""
        found = [entry.summary.judged[name] for entry in self.ran]
        return sum(one.failed for one in found) / (sum(one.count for one in found) or 1)

    def mostly_failed(self, name: str) -> bool:
        """Whether a figure may be low only because most operations failed."""
        return METRICS[name].flattered_by_failing and self.failed("reply_p99") > 0.5

    def estimate(self, name: str) -> Estimate | None:
        values = self.values(name)
        return estimate(values, METRICS[name].unit) if values else None

    def timings(self, measure: str) -> list[Timing]:
        return [timing for entry in self.entries if (timing := entry.summary.timing(measure))]

    def too_few(self, name: str) -> bool:
        metric = METRICS[name]
        return bool(metric.percentile) and any(
            metric.statistic in t.too_few_for for t in self.timings(metric.measure)
        )

    def never_ended(self, name: str) -> bool:
        """Whether a longest time is only an age, because the trial ended first."""
        metric = METRICS[name]
        return metric.maximum and any(timing.open for timing in self.timings(metric.measure))

    def samples_needed(self, name: str) -> int | None:
        """How many samples an objective needs over all repeats, if it has fewer."""
        metric = METRICS[name]
        if not (metric.percentile or metric.out_of):
            return None
        needed = enough_for(metric.allowance(self.limits[name]))
        return needed if pooled(self.tallies(name)).total < needed else None

    def basis(self, name: str) -> str:
        """In a few words, what an objective was judged on."""
        metric, values = METRICS[name], self.judged(name)
        if not values:
            return "not measured"
        if (needed := self.samples_needed(name)) and self.objective(name) == "unclear":
            return f"too few samples: {pooled(self.tallies(name)).total:,} of the {needed:,} needed"
        if self.mostly_failed(name) and self.objective(name) == "unclear":
            return f"{percent(self.failed('reply_p99'))} unanswered or aborted"
        if math.inf in values:
            return f"{percent(self.failed(name))} unanswered or aborted"
        return metric.text(estimate(values, metric.unit).value)

    def objective(self, name: str) -> str:
        return self._objectives[name]

    def objectives(self, status: str) -> list[str]:
        return [name for name in self.limits if self.objective(name) == status]

    @property
    def status(self) -> str | None:
        """All the objectives together. Being fast does not make up for a violation."""
        if not self.limits or self.verdict == "not-applicable":
            return None
        if self.verdict == "violated" or self.objectives("missed"):
            return "missed"
        return "unclear" if self.verdict == "inconclusive" or self.objectives("unclear") else "met"

    @cached_property
    def _objectives(self) -> dict[str, str]:
        def judge(name: str) -> str:
            if not self.judged(name):
                return "unclear"
            if self.adaptive and (samples := self.samples(name)):
                found: str = samples.status(len(self.limits))
            else:
                found = self._by_figure(name) if METRICS[name].maximum else self._by_counting(name)
            doubt = self.mostly_failed(name) or self.never_ended(name)
            return "unclear" if found == "met" and doubt else found

        return {name: judge(name) for name in self.limits}

    def _within(self, name: str, value: float) -> bool:
        return value >= self.limits[name] if METRICS[name].more_is_better else value <= self.limits[name]

    def _by_figure(self, name: str) -> str:
        values = self.judged(name)
        within = [self._within(name, value) for value in values]
        if not any(within):
            return "missed"
        found = side([log_ms(value) for value in values], log_ms(self.limits[name]))
        if all(within) and (found < 0 or min(values) == max(values)):
            return "met"
        return "missed" if found > 0 else "unclear"

    def _by_counting(self, name: str) -> str:
        """All the operations together say which side of the limit. The repeats say whether that is clear."""
        allowance, tallies = METRICS[name].allowance(self.limits[name]), self.tallies(name)
        total = pooled(tallies)
        over, sure = total.share > allowance, beyond_chance(total, allowance)
        if self.samples_needed(name) and not (over and sure):
            return "unclear"
        shares = side([angle(tally.share) for tally in tallies], angle(allowance))
        if over:
            shown = sure and (shares > 0 or all(tally.share > allowance for tally in tallies))
            return "missed" if shown or self._interval_within(name) == {False} else "unclear"
        return "met" if (sure and shares < 0) or self._interval_within(name) == {True} else "unclear"

    def _interval_within(self, name: str) -> set[bool]:
        """Whether the ends of the figure's interval are within the limit. With one repeat, its value."""
        values = self.judged(name)
        if math.inf in values:
            return {True, False} if values[1:] else {False}
        found = estimate(values, METRICS[name].unit)
        return {self._within(name, end) for end in (found.low, found.value, found.high) if end is not None}

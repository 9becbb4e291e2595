"""The repeats of one design at one setting, judged against the objectives."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from harness.analysis import figures
from harness.analysis.analysed import AnalysedTrial, worst_verdict
from harness.analysis.figures import JUDGEABLE, Figure
from harness.analysis.statistics.fixed import (
    SHARE_SPREAD,
    Tally,
    angle,
    beyond_chance,
    enough_for,
    estimate,
    log_ms,
    pooled,
    side,
)
from harness.analysis.statistics.sequential import Samples, Status, share_margin, time_margin
from harness.analysis.summary import Verdict


@dataclass(frozen=True)
class Judgement:
    """One objective, judged on one design's repeats."""

    objective: str  # a name in JUDGEABLE
    limit: float  # in the measure's unit
    status: Status
    figure: Figure | None  # as tables show it. None: not measured, or a longest time of what never happened
    worst: float | None  # the worst repeat's, infinite if it falls on a failure. None: not measured
    used: float  # how much of the objective it takes up; over 1 is a miss
    failed: float  # the share of its operations that were aborted or got no answer
    samples: int  # over all repeats, for a share or a percentile
    samples_needed: int | None  # if that is too few
    repeats: int
    seconds: float  # of measured load, in all


@dataclass(eq=False)
class Repeats:
    design: str
    trials: list[AnalysedTrial] = field(default_factory=list)

    @property
    def ran(self) -> list[AnalysedTrial]:
        return [trial for trial in self.trials if trial.ran]

    @property
    def seconds(self) -> float:
        return sum(each.trial.duration_s for each in self.ran)

    @cached_property
    def control(self) -> bool:
        return any(each.trial.control for each in self.trials)

    @cached_property
    def verdict(self) -> Verdict:
        return worst_verdict(self.trials)

    @cached_property
    def adaptive(self) -> bool:
        return any(each.trial.adaptive for each in self.trials)

    @property
    def candidate(self) -> bool:
        return not self.control and self.verdict != "not-applicable"

    @cached_property
    def limits(self) -> dict[str, float]:
        """The objectives, in their measures' units."""
        slo = self.trials[0].trial.slo
        return {
            name: round(slo[name] * (1000 if measure.unit == "ms" else 1), 9)
            for name, measure in JUDGEABLE.items()
            if name in slo
        }

    @property
    def status(self) -> Status | None:
        """All the objectives together. Being fast does not make up for a violation."""
        if not self.limits or self.verdict == "not-applicable":
            return None
        if self.verdict == "violated" or self.objectives("missed"):
            return "missed"
        return "unclear" if self.verdict == "inconclusive" or self.objectives("unclear") else "met"

    @property
    def undecidable(self) -> bool:
        """Whether something other than noise keeps it from meeting the objectives."""
        return self.verdict == "inconclusive" or any(
            not self.judged(name) or self.never_ended(name) or self._mostly_failed(name)
            for name in self.limits
        )

    def objective(self, name: str) -> Status:
        return self._statuses[name]

    def objectives(self, status: Status) -> list[str]:
        return [name for name in self.limits if self.objective(name) == status]

    @cached_property
    def judgements(self) -> tuple[Judgement, ...]:
        return tuple(map(self._judgement, self.limits)) if self.ran else ()

    def figure(self, name: str) -> Figure | None:
        return figures.pool(JUDGEABLE[name], self.trials)

    def judged(self, name: str) -> list[float]:
        """Each repeat's figure, with failed operations slower than any other."""
        return [value for trial in self.ran if (value := figures.judged(name, trial)) is not None]

    def tallies(self, name: str) -> list[Tally]:
        return [found for trial in self.ran if (found := figures.against(name, trial)).total]

    def failed(self, name: str) -> float:
        return figures.failed_share(name, self.ran)

    def never_ended(self, name: str) -> bool:
        return JUDGEABLE[name].longest and (found := self.figure(name)) is not None and found.open

    def samples(self, name: str) -> Samples | None:
        """The repeats against an objective, for the rule that allows for many looks."""
        measure, limit, values = JUDGEABLE[name], self.limits[name], self.judged(name)
        if not values:
            return None
        if measure.longest:
            return Samples([time_margin(value, limit) for value in values], every=True)
        allowance, tallies = measure.allowance(limit), self.tallies(name)
        margins = [
            time_margin(value, limit)
            if measure.percentile and value < math.inf
            else share_margin(tally.share, allowance)
            for value, tally in zip(values, tallies, strict=True)
        ]
        if measure.percentile:
            return Samples(margins, pooled(tallies), allowance)
        return Samples(margins, pooled(tallies), allowance, least_spread=SHARE_SPREAD)

    def _judgement(self, name: str) -> Judgement:
        measure, values = JUDGEABLE[name], self.judged(name)
        return Judgement(
            objective=name,
            limit=self.limits[name],
            status=self.objective(name),
            figure=self.figure(name) if values else None,
            worst=(min if measure.more_is_better else max)(values, default=None),
            used=self._used(name) if values else math.inf,
            failed=self.failed(name),
            samples=pooled(self.tallies(name)).total,
            samples_needed=self._samples_needed(name) if values else None,
            repeats=len(self.ran),
            seconds=self.seconds,
        )

    def _used(self, name: str) -> float:
        measure, values, limit = JUDGEABLE[name], self.judged(name), self.limits[name]
        if math.inf in values:
            return math.inf
        value = max(values) if measure.longest else estimate(values, measure.unit).value
        if measure.more_is_better:
            value, limit = 1 - value, 1 - limit
        if not limit:
            return math.inf if value else 0.0
        return value / limit

    def _mostly_failed(self, name: str) -> bool:
        """Whether a figure may be low only because most operations failed."""
        return JUDGEABLE[name].flattered_by_failing and self.failed(name) > 0.5

    def _samples_needed(self, name: str) -> int | None:
        """How many samples an objective needs over all repeats, if it has fewer."""
        measure = JUDGEABLE[name]
        if not (measure.percentile or measure.out_of):
            return None
        needed = enough_for(measure.allowance(self.limits[name]))
        return needed if pooled(self.tallies(name)).total < needed else None

    @cached_property
    def _statuses(self) -> dict[str, Status]:
        return {name: self._judge(name) for name in self.limits}

    def _judge(self, name: str) -> Status:
        if not self.judged(name):
            return "unclear"
        if self.adaptive and (samples := self.samples(name)):
            found = samples.status(len(self.limits))
        else:
            found = self._by_figure(name) if JUDGEABLE[name].longest else self._by_counting(name)
        if found == "met" and (self._mostly_failed(name) or self.never_ended(name)):
            return "unclear"
        return found

    def _within(self, name: str, value: float) -> bool:
        return value >= self.limits[name] if JUDGEABLE[name].more_is_better else value <= self.limits[name]

    def _by_figure(self, name: str) -> Status:
        values = self.judged(name)
        within = [self._within(name, value) for value in values]
        if not any(within):
            return "missed"
        found = side([log_ms(value) for value in values], log_ms(self.limits[name]))
        if all(within) and (found < 0 or min(values) == max(values)):
            return "met"
        return "missed" if found > 0 else "unclear"

    def _by_counting(self, name: str) -> Status:
        """All the operations together say which side of the limit. The repeats say whether that is clear."""
        measure, tallies = JUDGEABLE[name], self.tallies(name)
        allowance, total = measure.allowance(self.limits[name]), pooled(tallies)
        over, sure = total.share > allowance, beyond_chance(total, allowance)
        if self._samples_needed(name) and not (over and sure):
            return "unclear"
        least_spread = SHARE_SPREAD * math.sqrt(allowance) / 2  # on the scale of angles
        shares = side([angle(tally.share) for tally in tallies], angle(allowance), least_spread)
        if over:
            shown = sure and (shares > 0 or all(tally.share > allowance for tally in tallies))
            return "missed" if shown or self._interval_within(name) == {False} else "unclear"
        if sure and shares < 0:
            return "met"
        if measure.out_of and len(tallies) > 1 and 0 < allowance < 1:
            return "unclear"  # a share's own interval is narrow where its repeats agree by chance
        return "met" if self._interval_within(name) == {True} else "unclear"

    def _interval_within(self, name: str) -> set[bool]:
        """Whether the ends of the figure's interval are within the limit. With one repeat, its value."""
        values = self.judged(name)
        if math.inf in values:
            return {True, False} if len(values) > 1 else {False}
        found = estimate(values, JUDGEABLE[name].unit)
        return {self._within(name, end) for end in (found.low, found.value, found.high) if end is not None}

"""Spending a run's budget: given the trials so far, the next one. The caller runs it and keeps the time.

The trials that the scenario fixes come first. After them goes whatever is most urgent, and among equals
what has had the least time, which interleaves designs and settings.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property, partial
from statistics import median

from harness.analysis.analysed import AnalysedTrial, worst_verdict
from harness.analysis.decide.decision import Decision
from harness.analysis.decide.unfinished import AROUND_TRIAL_S, unclear
from harness.analysis.limits.bracket import CLOSE
from harness.analysis.limits.limit import Limit
from harness.analysis.statistics.sequential import LEAST_TO_MEET, LEAST_TO_MISS
from harness.analysis.study import Comparison, Study
from harness.runner.search.ceiling import ceiling_rung
from harness.runner.search.lengths import trial_s
from harness.runner.search.narrowing import FINE, ROUGH, Step, next_step
from harness.scenario.model import Plan, Probe, Question, Scenario, Search

TIE_REPEATS = 8  # after which designs that do not differ clearly are left as a tie
_FEWEST_TRIALS = 8  # that each design's part of the budget must hold, however long a percentile needs
_SHORT_SEED = 1_000_000  # added, so that no full trial repeats the arrivals of the short one that chose it


class _Urgency(IntEnum):
    ROUND = auto()  # it finishes a round of repeats
    DECIDING = auto()  # the conclusion may depend on it
    DETAIL = auto()  # it adds to the report, and leaves the conclusion as it is
    TIE = auto()  # it might part designs that seem alike, which can take any time


@dataclass(frozen=True)
class _Offer:
    """What one open question would run next."""

    urgency: _Urgency
    spent_s: float  # so far, for each design
    plans: Callable[[], Sequence[Plan]]  # a round, of which all should fit the budget; slow to make


@dataclass(frozen=True)
class Budget:
    scenario: Scenario
    study: Study  # of the trials so far
    took_s: Mapping[AnalysedTrial, float]  # the wall time of each
    left_s: float

    def next_plan(self) -> Plan | None:
        """None when all is clear, or nothing that is open fits the time left."""
        if self._fixed:
            return self._fixed[0]
        rounds = (offer.plans() for offer in sorted(self._offers, key=lambda o: (o.urgency, o.spent_s)))
        return next((plans[0] for plans in rounds if sum(map(self._expected_s, plans)) <= self.left_s), None)

    @cached_property
    def decision(self) -> Decision:
        return Decision(self.study)

    @property
    def sure(self) -> bool:
        """Whether there is a conclusion, and the trials that remain only add detail to it."""
        if self._fixed or any(offer.urgency != _Urgency.DETAIL for offer in self._offers):
            return False
        return self.decision.conclusion.kind not in ("unclear", "facts")

    def untried(self) -> list[str]:
        """Each design and setting that has had no trial."""
        return [
            f"{design} at “{_labelled(question)}”" if question.labels else design
            for question in self.scenario.questions
            for design in question.designs
            if not self._own(question, design)
        ]

    @cached_property
    def _fixed(self) -> list[Plan]:
        """The trials that the scenario fixes, and that have not run."""
        return [plan for plan in self.scenario.plans if not plan.adaptive][len(self.study.trials) :]

    @cached_property
    def _has_winner(self) -> bool:
        conclusion = self.decision.conclusion
        return conclusion.kind == "depends" or bool(conclusion.wins)

    @cached_property
    def _offers(self) -> list[_Offer]:
        found: list[_Offer] = []
        for question in self.scenario.questions:
            if question.search:
                found += self._searches(question, question.search)
            elif offer := self._repeat(question):
                found.append(offer)
        return found

    def _searches(self, question: Question, search: Search) -> Iterator[_Offer]:
        found = next((each for each in self.study.searches if each.labels == question.labels), None)
        for design in question.designs:
            if not found or design not in found.limits:
                first = partial(self._probe, question, search, design, Step(search.easy, short=True))
                yield _Offer(_Urgency.DECIDING, 0, first)
            elif wanted := self._next_of(found.limits[design], parted=found.parted):
                urgency, step = wanted
                plans = partial(self._probe, question, search, design, step)
                yield _Offer(urgency, self._spent_s(question, design), plans)

    def _next_of(self, limit: Limit, *, parted: bool) -> tuple[_Urgency, Step] | None:
        """A limit's next trial and how urgent that is, or None if it needs no more."""
        if limit.finding in ("violated", "inconclusive", "not-applicable"):
            return None
        settled = parted or limit.every.control
        factor = math.inf if limit.finding == "machine" else ROUGH if limit.machine_bound else CLOSE
        if step := next_step(limit.bracket, factor, ceiling_rung(limit)):
            return _Urgency.DETAIL if settled else _Urgency.DECIDING, step
        if settled or (limit.machine_bound and self._has_winner):
            return None
        step = next_step(limit.bracket, FINE)
        return (_Urgency.TIE, step) if step else None

    def _probe(self, question: Question, search: Search, design: str, step: Step) -> list[Plan]:
        places = (each.trial.search for each in self._own(question, design))
        repeat = sum(at.value == step.value and not at.short for at in places if at)
        setting = question.plan(design, repeat, step.value).setting
        full_s, short_s = (trial_s(question, setting, self._longest_s, short=s) for s in (False, True))
        short = step.short and short_s < full_s
        made = question.plan(design, repeat, step.value, short_s if short else full_s)
        seeded = replace(made.setting, seed=made.setting.seed + _SHORT_SEED * short)
        return [replace(made, setting=seeded, probe=Probe(search, step.value, short))]

    def _repeat(self, question: Question) -> _Offer | None:
        """Designs that are compared repeat together, so that each meets the same machine."""
        done = {name: self._own(question, name) for name in question.designs}
        active = [name for name, own in done.items() if self._takes_part(name, own)]
        if not active:
            return None
        repeat = min(len(done[name]) for name in active)
        turn = repeat % len(active)  # so that no design always meets the coldest servers
        due = [name for name in active[turn:] + active[:turn] if len(done[name]) == repeat]
        if any(len(own) > repeat for own in done.values()):
            urgency: _Urgency | None = _Urgency.ROUND
        elif not repeat:
            urgency = _Urgency.DECIDING
        else:
            comparison = next(each for each in self.study.comparisons if each.labels == question.labels)
            urgency = self._urgency(comparison, repeat)
        if urgency is None:
            return None

        def plans() -> list[Plan]:
            duration_s = trial_s(question, question.setting, self._longest_s)
            return [question.plan(name, repeat, duration_s=duration_s) for name in due]

        return _Offer(urgency, max(self._spent_s(question, name) for name in active), plans)

    def _takes_part(self, design: str, trials: Sequence[AnalysedTrial]) -> bool:
        """Whether a design is in a setting's next round. A control that was caught has made its point."""
        if any(each.trial.not_applicable for each in trials):
            return False
        if design in self.scenario.baselines or not any(each.trial.control for each in trials):
            return True
        return len(trials) < LEAST_TO_MEET and worst_verdict(trials) != "violated"

    def _urgency(self, comparison: Comparison, repeats: int) -> _Urgency | None:
        """That of one more round at a setting, or None if it could change nothing."""
        if not comparison.candidates:  # nobody can win here, but with fewer repeats no objective can be met
            return _Urgency.DETAIL if repeats < LEAST_TO_MEET else None
        if repeats < LEAST_TO_MISS:
            return _Urgency.DECIDING
        if unclear(self.study, comparison):
            chosen = comparison.repeats.get(self.decision.conclusion.chosen or "")
            return _Urgency.DETAIL if chosen and chosen.status == "met" else _Urgency.DECIDING
        here = self.decision.at(comparison) if repeats < TIE_REPEATS and not self._has_winner else None
        if not here or len(here.designs) < 2:
            return None
        return _Urgency.TIE if here.kind == "either" or (here.doubt and here.doubt.kind == "noise") else None

    @property
    def _longest_s(self) -> float:
        designs = sum(len(question.designs) for question in self.scenario.questions)
        return self.scenario.budget_s / designs / _FEWEST_TRIALS

    def _own(self, question: Question, design: str) -> list[AnalysedTrial]:
        return [
            each
            for each in self.study.trials
            if each.trial.adaptive and each.design == design
            if question.labels.items() <= each.trial.settings.items()
        ]

    def _spent_s(self, question: Question, design: str) -> float:
        return sum(self.took_s[each] for each in self._own(question, design))

    def _expected_s(self, plan: Plan) -> float:
        """Beside its load, a trial takes as long as others like it did: an overloaded one must drain."""
        around = {
            e: took_s - e.trial.warmup_s - e.trial.duration_s
            for e, took_s in self.took_s.items()
            if not e.trial.not_applicable
        }
        alike = [s for e, s in around.items() if (e.design, e.trial.settings) == (plan.design, plan.labels)]
        load = plan.setting.load
        return load.warmup_s + load.duration_s + max(median(alike or around.values() or [AROUND_TRIAL_S]), 0)


def _labelled(question: Question) -> str:
    return ", ".join(f"{key} = {value}" for key, value in question.labels.items())

"""Spending a run's budget: given the trials so far, the next one. The caller runs it and keeps the time.

The trials that the scenario fixes come first. After them, whatever is still open and has had the least
time goes next, which interleaves designs and settings.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.decision import Decision
from harness.analysis.decide.unfinished import AROUND_TRIAL_S, unclear
from harness.analysis.limits.bracket import Bracket, ladder
from harness.analysis.statistics.sequential import LEAST_TO_MEET, LEAST_TO_MISS
from harness.analysis.study import Comparison, Study
from harness.runner.search.lengths import trial_s
from harness.runner.search.narrowing import Step, next_step
from harness.scenario.model import Plan, Probe, Question, Scenario, Search

TIE_REPEATS = 8  # after which designs that do not differ clearly are left as a tie
_FEWEST_TRIALS = 8  # that each design's part of the budget must hold, however long a percentile needs
_SHORT_SEED = 1_000_000  # added, so that no full trial repeats the arrivals of the short one that chose it


@dataclass(frozen=True)
class _Offer:
    """What one open question would run next."""

    plans: Sequence[Plan]  # a round, of which all should fit the budget
    spent_s: float  # so far, for each design
    rank: int = 1  # 0 finishes a round, and 2 only tries to break a tie


@dataclass(frozen=True)
class Budget:
    scenario: Scenario
    study: Study  # of the trials so far
    took_s: Mapping[AnalysedTrial, float]  # the wall time of each
    left_s: float

    def next_plan(self) -> Plan | None:
        """None when all is clear, or nothing that is open fits the time left."""
        fixed = [plan for plan in self.scenario.plans if not plan.adaptive]
        if (done := len(self.study.trials)) < len(fixed):
            return fixed[done]
        turns = sum(len(offer.plans) for offer in self._offers(math.inf))
        offers = sorted(self._offers(self.left_s / (turns or 1)), key=lambda o: (o.rank, o.spent_s))
        fitting = (offer for offer in offers if sum(map(self._expected_s, offer.plans)) <= self.left_s)
        return next((offer.plans[0] for offer in fitting), None)

    def untried(self) -> list[str]:
        """Each design and setting that has had no trial."""
        return [
            f"{design} at “{_labelled(question)}”" if question.labels else design
            for question in self.scenario.questions
            for design in question.designs
            if not self._own(question, design)
        ]

    def _offers(self, share_s: float) -> Iterator[_Offer]:
        for question in self.scenario.questions:
            if search := question.search:
                offers = [self._search(question, search, name, share_s) for name in question.designs]
            else:
                offers = [self._repeat(question)]
            yield from filter(None, offers)

    def _search(self, question: Question, search: Search, design: str, share_s: float) -> _Offer | None:
        found = (s.limits.get(design) for s in self.study.searches if s.labels == question.labels)
        limit = next(found, None)
        if limit and limit.finding in ("violated", "inconclusive", "not-applicable"):
            return None
        bracket = (
            limit.bracket if limit else Bracket(ladder(search.easy, search.hard, whole=search.is_whole), [])
        )

        def plan(step: Step) -> Plan:
            repeat = next((point.repeats for point in bracket.points if point.value == step.value), 0)
            setting = question.plan(design, repeat, step.value).setting
            full_s, short_s = (trial_s(question, setting, self._longest_s, short=s) for s in (False, True))
            short = step.short and short_s < full_s
            made = question.plan(design, repeat, step.value, short_s if short else full_s)
            seeded = replace(made.setting, seed=made.setting.seed + _SHORT_SEED * short)
            return replace(made, setting=seeded, probe=Probe(search, step.value, short))

        if not (step := next_step(bracket, math.inf)):
            return None
        step = next_step(bracket, share_s / self._expected_s(plan(step._replace(short=False)))) or step
        return _Offer([plan(step)], self._spent_s(question, design))

    def _repeat(self, question: Question) -> _Offer | None:
        """Designs that are compared repeat together, so that each meets the same machine."""
        done = {name: self._own(question, name) for name in question.designs}
        active = [
            name
            for name, own in done.items()
            if not any(each.trial.not_applicable for each in own)
            if len(own) < LEAST_TO_MEET or not own[0].trial.control or name in self.scenario.baselines
        ]
        if not active:
            return None
        repeat = min(len(done[name]) for name in active)
        turn = repeat % len(active)  # so that no design always meets the coldest servers
        due = [name for name in active[turn:] + active[:turn] if len(done[name]) == repeat]
        if any(len(own) > repeat for own in done.values()):
            rank: int | None = 0
        elif repeat < LEAST_TO_MISS:
            rank = 1
        else:
            rank = self._rank(next(c for c in self.study.comparisons if c.labels == question.labels), repeat)
        if rank is None:
            return None
        duration_s = trial_s(question, question.setting, self._longest_s)
        plans = [question.plan(name, repeat, duration_s=duration_s) for name in due]
        return _Offer(plans, max(self._spent_s(question, name) for name in active), rank)

    def _rank(self, comparison: Comparison, repeats: int) -> int | None:
        """The rank of one more round at a setting, or None if that could change nothing."""
        if unclear(self.study, comparison):
            return 1
        if not comparison.candidates and repeats < LEAST_TO_MEET:
            return 1  # nobody can win here, but with fewer repeats no objective can be met
        conclusion = Decision(self.study).at(comparison) if repeats < TIE_REPEATS else None
        if not conclusion or len(conclusion.designs) < 2:
            return None
        if conclusion.kind == "either":
            return 2
        return 1 if conclusion.doubt and conclusion.doubt.kind == "noise" else None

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

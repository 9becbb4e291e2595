"""Spending a run's budget: given the trials so far, the next one. The caller runs it and keeps the time.

The trials that the scenario fixes come first. After them, whatever is still open and has had the least
time goes next, which interleaves protocols and settings.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from harness.analysis.judging.choice import choose
from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Setting, Study, setting_name
from harness.analysis.judging.unfinished import AROUND_TRIAL_S, unclear
from harness.analysis.limits.bracket import Bracket, ladder
from harness.analysis.statistics.sequential import LEAST_TO_MEET, LEAST_TO_MISS
from harness.runner.search.lengths import trial_s
from harness.runner.search.narrowing import Step, next_step
from harness.scenario.model import Plan, Probe, Question, Scenario, Search

TIE_REPEATS = 8  # after which protocols that do not differ clearly are left as a tie
_FEWEST_TRIALS = 8  # that each protocol's part of the budget must hold, however long a percentile needs
_SHORT_SEED = 1_000_000  # added, so that no full trial repeats the arrivals of the short one that chose it


@dataclass(frozen=True)
class _Offer:
    """What one open question would run next."""

    plans: Sequence[Plan]  # a round, of which all should fit the budget
    spent_s: float  # so far, for each protocol
    rank: int = 1  # 0 finishes a round, and 2 only tries to break a tie


@dataclass(frozen=True)
class Budget:
    scenario: Scenario
    study: Study  # of the trials so far
    took_s: Mapping[Entry, float]  # the wall time of each
    left_s: float

    def next_plan(self) -> Plan | None:
        """None when all is clear, or nothing that is open fits the time left."""
        fixed = [plan for plan in self.scenario.plans if not plan.adaptive]
        if (done := len(self.study.entries)) < len(fixed):
            return fixed[done]
        turns = sum(len(offer.plans) for offer in self._offers(math.inf))
        offers = sorted(self._offers(self.left_s / (turns or 1)), key=lambda o: (o.rank, o.spent_s))
        fitting = (offer for offer in offers if sum(map(self._expected_s, offer.plans)) <= self.left_s)
        return next((offer.plans[0] for offer in fitting), None)

    def untried(self) -> list[str]:
        """Each protocol and setting that has had no trial."""
        return [
            protocol + (f" at “{setting_name(dict(question.labels))}”" if question.labels else "")
            for question in self.scenario.questions
            for protocol in question.designs
            if not self._own(question, protocol)
        ]

    def _offers(self, share_s: float) -> Iterator[_Offer]:
        for question in self.scenario.questions:
            if search := question.search:
                offers = [self._search(question, search, name, share_s) for name in question.designs]
            else:
                offers = [self._repeat(question)]
            yield from filter(None, offers)

    def _search(self, question: Question, search: Search, protocol: str, share_s: float) -> _Offer | None:
        found = (s.limits.get(protocol) for s in self.study.searches if s.labels == question.labels)
        limit = next(found, None)
        if limit and limit.finding in ("violated", "inconclusive", "not-applicable"):
            return None
        bracket = (
            limit.bracket if limit else Bracket(ladder(search.easy, search.hard, whole=search.is_whole), [])
        )

        def plan(step: Step) -> Plan:
            repeat = next((point.repeats for point in bracket.points if point.value == step.value), 0)
            setting = question.plan(protocol, repeat, step.value).setting
            full_s, short_s = (trial_s(question, setting, self._longest_s, short=s) for s in (False, True))
            short = step.short and short_s < full_s
            made = question.plan(protocol, repeat, step.value, short_s if short else full_s)
            seeded = replace(made.setting, seed=made.setting.seed + _SHORT_SEED * short)
            return replace(made, setting=seeded, probe=Probe(search, step.value, short))

        if not (step := next_step(bracket, math.inf)):
            return None
        step = next_step(bracket, share_s / self._expected_s(plan(step._replace(short=False)))) or step
        return _Offer([plan(step)], self._spent_s(question, protocol))

    def _repeat(self, question: Question) -> _Offer | None:
        """Protocols that are compared repeat together, so that each meets the same machine."""
        done = {name: self._own(question, name) for name in question.designs}
        active = [
            name
            for name, own in done.items()
            if not any(entry.trial.not_applicable for entry in own)
            if len(own) < LEAST_TO_MEET or not own[0].trial.control or name in self.scenario.baselines
        ]
        if not active:
            return None
        repeat = min(len(done[name]) for name in active)
        turn = repeat % len(active)  # so that no protocol always meets the coldest servers
        due = [name for name in active[turn:] + active[:turn] if len(done[name]) == repeat]
        if any(len(own) > repeat for own in done.values()):
            rank: int | None = 0
        elif repeat < LEAST_TO_MISS:
            rank = 1
        else:
            rank = self._rank(next(s for s in self.study.settings if s.labels == question.labels), repeat)
        if rank is None:
            return None
        duration_s = trial_s(question, question.setting, self._longest_s)
        plans = [question.plan(name, repeat, duration_s=duration_s) for name in due]
        return _Offer(plans, max(self._spent_s(question, name) for name in active), rank)

    def _rank(self, setting: Setting, repeats: int) -> int | None:
        if unclear(self.study, setting):
            return 1
        if not setting.candidates and repeats < LEAST_TO_MEET:
            return 1  # nobody can win here, but with fewer repeats no objective can be met
        if repeats >= TIE_REPEATS or len(setting.candidates) < 2:
            return None
        choice = choose(self.study, setting)
        if choice.protocol or choice.unfair or len(choice.undecided) < 2:
            return None
        return 1 if len(choice.qualified) == 1 or repeats < LEAST_TO_MEET else 2

    @property
    def _longest_s(self) -> float:
        protocols = sum(len(question.designs) for question in self.scenario.questions)
        return self.scenario.budget_s / protocols / _FEWEST_TRIALS

    def _own(self, question: Question, protocol: str) -> list[Entry]:
        return [
            entry
            for entry in self.study.entries
            if entry.trial.adaptive and entry.trial.design == protocol
            if question.labels.items() <= entry.trial.settings.items()
        ]

    def _spent_s(self, question: Question, protocol: str) -> float:
        return sum(self.took_s[entry] for entry in self._own(question, protocol))

    def _expected_s(self, plan: Plan) -> float:
        """Beside its load, a trial takes as long as others like it did: an overloaded one must drain."""
        around = {
            e: took_s - e.trial.warmup_s - e.trial.duration_s
            for e, took_s in self.took_s.items()
            if not e.trial.not_applicable
        }
        alike = [
            s for e, s in around.items() if (e.trial.design, e.trial.settings) == (plan.design, plan.labels)
        ]
        load = plan.setting.load
        return load.warmup_s + load.duration_s + max(median(alike or around.values() or [AROUND_TRIAL_S]), 0)

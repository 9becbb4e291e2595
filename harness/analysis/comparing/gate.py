"""The whole comparison of two runs, and its exit status."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from harness.analysis.comparing.figures import COUNTS, Figure, counted, figures
from harness.analysis.comparing.finding import Finding, Kind
from harness.analysis.comparing.judging import crowded, judge
from harness.analysis.comparing.limits import judge_limits
from harness.analysis.comparing.matching import Subject, pairs, subjects
from harness.analysis.comparing.verdicts import audits
from harness.analysis.judging.caveats import stopped_early
from harness.analysis.judging.study import METRICS, Study
from harness.analysis.statistics.fixed import CONFIDENCE
from harness.analysis.wording import listed
from workloads.errors import InputError

Pair = tuple[Subject, Subject]


@dataclass(frozen=True)
class Outcome:
    tolerance: float
    pairs: list[Pair]
    figures: list[Figure]
    findings: list[Finding]  # the worst first
    unseen: float | None  # the largest ratio of median reply times that is still within an interval

    @property
    def exit_status(self) -> int:
        kinds = {finding.kind for finding in self.findings}
        return 1 if kinds & {"violation", "worse"} else 3 if "unclear" in kinds else 0


def compare(base: Study, new: Study, tolerance: float) -> Outcome:
    earlier, later = subjects(base), subjects(new)
    matched = pairs(earlier, later)
    if not matched and later:
        raise InputError(f"the runs share no setting. BASE has {_held(earlier)}. NEW has {_held(later)}.")
    ran = [(before, after) for before, after in matched if before.group.ran and after.group.ran]
    compared = {pair: list(figures(pair[0].group, pair[1].group)) for pair in ran if pair[1].timed}
    every = [figure for own in compared.values() for figure in own]
    risk = (1 - CONFIDENCE) / max(len(every), 1)
    findings = [
        Finding("unclear", f"NEW is unfinished. {text}", remedy="Run NEW to its end.")
        for text in stopped_early(new)
    ]
    findings += _unmatched(earlier, later, matched)
    for after in later:
        findings += audits([before for before, partner in matched if partner is after], after)
    for (before, after), own in compared.items():
        findings += judge(before, after, own, tolerance, risk)
    for before, after in ran:
        findings += judge_limits(before, after, tolerance)
    if matched and not ran:
        remedy = "Choose protocols that can run this workload."
        findings.append(Finding("unclear", "No protocol ran in both.", remedy=remedy))
    findings += (Finding("note", text) for text in _notes(base, new, list(compared)))
    findings.sort(key=lambda finding: (get_args(Kind).index(finding.kind), -finding.size))
    highs = [math.exp(f.shift.bounds(risk)[1]) for f in every if f.label == METRICS["reply_p50"].label]
    return Outcome(tolerance, ran, every, list(dict.fromkeys(findings)), max(highs, default=None))


def _held(side: Sequence[Subject]) -> str:
    scenarios = listed(dict.fromkeys(subject.run.scenario for subject in side))
    keys = listed(dict.fromkeys(subject.searched for subject in side if subject.searched))
    along = f", searched along {keys}" * bool(keys)
    return f"{_names(side)}{along}, of the scenario {scenarios}" if side else "no finished trial"


def _names(some: Sequence[Subject]) -> str:
    return listed(dict.fromkeys(subject.name for subject in some), 4)


def _unmatched(
    earlier: Sequence[Subject], later: Sequence[Subject], matched: Sequence[Pair]
) -> Iterator[Finding]:
    both = {subject for pair in matched for subject in pair if pair[0].group.ran}
    if lacking := [subject for subject in earlier if subject.group.ran and subject not in both]:
        remedy = "Run NEW with all that BASE has. If something is dropped on purpose, run BASE without it."
        yield Finding("unclear", f"NEW lacks {_names(lacking)}.", remedy=remedy)
    if added := [subject for subject in later if subject.group.ran and subject not in both]:
        yield Finding("note", f"Only audited, since BASE has nothing to compare with: {_names(added)}.")


def _notes(base: Study, new: Study, timed: Sequence[Pair]) -> Iterator[str]:
    if base.runs == new.runs and [e.summary for e in base.entries] == [e.summary for e in new.entries]:
        yield "BASE and NEW are the same run."
    yield from (f"BASE is unfinished. {text}" for text in stopped_early(base))
    for before, after in timed:
        if lost := [n for n in after.group.objectives("missed") if n in before.group.objectives("met")]:
            yield f"{after.name} now misses its objective for {listed(METRICS[name].label for name in lost)}."
    if sides := [side for n, side in enumerate(("BASE", "NEW")) if any(crowded(pair[n]) for pair in timed)]:
        yield f"Other programs saturated the CPU during {listed(sides)}, so times also measure the machine."
    if uncounted := [p[1] for p in timed if not all(any(counted(s.group, n) for n in COUNTS) for s in p)]:
        yield f"No counts per operation for {_names(uncounted)}: a restart or an overload hides them."
    if base.crashes and new.crashes:
        yield "A crash matrix is compared by its audits alone."

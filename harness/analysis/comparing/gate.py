"""The whole comparison of two runs, and its exit status."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from harness.analysis.comparing.changes import COUNTS, Change, changes, counts_of
from harness.analysis.comparing.finding import Finding, Kind, Remark, Side, Unfinished
from harness.analysis.comparing.limits import judge_limits
from harness.analysis.comparing.matching import Pair, Subject, pairs, subjects
from harness.analysis.comparing.noise import crowded, judge
from harness.analysis.comparing.verdicts import audits
from harness.analysis.decide.unfinished import stopped_early
from harness.analysis.statistics.fixed import CONFIDENCE
from harness.analysis.study import Study


class NothingSharedError(Exception):
    """The two runs have no setting in common."""

    def __init__(self, base: Sequence[Subject], new: Sequence[Subject]) -> None:
        self.base, self.new = base, new


@dataclass(frozen=True)
class Gate:
    tolerance: float
    pairs: list[Pair]
    changes: list[Change]
    findings: list[Finding]  # the worst first
    unseen: float | None  # the largest ratio of median reply times that is still within an interval

    @property
    def exit_status(self) -> int:
        kinds = {finding.kind for finding in self.findings}
        if kinds & {"violation", "worse"}:
            return 1
        return 3 if "unclear" in kinds else 0


def compare(base: Study, new: Study, tolerance: float) -> Gate:
    earlier, later = subjects(base), subjects(new)
    matched = pairs(earlier, later)
    if not matched and later:
        raise NothingSharedError(earlier, later)
    ran = [(before, after) for before, after in matched if before.repeats.ran and after.repeats.ran]
    compared = {pair: list(changes(pair[0].repeats, pair[1].repeats)) for pair in ran if pair[1].timed}
    every = [change for own in compared.values() for change in own]
    risk = (1 - CONFIDENCE) / max(len(every), 1)
    findings = [Finding("unclear", Unfinished("NEW", each)) for each in stopped_early(new)]
    findings += _unmatched(earlier, later, matched)
    for after in later:
        findings += audits([before for before, partner in matched if partner is after], after)
    for (before, after), own in compared.items():
        findings += judge(before, after, own, tolerance, risk)
    for before, after in ran:
        findings += judge_limits(before, after, tolerance)
    if matched and not ran:
        findings.append(Finding("unclear", Remark("none-in-both")))
    findings += (Finding("note", note) for note in _notes(base, new, list(compared)))
    findings.sort(key=lambda finding: (get_args(Kind).index(finding.kind), -finding.size))
    highs = [math.exp(change.shift.bounds(risk)[1]) for change in every if change.name == "reply_p50"]
    return Gate(tolerance, ran, every, findings, max(highs, default=None))


def _unmatched(
    earlier: Sequence[Subject], later: Sequence[Subject], matched: Sequence[Pair]
) -> Iterator[Finding]:
    both = {subject for pair in matched for subject in pair if pair[0].repeats.ran}
    if lacking := tuple(subject for subject in earlier if subject.repeats.ran and subject not in both):
        yield Finding("unclear", Remark("lacking", lacking))
    if added := tuple(subject for subject in later if subject.repeats.ran and subject not in both):
        yield Finding("note", Remark("added", added))


def _notes(base: Study, new: Study, timed: Sequence[Pair]) -> Iterator[Remark | Unfinished]:
    if base.runs == new.runs and [t.summary for t in base.trials] == [t.summary for t in new.trials]:
        yield Remark("same-run")
    yield from (Unfinished("BASE", each) for each in stopped_early(base))
    for before, after in timed:
        met = before.repeats.objectives("met")
        if lost := tuple(name for name in after.repeats.objectives("missed") if name in met):
            yield Remark("newly-missed", (after,), objectives=lost)
    sides: tuple[Side, ...] = ("BASE", "NEW")
    if busy := tuple(side for n, side in enumerate(sides) if any(crowded(pair[n]) for pair in timed)):
        yield Remark("crowded", sides=busy)
    if uncounted := tuple(pair[1] for pair in timed if not all(map(_has_counts, pair))):
        yield Remark("uncounted", uncounted)
    if base.crashes and new.crashes:
        yield Remark("audits-only")


def _has_counts(subject: Subject) -> bool:
    return any(counts_of(subject.repeats, name) for name in COUNTS)

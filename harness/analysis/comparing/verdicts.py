"""What the audits of two runs say, side by side."""

from collections.abc import Iterator, Sequence

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.comparing.finding import Audited, Finding, Side
from harness.analysis.comparing.matching import Subject


def audits(before: Sequence[Subject], after: Subject) -> Iterator[Finding]:
    """The findings on one subject. `before` is what the base has of it, which may be nothing."""
    earlier = [trial for subject in before for trial in subject.repeats.ran]
    known = {name for trial in earlier for name in _broken(trial)}
    # What is expected in both runs may show in only one of them, by chance.
    meant = all(each.trial.control or each.trial.expect_violation for each in earlier)
    violated = [t for t in after.repeats.ran if _broken(t) and not (t.summary.expected and meant)]
    if fresh := next((trial for trial in violated if _broken(trial) - known), None):
        yield Finding("violation", Audited("violated", after, fresh))
    elif violated:
        yield Finding("note", Audited("still-violated", after, violated[0]))
    elif known and after.repeats.verdict == "consistent":
        yield Finding("note" if meant else "better", Audited("mended", after, after.first))
    sides: dict[Side, list[AnalysedTrial]] = {"NEW": after.repeats.ran, "BASE": earlier}
    for side, trials in sides.items():
        if unjudged := next((trial for trial in trials if trial.summary.verdict == "inconclusive"), None):
            yield Finding("unclear", Audited("inconclusive", after, unjudged, side))
    if earlier and not after.repeats.ran:
        yield Finding("unclear", Audited("not-applicable", after, after.first))


def _broken(trial: AnalysedTrial) -> set[str]:
    """The kinds of violation, with each invariant as a kind of its own."""
    kinds = {name for name, count in trial.summary.violations.items() if count}
    return kinds | {f"invariant {each.name}" for each in trial.summary.invariants if each.holds is False}

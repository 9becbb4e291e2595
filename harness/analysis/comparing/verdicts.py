"""What the audits of two runs say, side by side."""

from collections.abc import Iterator, Sequence

from harness.analysis.comparing.finding import Finding
from harness.analysis.comparing.matching import Subject
from harness.analysis.judging.entry import Entry
from harness.analysis.reading.locating import explain_command


def audits(before: Sequence[Subject], after: Subject) -> Iterator[Finding]:
    """`before` is what the base has of this protocol and setting, which may be nothing."""
    earlier = [entry for subject in before for entry in subject.group.ran]
    known = {name for entry in earlier for name in _broken(entry)}
    # What is expected in both runs may show in only one of them, by chance.
    meant = all(entry.trial.control or entry.trial.expect_violation for entry in earlier)
    violated = [e for e in after.group.ran if _broken(e) and not (e.summary.expected and meant)]
    if fresh := next((entry for entry in violated if _broken(entry) - known), None):
        yield Finding("violation", f"{after.name}: {_described(fresh)}")
    elif violated:
        yield Finding("note", f"{after.name} is violated, as in BASE: {violated[0].summary.why}.")
    elif known and after.group.verdict == "consistent":
        mended = f"{after.name} was violated in BASE, and is consistent in NEW."
        yield Finding("note" if meant else "better", mended)
    for side, entries in (("NEW", after.group.ran), ("BASE", earlier)):
        if unjudged := next((entry for entry in entries if entry.summary.verdict == "inconclusive"), None):
            text = f"{after.name} is inconclusive in {side}: {unjudged.summary.why.rstrip('.')}."
            yield Finding("unclear", text, remedy=f"Cure what made {side} inconclusive, and run it again.")
    if earlier and not after.group.ran:
        text = f"{after.name} could not run in NEW: {after.first.summary.why.rstrip('.')}."
        yield Finding("unclear", text, remedy="If a protocol is dropped on purpose, run BASE without it.")


def _broken(entry: Entry) -> set[str]:
    """The kinds of violation, with each invariant as a kind of its own."""
    kinds = {name for name, count in entry.summary.violations.items() if count}
    return kinds | {f"invariant {each.name}" for each in entry.summary.invariants if each.holds is False}


def _described(entry: Entry) -> str:
    summary = entry.summary
    rules = "".join(f"; “{each.name}” does not hold" for each in summary.invariants if each.holds is False)
    example = next((ids[0] for ids in summary.violation_examples.values() if ids), None)
    return f"{summary.why}{rules}." + (f" See: {explain_command(entry.folder, example)}" if example else "")

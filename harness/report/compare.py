"""A comparison of two runs, for the terminal or a CI log: the answer, then the worst first."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from harness.analysis.comparing.changes import Change
from harness.analysis.comparing.differences import Differing, differences
from harness.analysis.comparing.finding import Audited, FigureMoved, Finding, LimitMoved, Remark, Unfinished
from harness.analysis.comparing.gate import Gate, NothingSharedError
from harness.analysis.comparing.matching import Subject
from harness.analysis.figures import JUDGEABLE
from harness.analysis.reading.inputs import may_hold_a_secret
from harness.analysis.reading.locating import explain_command
from harness.analysis.wording import as_written, counted, listed, printable
from harness.report.words.caveats import stopped_text
from harness.report.words.keys import key_value, setting_name
from harness.report.words.numbers import duration, number, percent

_MOST_LINES = {"violation": 10, "worse": 10, "unclear": 10}
_MOST_OTHERS = 5
_MOST_DIFFERENCES = 15
_ENOUGH_REPEATS = 5
_LONGEST = 70  # characters of a value
_LEAD = 25  # of those, before the first that differs
_LABELS = {
    "settle_p50": "p50 time to settle",
    "goodput_share": "goodput as a share of the rate",
    "violations": "operations with a violation",
    "round_trips": "round trips per operation",
    "commits": "commits per operation",
    "messages": "messages per operation",
}
_REMARKS = {
    "lacking": "NEW lacks {subjects}.",
    "added": "Only audited, since BASE has nothing to compare with: {subjects}.",
    "none-in-both": "No design ran in both.",
    "same-run": "BASE and NEW are the same run.",
    "other-objectives": "{subjects}: the limits are for different objectives.",
    "not-monotonic": "In {sides}, {subjects} meets the objectives beyond a miss, so it has no one limit.",
    "newly-missed": "{subjects} now misses its objective for {objectives}.",
    "crowded": "Other programs saturated the CPU during {sides}, so times also measure the machine.",
    "uncounted": "No counts per operation for {subjects}: a restart or an overload hides them.",
    "audits-only": "A crash matrix is compared by its audits alone.",
}
_REMEDIES = {
    "lacking": "Run NEW with all that BASE has. If something is dropped on purpose, run BASE without it.",
    "none-in-both": "Choose designs that can run this workload.",
    "other-objectives": "Give both runs the same objectives.",
    "not-monotonic": "Use a sweep instead.",
    "not-applicable": "If a design is dropped on purpose, run BASE without it.",
}


def text(gate: Gate) -> str:
    titles = {
        "violation": "New violations",
        "worse": f"Clearly more than {percent(gate.tolerance)} worse",
        "unclear": "Cannot tell",
        "tolerated": "Worse, but within the tolerance",
        "noisy": "Higher, but no more than chance or a stall of the machine explains",
        "better": "Better",
        "note": "Notes",
    }
    parts = [_headline(gate)]
    for kind, title in titles.items():
        own = (_finding(finding) for finding in gate.findings if finding.kind == kind)
        parts.append(_list(title, own, _MOST_LINES.get(kind, _MOST_OTHERS)))
    if gate.exit_status == 3:
        remedies = (_remedy(finding) for finding in gate.findings if finding.kind == "unclear")
        parts.append(_list("To settle it", remedies, _MOST_OTHERS))
    changed = _list(
        "What changed from BASE to NEW", map(_differing, differences(gate.pairs)), _MOST_DIFFERENCES
    )
    if gate.pairs:
        parts.append(changed or "The workload, scenario keys, versions and kind of machine are the same.")
    parts.append("\n".join(_basis(gate)))
    return printable("\n\n".join(filter(None, parts)))


def nothing_shared(error: NothingSharedError) -> str:
    return f"the runs share no setting. BASE has {_held(error.base)}. NEW has {_held(error.new)}."


def _held(side: Sequence[Subject]) -> str:
    if not side:
        return "no finished trial"
    scenarios = listed(dict.fromkeys(subject.run.scenario for subject in side))
    keys = listed(dict.fromkeys(subject.searched for subject in side if subject.searched))
    along = f", searched along {keys}" if keys else ""
    return f"{_names(side)}{along}, of the scenario {scenarios}"


def _headline(gate: Gate) -> str:
    kinds = [finding.kind for finding in gate.findings]
    if "violation" in kinds:
        return "NEW is worse: it has a violation that BASE does not."
    if "worse" in kinds:
        return f"NEW is worse in {counted(kinds.count('worse'), 'figure')}."
    if "unclear" in kinds:
        return "Cannot tell whether NEW is worse."
    if "tolerated" in kinds:
        return f"NEW is worse, but within the tolerance of {percent(gate.tolerance)}."
    if "better" in kinds:
        return "NEW is better in places, and clearly worse nowhere."
    return "No change detected."


def _finding(finding: Finding) -> str:
    match finding.about:
        case FigureMoved(subject, change, bounds):
            label = _LABELS.get(change.name) or JUDGEABLE[change.name].label
            values = f"{_value(change, change.before)} → {_value(change, change.after)}"
            return f"{_name(subject)}: {label} {values}, {_shift(change, bounds)}"
        case LimitMoved(before, after):
            brackets = f"{_bracket(before)} → {_bracket(after)}{_limit_shift(before, after)}"
            return f"{_name(after)}: limit along {after.searched} {brackets}"
        case Audited() as audited:
            return _audited(audited)
        case Unfinished(side, stopped):
            return f"{side} is unfinished. {stopped_text(stopped)}"
        case Remark(what, subjects, sides, objectives):
            labels = listed(JUDGEABLE[name].label for name in objectives)
            return _REMARKS[what].format(subjects=_names(subjects), sides=listed(sides), objectives=labels)


def _audited(audited: Audited) -> str:
    name, summary = _name(audited.subject), audited.trial.summary
    why = summary.why.rstrip(".")
    match audited.what:
        case "violated":
            rules = "".join(f"; “{i.name}” does not hold" for i in summary.invariants if i.holds is False)
            example = next((ids[0] for ids in summary.violation_examples.values() if ids), None)
            see = f" See: {explain_command(audited.trial.folder, example)}" if example else ""
            return f"{name}: {why}{rules}.{see}"
        case "still-violated":
            return f"{name} is violated, as in BASE: {why}."
        case "mended":
            return f"{name} was violated in BASE, and is consistent in NEW."
        case "inconclusive":
            return f"{name} is inconclusive in {audited.side}: {why}."
        case "not-applicable":
            return f"{name} could not run in NEW: {why}."


def _remedy(finding: Finding) -> str:
    """What would settle an unclear finding."""
    match finding.about:
        case FigureMoved(crowded=side) | LimitMoved(crowded=side) if side:
            return f"Run {side} again on a quiet machine: other programs took its CPU."
        case FigureMoved(change=change):
            return f"Run both again with --set repeat={max(_ENOUGH_REPEATS, 2 * change.shift.repeats)}."
        case Audited(what="inconclusive", side=side):
            return f"Cure what made {side} inconclusive, and run it again."
        case Audited(what=what) | Remark(what=what):
            return _REMEDIES[what]
        case Unfinished():
            return "Run NEW to its end."
        case _:
            return "Run both again with a larger budget, and a range that holds the limit."


def _name(subject: Subject) -> str:
    place = setting_name(subject.labels, subject.first)
    return f"{subject.repeats.design} at “{place}”" if place else subject.repeats.design


def _names(subjects: Sequence[Subject]) -> str:
    return listed(dict.fromkeys(map(_name, subjects)), 4)


def _value(change: Change, value: float) -> str:
    if change.unit == "ms":
        return duration(value)
    if change.unit == "share":
        return percent(value)
    return f"{number(value)}/s" if change.unit == "per_s" else number(value)


def _relative(ratio: float) -> str:
    return f"{ratio - 1:+z,.0%}"


def _shift(change: Change, bounds: tuple[float, float]) -> str:
    """The shift and its interval, in the direction in which the figure is read."""
    sign = -1 if change.more_is_better else 1
    values = [sign * change.shift.size, *sorted(sign * end for end in bounds)]
    if change.share is not None:
        return "{} points ({} to {})".format(*(f"{max(-1, min(value, 1)) * 100:+z.1f}" for value in values))
    return "{} ({} to {})".format(*(_relative(math.exp(value)) for value in values))


def _ends(subject: Subject) -> tuple[float | None, float | None]:
    return (subject.limit.meets, subject.limit.misses) if subject.limit else (None, None)


def _bracket(subject: Subject) -> str:
    def written(value: float) -> str:
        is_duration = subject.limit and subject.limit.range.is_duration
        return key_value(subject.searched or "", f"{value}s" if is_duration else value, subject.first)

    meets, misses = _ends(subject)
    if meets is None:
        return "unknown" if misses is None else f"short of {written(misses)}"
    return f"beyond {written(meets)}" if misses is None else f"{written(meets)} to {written(misses)}"


def _limit_shift(before: Subject, after: Subject) -> str:
    (base_meets, base_misses), (meets, misses) = _ends(before), _ends(after)
    if not (base_meets and base_misses and meets and misses):
        return ""
    low, high = sorted((meets / base_misses, misses / base_meets))
    return f" ({_relative(low)} to {_relative(high)})"


def _differing(found: Differing) -> str:
    if may_hold_a_secret(found.key):
        return f"{found.key.removesuffix('_file')}: changed"
    before, after = _written(found.before), _written(found.after)
    if before == after:
        return ""
    alike = next(n for n, (a, b) in enumerate(zip_longest(before, after)) if a != b)
    start = max(alike - _LEAD, 0) if max(len(before), len(after)) > _LONGEST else 0
    return f"{found.key}: {_excerpt(before, start)} → {_excerpt(after, start)}"


def _written(value: Any) -> str:
    if value is None:
        return "none"
    return " ".join((as_written(value) if isinstance(value, str | bool) else str(value)).split())


def _excerpt(whole: str, start: int) -> str:
    lead, trail = "…" if start else "", "…" if len(whole) > start + _LONGEST else ""
    return f"{lead}{whole[start : start + _LONGEST]}{trail}"


def _list(title: str, items: Iterable[str], most: int) -> str:
    lines = list(filter(None, dict.fromkeys(items)))
    if len(lines) > most + 1:
        lines = [*lines[:most], f"and {len(lines) - most:,} more"]
    return "\n  ".join([f"{title}:", *(" ".join(line.splitlines()) for line in lines)]) if lines else ""


def _basis(gate: Gate) -> Iterator[str]:
    if not gate.pairs:
        return
    limits = sum(after.limit is not None for _, after in gate.pairs)
    sizes = {"audit": len(gate.pairs), "limit": limits, "figure": len(gate.changes)}
    yield f"Compared {listed(counted(size, noun) for noun, size in sizes.items() if size)}."
    if any(isinstance(finding.about, FigureMoved) for finding in gate.findings):
        yield "Intervals, in brackets, allow for that many."
    if any(change.shift.repeats == 1 for change in gate.changes):
        yield "One repeat does not show the noise, so median times are taken to vary by 25% between runs."
    if gate.exit_status == 0 and gate.unseen and gate.unseen > 1 + gate.tolerance:
        yield f"Noise could hide up to {_relative(gate.unseen)} in a p50 reply. More repeats narrow that."
    if any(change.unit == "count" for change in gate.changes):
        yield "Round trips, commits and messages were compared too: they barely move on a noisy machine."

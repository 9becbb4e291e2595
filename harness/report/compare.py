"""A comparison of two runs, for the terminal or a CI log: the answer, then the worst first."""

import math
from collections.abc import Iterator, Sequence

from harness.analysis.comparing.figures import relative
from harness.analysis.comparing.gate import Outcome
from harness.analysis.wording import counted, listed, percent, printable

_MOST_LINES = {"violation": 10, "worse": 10, "unclear": 10}
_MOST_OTHERS = 5
_MOST_CHANGES = 15


def text(outcome: Outcome, changes: Sequence[str]) -> str:
    titles = {
        "violation": "New violations",
        "worse": f"Clearly more than {percent(outcome.tolerance)} worse",
        "unclear": "Cannot tell",
        "tolerated": "Worse, but within the tolerance",
        "noisy": "Higher, but no more than chance or a stall of the machine explains",
        "better": "Better",
        "note": "Notes",
    }
    parts = [_headline(outcome)]
    for kind, title in titles.items():
        own = [finding.text for finding in outcome.findings if finding.kind == kind]
        parts.append(_list(title, own, _MOST_LINES.get(kind, _MOST_OTHERS)))
    if outcome.exit_status == 3:
        remedies = dict.fromkeys(finding.remedy for finding in outcome.findings if finding.remedy)
        parts.append(_list("To settle it", list(remedies), _MOST_OTHERS))
    if changes:
        parts.append(_list("What changed from BASE to NEW", changes, _MOST_CHANGES))
    elif outcome.pairs:
        parts.append("The workload, scenario keys, versions and kind of machine are the same.")
    parts.append("\n".join(_basis(outcome)))
    return printable("\n\n".join(filter(None, parts)))


def _headline(outcome: Outcome) -> str:
    kinds = [finding.kind for finding in outcome.findings]
    tolerance = percent(outcome.tolerance)
    if "violation" in kinds:
        return "NEW is worse: it has a violation that BASE does not."
    if "worse" in kinds:
        return f"NEW is worse in {counted(kinds.count('worse'), 'figure')}."
    if "unclear" in kinds:
        return "Cannot tell whether NEW is worse."
    if "tolerated" in kinds:
        return f"NEW is worse, but within the tolerance of {tolerance}."
    return (
        "NEW is better in places, and clearly worse nowhere." if "better" in kinds else "No change detected."
    )


def _list(title: str, lines: Sequence[str], most: int) -> str:
    if len(lines) > most + 1:
        lines = [*lines[:most], f"and {len(lines) - most:,} more"]
    return "\n  ".join([f"{title}:", *(" ".join(line.splitlines()) for line in lines)]) if lines else ""


def _basis(outcome: Outcome) -> Iterator[str]:
    if not outcome.pairs:
        return
    figures = outcome.figures
    limits = sum(after.limit is not None for _, after in outcome.pairs)
    sizes = {"audit": len(outcome.pairs), "limit": limits, "figure": len(figures)}
    shown = any(math.isfinite(finding.size) for finding in outcome.findings)
    compared = listed(counted(size, noun) for noun, size in sizes.items() if size)
    yield f"Compared {compared}." + " Intervals, in brackets, allow for that many." * shown
    if any(figure.shift.repeats == 1 for figure in figures):
        yield "One repeat does not show the noise, so median times are taken to vary by 25% between runs."
    if outcome.exit_status == 0 and outcome.unseen and outcome.unseen > 1 + outcome.tolerance:
        yield f"Noise could hide up to {relative(outcome.unseen)} in a reply p50. More repeats narrow that."
    if any(figure.count for figure in figures):
        yield "Round trips, commits and messages were compared too: they barely move on a noisy machine."

"""One protocol's limit in two searches. Each is a bracket, whose ends the search has already made clear."""

import math
from collections.abc import Iterator
from dataclasses import replace

from harness.analysis.comparing.figures import relative
from harness.analysis.comparing.finding import Finding
from harness.analysis.comparing.judging import QUIET_MACHINE, slower_machine
from harness.analysis.comparing.matching import Subject
from harness.analysis.judging.limits import Limit

_LONGER = "Run both again with a larger budget, and a range that holds the limit."


def judge_limits(before: Subject, after: Subject, tolerance: float) -> Iterator[Finding]:
    base, new = before.limit, after.limit
    if not base or not new or "violated" in (base.finding, new.finding):
        return
    text = f"{after.name}: limit along {new.range.key} {_bracket(base)} → {_bracket(new)}{_change(base, new)}"
    reaches = base.bracket.reaches

    def eased(value: float) -> float:
        return round(value - math.copysign(tolerance * value, base.range.hard - base.range.easy), 9)

    if base.group.limits != new.group.limits:
        remedy = "Give both runs the same objectives."
        yield Finding("unclear", f"{after.name}: the limits are for different objectives.", remedy=remedy)
    elif not (base.bracket.monotonic and new.bracket.monotonic):
        side, odd = ("BASE", base) if new.bracket.monotonic else ("NEW", new)
        yield Finding("unclear", f"In {side}, {after.name} {odd.standing}.", remedy="Use a sweep instead.")
    elif base.meets is not None and new.misses is not None and reaches(eased(base.meets), new.misses):
        missed, met = new.tried[new.misses].group, base.tried[base.meets].group
        if slower_machine(replace(after, group=missed), replace(before, group=met)):
            yield Finding("unclear", text, remedy=QUIET_MACHINE.format("NEW"))
        else:
            yield Finding("worse", text)
    elif new.bracket.outlasts(base.bracket):
        yield Finding("better", text)
    elif (base.meets, base.misses) == (new.meets, new.misses) != (None, None):
        return
    elif (held := _held(base)) is None or new.meets is None or not reaches(new.meets, eased(held)):
        yield Finding("unclear", text, remedy=_LONGER)
    elif base.bracket.outlasts(new.bracket):
        yield Finding("tolerated", text)


def _held(base: Limit) -> float | None:
    """What the new run must nearly meet. Where the bracket is wide, the base may hold all of it."""
    return base.meets if base.finding in ("bracketed", "beyond-hard") else base.misses


def _bracket(limit: Limit) -> str:
    meets, misses = limit.meets, limit.misses
    if meets is None:
        return "unknown" if misses is None else f"short of {limit.text(misses)}"
    return f"beyond {limit.text(meets)}" if misses is None else f"{limit.text(meets)} to {limit.text(misses)}"


def _change(base: Limit, new: Limit) -> str:
    if not (base.meets and base.misses and new.meets and new.misses):
        return ""
    low, high = sorted((new.meets / base.misses, new.misses / base.meets))
    return f" ({relative(low)} to {relative(high)})"

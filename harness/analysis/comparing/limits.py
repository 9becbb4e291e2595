"""One design's limit in two searches. Each is a bracket, whose ends the search has already made clear."""

import math
from collections.abc import Iterator
from dataclasses import replace

from harness.analysis.comparing.finding import Finding, LimitMoved, Remark
from harness.analysis.comparing.matching import Subject
from harness.analysis.comparing.noise import slower_machine
from harness.analysis.limits.limit import Limit


def judge_limits(before: Subject, after: Subject, tolerance: float) -> Iterator[Finding]:
    base, new = before.limit, after.limit
    if not base or not new or "violated" in (base.finding, new.finding):
        return
    moved, reaches = LimitMoved(before, after), base.bracket.reaches

    def eased(value: float) -> float:
        return round(value - math.copysign(tolerance * value, base.range.hard - base.range.easy), 9)

    if base.every.limits != new.every.limits:
        yield Finding("unclear", Remark("other-objectives", (after,)))
    elif not new.bracket.monotonic:
        yield Finding("unclear", Remark("not-monotonic", (after,), ("NEW",)))
    elif not base.bracket.monotonic:
        yield Finding("unclear", Remark("not-monotonic", (before,), ("BASE",)))
    elif base.meets is not None and new.misses is not None and reaches(eased(base.meets), new.misses):
        missed, met = new.tried[new.misses].repeats, base.tried[base.meets].repeats
        if slower_machine(replace(after, repeats=missed), replace(before, repeats=met)):
            yield Finding("unclear", replace(moved, crowded="NEW"))
        else:
            yield Finding("worse", moved)
    elif new.bracket.outlasts(base.bracket):
        yield Finding("better", moved)
    elif (base.meets, base.misses) == (new.meets, new.misses) != (None, None):
        return
    elif (held := _held(base)) is None or new.meets is None or not reaches(new.meets, eased(held)):
        yield Finding("unclear", moved)
    elif base.bracket.outlasts(new.bracket):
        yield Finding("tolerated", moved)


def _held(base: Limit) -> float | None:
    """What the new run must nearly meet. Where the bracket is wide, the base may hold all of it."""
    return base.meets if base.finding in ("bracketed", "beyond-hard") else base.misses

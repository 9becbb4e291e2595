"""The next trial in the search for one protocol's limit.

Short trials halve the range until a value that seems to meet the objectives is next to one that seems to
miss them. Full trials then confirm both. A value very near the limit would take many trials to confirm,
so it is passed over for its neighbours, and taken up only when nothing cheaper is left. A wide bracket
that is sure thus comes before a narrow one.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.analysis.limits.bracket import Bracket, Point

_PATIENCE = (4, 8, 16, 32, 64, 128, 1000)  # the most further trials that a value is thought worth, in turn
_NEAR_END = 6  # rungs; from here the end itself is tried, since the limit may well lie beyond it


class Step(NamedTuple):
    value: float
    short: bool


def next_step(bracket: Bracket, affordable: float) -> Step | None:
    """None when there is nothing more to learn. There is time for `affordable` more full trials."""
    if not bracket.monotonic:
        return None
    points = {bracket.rungs.index(point.value): point for point in bracket.points}
    check = _check_easier(bracket.rungs, points, bracket.low)
    if bracket.tight(bracket.low, bracket.high):
        return check
    between = {rung: point for rung, point in points.items() if bracket.low < rung < bracket.high}
    cheapest, *dearer = _PATIENCE
    later = (_narrow(bracket, between, patience, affordable) for patience in dearer)
    return _narrow(bracket, between, cheapest, affordable) or check or next(filter(None, later), None)


def _check_easier(rungs: Sequence[float], points: Mapping[int, Point], low: int) -> Step | None:
    """Halving takes it that whatever is easier than a value that meets also meets. This tests that."""
    if low > 0 and 0 not in points:
        return Step(rungs[0], short=True)
    odd = (p for rung, p in points.items() if rung < low and p.over and p.left <= _PATIENCE[0])
    return next((Step(point.value, short=False) for point in odd), None)


def _narrow(bracket: Bracket, points: Mapping[int, Point], patience: int, affordable: float) -> Step | None:
    rungs = bracket.rungs
    cheap = {rung: point for rung, point in points.items() if point.left <= patience}
    bad = min((rung for rung, point in cheap.items() if point.over), default=bracket.high)
    good = max((rung for rung in cheap if rung < bad), default=bracket.low)
    unsure = [points[rung] for rung in (good, bad) if rung in points]
    if unsure and affordable < 1 + sum(point.left for point in unsure):  # finish what can be finished
        return Step(min(unsure, key=lambda point: point.left).value, short=False)
    confirm = Step(min(unsure, key=lambda point: point.repeats).value, short=False) if unsure else None
    if bracket.tight(good, bad):
        return confirm
    near = [rung for rung in points if good < rung < bad]
    gaps = [(good, near[0]), (near[-1], bad)] if near else [(good, bad)]
    start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
    if end - start == 1:
        return confirm
    if end - start <= _NEAR_END and (start < 0 or end == len(rungs)):
        return Step(rungs[0 if start < 0 else -1], short=True)
    if not near:
        return Step(rungs[(start + end) // 2], short=True)
    stride = min(near[-1] - near[0] + 1, (end - start) // 2)  # outward, in growing steps
    return Step(rungs[end - stride if start == good else start + stride], short=True)

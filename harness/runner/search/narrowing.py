"""The next trial in the search for one protocol's limit.

Short trials halve the range until a value that seems to meet the objectives is next to one that seems to
miss them. Full trials then confirm both. A value very near the limit would take many trials to confirm,
so it is passed over for its neighbours, and taken up only when nothing cheaper is left. A wide bracket
that is sure thus comes before a narrow one.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.analysis.judging.bracket import Bracket, Point, close

_PATIENCE = (4, 8, 16, 32, 64, 128, 1000)  # the most further trials that a value is thought worth, in turn
_NEAR_END = 6  # rungs; from here the end itself is tried, since the limit may well lie beyond it


class Step(NamedTuple):
    value: float
    short: bool
    patience: int = _PATIENCE[0]  # the higher, the less a trial is expected to bring


def next_step(rungs: Sequence[float], tried: Sequence[Point], affordable: float) -> Step | None:
    """None when there is nothing more to learn. There is time for `affordable` more full trials."""
    bracket = Bracket(rungs[0], rungs[-1], tried)
    if not bracket.monotonic:
        return None
    points = {rungs.index(point.value): point for point in bracket.points}
    # Just outside the ladder stand a rung that is taken to meet, and one that is taken to miss.
    low = -1 if bracket.meets is None else rungs.index(bracket.meets)
    high = len(rungs) if bracket.misses is None else rungs.index(bracket.misses)
    between = {rung: point for rung, point in points.items() if low < rung < high}
    steps = (_narrow(rungs, between, low, high, patience, affordable) for patience in _PATIENCE)
    step = None if _tight(rungs, low, high) else next(filter(None, steps), None)
    if step and step.patience == _PATIENCE[0]:
        return step
    return _check_easier(rungs, points, low) or step


def _check_easier(rungs: Sequence[float], points: Mapping[int, Point], low: int) -> Step | None:
    """Halving takes it that whatever is easier than a value that meets also meets. This tests that."""
    if low > 0 and 0 not in points:
        return Step(rungs[0], short=True)
    odd = (p for rung, p in points.items() if rung < low and p.over and _left(p) <= _PATIENCE[0])
    return next((Step(point.value, short=False) for point in odd), None)


def _tight(rungs: Sequence[float], low: int, high: int) -> bool:
    return high - low == 1 or (low >= 0 and high < len(rungs) and close(rungs[low], rungs[high]))


def _left(point: Point) -> float:
    return max(point.needed - point.repeats, 1)


def _narrow(
    rungs: Sequence[float], points: Mapping[int, Point], low: int, high: int, patience: int, affordable: float
) -> Step | None:
    cheap = {rung: point for rung, point in points.items() if _left(point) <= patience}
    bad = min((rung for rung, point in cheap.items() if point.over), default=high)
    good = max((rung for rung in cheap if rung < bad), default=low)
    unsure = sorted((points[rung] for rung in (good, bad) if rung in points), key=lambda p: p.repeats)
    confirm = Step(unsure[0].value, False, patience) if unsure else None
    if _tight(rungs, good, bad) or (confirm and affordable < 1 + sum(map(_left, unsure))):
        return confirm
    near = [rung for rung in points if good < rung < bad]
    gaps = [(good, near[0]), (near[-1], bad)] if near else [(good, bad)]
    start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
    if end - start == 1:
        return confirm
    if end - start <= _NEAR_END and (start < 0 or end == len(rungs)):
        return Step(rungs[0 if start < 0 else -1], True, patience)
    if not near:
        return Step(rungs[(start + end) // 2], True, patience)
    stride = min(near[-1] - near[0] + 1, (end - start) // 2)  # outward, in growing steps
    return Step(rungs[end - stride if start == good else start + stride], True, patience)

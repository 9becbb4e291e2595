"""The next trial in the search for one design's limit.

Short trials scout until a value that seems to meet the objectives is near one that seems to miss them.
Full trials then go to the two values that should make a bracket soonest: a value close to the limit would
take many trials to judge, so they lie as far from it as the bracket allows.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

from harness.analysis.limits.bracket import CLOSE, Bracket
from harness.analysis.limits.forecast import Forecast

# Factors between a bracket's ends, beside CLOSE.
FINE = 1.25  # where designs are still to be parted
ROUGH = 2.5  # for a limit of this machine's, and on the way to one that is slow to find

_PATIENCE = 14  # trials; if a bracket needs more, a wider one is made sure first
_FEW = 4  # trials
_NEAR = 0.6  # a margin that has risen to within this of none shows where the limit is
_STRIDE = 2  # rungs; a scout that is nearer to another tells nothing new


class Step(NamedTuple):
    value: float
    short: bool


def next_step(bracket: Bracket, factor: float, ceiling: int | None = None) -> Step | None:
    """The next trial towards a bracket within `factor`, or None when there is nothing more to learn.

    A lock would set the limit at the rung `ceiling`.
    """
    if not bracket.monotonic:
        return None
    if 0 not in bracket.at:
        return Step(bracket.rungs[0], short=True)
    if bracket.tight(bracket.low, bracket.high, factor):
        return _recheck(bracket)
    return _scout(bracket, factor, ceiling) or _confirm(bracket, factor)


def _recheck(bracket: Bracket) -> Step | None:
    """A search takes it that harder values do worse. This follows up a trial that hinted otherwise."""
    if bracket.meets is None:
        odd = [point for rung, point in bracket.at.items() if rung > bracket.high and not point.over]
    else:
        odd = [point for rung, point in bracket.at.items() if rung < bracket.low and point.over]
    return next((Step(point.value, short=False) for point in odd if point.left <= _FEW), None)


def _scout(bracket: Bracket, factor: float, ceiling: int | None) -> Step | None:
    last = len(bracket.rungs) - 1
    bad = next((rung for rung, point in bracket.at.items() if point.over and rung > bracket.low), last + 1)
    good = max((rung for rung in bracket.at if rung < bad), default=-1)
    if good < 0:  # it may miss everywhere, or the ends may be the wrong way round
        return Step(bracket.rungs[(last + 1) // 2], short=True) if len(bracket.at) == 1 else None
    margins = (bracket.at[rung].margin for rung in (good, bad) if rung in bracket.at)
    near = any(abs(margin) < _NEAR < margin - bracket.at[0].margin for margin in margins)
    if near or bracket.tight(good, bad, factor * CLOSE):
        return None
    if ceiling is not None and good - 2 * _STRIDE <= ceiling <= bad + 2 * _STRIDE:
        rung = min(max(ceiling, good + _STRIDE), last if bad > last else bad - _STRIDE)
    else:
        rung = bisect_left(bracket.places, (bracket.places[good] + bracket.places[min(bad, last)]) / 2)
        rung = last if bad > last and bracket.tight(rung, last) else rung
    rung = min(max(rung, good + 1), bad - 1)
    return Step(bracket.rungs[rung], short=rung < last)  # whichever way the hard end goes, it may be an end


def _confirm(bracket: Bracket, factor: float) -> Step | None:
    forecast, low, high = Forecast(bracket), bracket.low, bracket.high
    factors = sorted(each for each in {factor, CLOSE, ROUGH} if each >= factor)
    goals = [forecast.cheapest(each) for each in factors if not bracket.tight(low, high, each)]
    soon = next((ends for ends in goals if ends.trials <= _PATIENCE), None)
    ends = soon or goals[-1]
    rungs = [ends.high, ends.low] if soon else _sure_ends(bracket, forecast) or [ends.high, ends.low]
    left = {rung: point.left for rung, point in bracket.at.items() if point.repeats}
    useful = [rung for rung in rungs if low < rung < high and left.get(rung) != math.inf]
    if not useful:
        return None
    # Each end is tried once, in case the forecast is wrong. Then a miss is finished first, since it can part
    # two designs; but a rough bracket seldom does, and a design must meet somewhere to be chosen.
    untried = [rung for rung in useful if rung not in left]
    rung = untried[0] if untried else min(useful) if factor >= ROUGH else max(useful)
    return Step(bracket.rungs[rung], short=False)


def _sure_ends(bracket: Bracket, forecast: Forecast) -> list[int]:
    """For a side that is still unknown, the rung nearest to the limit that a few trials should make clear."""
    between = range(bracket.low + 1, bracket.high)
    meets = [rung for rung in between if bracket.meets is None and forecast.to_meet[rung] <= _FEW]
    misses = [rung for rung in between if bracket.misses is None and forecast.to_miss[rung] <= _FEW]
    return meets[-1:] or misses[:1]

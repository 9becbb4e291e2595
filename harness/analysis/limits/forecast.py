"""What it would take to narrow a bracket. A forecast steers a search, and no judgement rests on it."""

import math
from typing import NamedTuple

import numpy as np

from harness.analysis.audit.arrays import Floats
from harness.analysis.limits.bracket import CLOSE, Bracket
from harness.analysis.statistics.sequential import LEAST_TO_MEET, LEAST_TO_MISS

_HOPELESS = 1000.0  # trials
_FAR = 2.0  # a margin beyond this says no more of where the limit is
_SLOPE = 4.0  # near a limit a queue builds up, and a time grows with about this power of the value
# The margins at which a value takes one trial more than the fewest.
_MEETS_EASILY, _MISSES_EASILY = 0.6, 0.9


class Ends(NamedTuple):
    """Two rungs, and about how many more full trials would make them a bracket."""

    low: int
    high: int
    trials: float


class Forecast:
    def __init__(self, bracket: Bracket) -> None:
        self._bracket = bracket
        margins = _margins(bracket)
        # By rung, the full trials that would show a `met` there, or a miss. Beyond the ends none are needed.
        self.to_meet = {-1: 0.0} | _trials(-margins, LEAST_TO_MEET, _MEETS_EASILY)
        self.to_miss = _trials(margins, LEAST_TO_MISS, _MISSES_EASILY) | {len(margins): 0.0}
        for rung, point in bracket.at.items():
            if point.repeats:
                left = min(point.left, _HOPELESS)
                self.to_meet[rung] = _HOPELESS if point.over else left
                self.to_miss[rung] = left if point.over else _HOPELESS

    @property
    def trials_left(self) -> float:
        """About how many more full trials would make the bracket tight. Infinite if no number would."""
        trials = self.cheapest(CLOSE).trials
        return trials if trials < _HOPELESS else math.inf

    def cheapest(self, factor: float) -> Ends:
        """The bracket within this factor that takes the fewest trials, and of several the narrowest."""
        bracket, found = self._bracket, []
        for low in range(bracket.low, bracket.high):
            high = low + 1
            while high <= bracket.high and bracket.tight(low, high, factor):
                found.append(Ends(low, high, self.to_meet[low] + self.to_miss[high]))
                high += 1
        return min(found, key=lambda ends: (ends.trials, ends.high - ends.low))


def _margins(bracket: Bracket) -> Floats:
    """The margin to expect at each rung: a rising line through those that were tried."""
    places = np.array(bracket.places)
    inside = {rung: point for rung, point in bracket.at.items() if bracket.low <= rung <= bracket.high}
    if not inside:
        return np.zeros(len(places))
    tried, seen = places[list(inside)], np.clip([point.margin for point in inside.values()], -_FAR, _FAR)
    rising = (np.maximum.accumulate(seen) + np.minimum.accumulate(seen[::-1])[::-1]) / 2
    # It stays level after one trial, up to the knee from which it rises to the next.
    knees = tried[1:] - np.minimum(np.diff(rising) / _SLOPE, np.diff(tried))
    between = np.arange(1, len(tried))
    tried, rising = np.insert(tried, between, knees), np.insert(rising, between, rising[:-1])
    beyond = places - places.clip(tried[0], tried[-1])
    return np.asarray(np.interp(places, tried, rising) + _SLOPE * beyond)


def _trials(margins: Floats, fewest: int, easily: float) -> dict[int, float]:
    """The trials needed grow with the square of the nearness to the limit."""
    needed = fewest + (easily / margins.clip(1e-6)) ** 2
    return dict(enumerate(needed.clip(max=_HOPELESS).tolist()))

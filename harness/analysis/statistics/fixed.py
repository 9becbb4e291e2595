"""Intervals and differences.

A sample is one repeat, since a run's operations are not independent. Counting them as if they were
gives only the least noise that a figure can have.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from scipy.special import bdtr, bdtrc, stdtr, stdtrit

CONFIDENCE = 0.95
Unit = Literal["ms", "share", "per_s", "count", "amount"]

# Repeats can agree exactly by chance, as counts and timeouts do. A comparison never assumes less
# spread than this: 1% of a time or a rate, half a point of a share.
_LEAST_SPREAD = 0.01
_LEAST_SHARE_SPREAD = 0.005
_SHORTEST_MS = 0.01
# The median spread of a share between repeats of the built-in study, as a part of its allowance.
# Repeats that happen to agree more closely than this are not believed.
SHARE_SPREAD = 0.4
_USUAL_SPREAD = 0.2  # assumed of repeats where their own spread is set aside


class Tally(NamedTuple):
    """Of `total` operations in a repeat, those that went against an objective."""

    bad: int
    total: int

    @property
    def share(self) -> float:
        return self.bad / self.total


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None  # None with one repeat
    high: float | None
    repeats: int


def estimate(values: Sequence[float], unit: Unit) -> Estimate:
    """The mean and its Student's t interval. Times vary by factors, so theirs is the geometric mean."""
    count = len(values)
    if count == 1:
        return Estimate(values[0], None, None, 1)
    if min(values) == max(values):
        return Estimate(values[0], values[0], values[0], count)
    geometric = unit == "ms" and min(values) > 0
    scaled = [math.log(value) for value in values] if geometric else values
    half = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * math.sqrt(_variance(scaled) / count)
    points = [fmean(scaled) + offset for offset in (0, -half, half)]
    value, low, high = (math.exp(point) if geometric else max(point, 0.0) for point in points)
    high = min(high, 1.0) if unit == "share" else high
    return Estimate(round(value, 6), round(low, 6), round(high, 6), count)


def log_ms(ms: float) -> float:
    return math.log(max(ms, _SHORTEST_MS))


def angle(share: float) -> float:
    """The scale on which a share's sampling noise is the same at any size: 1 / (2 sqrt(operations))."""
    return math.asin(math.sqrt(share))


def pooled(tallies: Sequence[Tally]) -> Tally:
    return Tally(sum(tally.bad for tally in tallies), sum(tally.total for tally in tallies))


def enough_for(allowance: float) -> int:
    """The fewest operations which, if none is bad, show that the share of bad ones is within `allowance`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - allowance)) if 0 < allowance < 1 else 1


def beyond_chance(tally: Tally, allowance: float) -> bool:
    """Whether sampling alone would seldom put a share this far from `allowance`."""
    if tally.share > allowance:
        return float(bdtrc(tally.bad - 1, tally.total, allowance)) <= 1 - CONFIDENCE
    return float(bdtr(tally.bad, tally.total, allowance)) <= 1 - CONFIDENCE


def side(points: Sequence[float], limit: float, least_spread: float = 0.0) -> int:
    """-1 if the mean is clearly under the limit, 1 if clearly over, else 0. Student's test, one-sided."""
    if len(points) < 2:
        return 0
    variance = max(_variance(points), least_spread**2)
    margin = float(stdtrit(len(points) - 1, CONFIDENCE)) * math.sqrt(variance / len(points))
    mean = fmean(points)
    return (mean - margin > limit) - (mean + margin < limit)


def p_value(first: Sequence[float], second: Sequence[float], unit: Unit) -> float:
    """Welch's test, two-sided. Each side needs two repeats."""
    least = _LEAST_SHARE_SPREAD if unit == "share" else _LEAST_SPREAD
    if unit == "ms":
        first, second = ([log_ms(value) for value in own] for own in (first, second))
    elif unit == "per_s":
        least *= max(*first, *second) or 1
    return _welch(first, second, least)


def share_p_value(first: Sequence[Tally], second: Sequence[Tally]) -> float:
    """Welch's test, assuming no less spread than sampling gives."""
    ours, theirs = ([angle(tally.share) for tally in own] for own in (first, second))
    return _welch(ours, theirs, _sampling([*first, *second]))


def gap_p_value(fast: Sequence[float], slow: Sequence[float]) -> float:
    """As if every repeat of the slower were as good as its best."""
    if min(slow) <= max(fast):
        return 1.0
    return _welch([log_ms(ms) for ms in fast], [log_ms(min(slow))] * len(slow), _USUAL_SPREAD)


def share_gap_p_value(few: Sequence[Tally], many: Sequence[Tally]) -> float:
    """The same for shares."""
    ours, best = [angle(tally.share) for tally in few], min(angle(tally.share) for tally in many)
    if best <= max(ours):
        return 1.0
    least = math.hypot(_sampling([*few, *many]), best * _USUAL_SPREAD / 2)
    return _welch(ours, [best] * len(many), least)


def tally_p_value(first: Tally, second: Tally) -> float:
    """Two shares, allowing for sampling alone. Two-sided."""
    noise = math.hypot(_sampling([first]), _sampling([second]))
    return math.erfc(abs(angle(first.share) - angle(second.share)) / noise / math.sqrt(2))


def clear(p_values: Sequence[float], risk: float = 1 - CONFIDENCE) -> list[bool]:
    """Holm's method: the chance of even one false difference among them all is `risk` at most."""
    found = [False] * len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > risk / (len(p_values) - rank):
            break
        found[index] = True
    return found


def _variance(points: Sequence[float]) -> float:
    mean = fmean(points)
    return sum((point - mean) ** 2 for point in points) / (len(points) - 1)


def _sampling(tallies: Sequence[Tally]) -> float:
    return math.sqrt(fmean(1 / (4 * tally.total) for tally in tallies))


def error_of_difference(
    first: Sequence[float], second: Sequence[float], least_spread: float
) -> tuple[float, float]:
    """Welch's standard error of the difference between two means, and its degrees of freedom."""
    errors = [max(_variance(own), least_spread**2) / len(own) for own in (first, second)]
    freedom = sum(errors) ** 2 / (errors[0] ** 2 / (len(first) - 1) + errors[1] ** 2 / (len(second) - 1))
    return math.sqrt(sum(errors)), freedom


def _welch(first: Sequence[float], second: Sequence[float], least_spread: float) -> float:
    error, freedom = error_of_difference(first, second, least_spread)
    return 2 * float(stdtr(freedom, -abs(fmean(first) - fmean(second)) / error))

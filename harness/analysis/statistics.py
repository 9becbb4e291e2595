"""Intervals and differences. A sample is one repeat: a run's operations are not independent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Literal

from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95
Unit = Literal["ms", "share", "per_s"]

# Repeats can agree exactly by chance, as counts and timeouts do. A comparison never assumes less
# spread than this: 1% of a time or a rate, half a point of a share.
_LEAST_SPREAD = 0.01
_LEAST_SHARE_SPREAD = 0.005
_SHORTEST_MS = 0.01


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
    half = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * math.sqrt(variance(scaled) / count)
    points = [fmean(scaled) + offset for offset in (0, -half, half)]
    value, low, high = (math.exp(point) if geometric else max(point, 0.0) for point in points)
    high = min(high, 1.0) if unit == "share" else high
    return Estimate(round(value, 6), round(low, 6), round(high, 6), count)


def p_value(first: Sequence[float], second: Sequence[float], unit: Unit) -> float:
    """Welch's test, two-sided. Each side needs two repeats."""
    least = _LEAST_SHARE_SPREAD if unit == "share" else _LEAST_SPREAD
    if unit == "ms":
        first, second = ([math.log(max(value, _SHORTEST_MS)) for value in side] for side in (first, second))
    elif unit == "per_s":
        least *= max(*first, *second) or 1
    errors = [max(variance(side), least**2) / len(side) for side in (first, second)]
    freedom = sum(errors) ** 2 / (errors[0] ** 2 / (len(first) - 1) + errors[1] ** 2 / (len(second) - 1))
    return 2 * float(stdtr(freedom, -abs(fmean(first) - fmean(second)) / math.sqrt(sum(errors))))


def clear(p_values: Sequence[float]) -> list[bool]:
    """Holm's method: the chance of even one false difference among them all is 1 - CONFIDENCE at most."""
    found = [False] * len(p_values)
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > (1 - CONFIDENCE) / (len(p_values) - rank):
            break
        found[index] = True
    return found

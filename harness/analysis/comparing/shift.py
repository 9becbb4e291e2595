"""How far a figure moved between two runs. As in a report, a sample is one repeat."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from scipy.special import ndtri, stdtrit

from harness.analysis.statistics.fixed import error_of_difference


@dataclass(frozen=True)
class Shift:
    """Each repeat's figure, on a scale where more is worse and noise is the same at any size."""

    base: Sequence[float]
    new: Sequence[float]
    least_spread: float  # repeats can agree exactly by chance
    wide_spread: float  # supposed of repeats where their own spread is unknown, or set aside

    @property
    def size(self) -> float:
        return fmean(self.new) - fmean(self.base)

    @property
    def repeats(self) -> int:
        return min(len(self.base), len(self.new))

    def bounds(self, risk: float) -> tuple[float, float]:
        """Each is wrong with a chance of `risk` at most.

        Welch's interval is nearly useless with two or three repeats and a small risk, and impossible
        with one. So the repeats that are nearest to each other give a second, and the two share the risk.
        """
        if self.repeats == 1:
            seen = (stdev(own) for own in (self.base, self.new) if len(own) > 1)
            return self._by_nearest(risk, max([self.wide_spread, *seen]))
        (low, high), half = self._by_nearest(risk / 2, self.wide_spread), self._welch(risk / 2)
        return max(low, self.size - half), min(high, self.size + half)

    def _by_nearest(self, risk: float, spread: float) -> tuple[float, float]:
        noise = -float(ndtri(risk)) * spread * math.sqrt(1 / len(self.base) + 1 / len(self.new))
        return min(self.new) - max(self.base) - noise, max(self.new) - min(self.base) + noise

    def _welch(self, risk: float) -> float:
        error, freedom = error_of_difference(self.base, self.new, self.least_spread)
        return -float(stdtrit(freedom, risk)) * error

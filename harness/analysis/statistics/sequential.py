"""Judging repeats whose number was not fixed in advance.

A run that stops as soon as a result looks clear has had many chances to be fooled. So the 5% risk is
divided among all the numbers of repeats at which it might stop, and each look may use only its part.
The parts depend on nothing but that number, so the run and any later report judge alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple

from scipy.special import bdtr, bdtrc, stdtr

from harness.analysis.statistics.fixed import CONFIDENCE, Tally, log_ms

Status = Literal["met", "missed", "unclear"]

LEAST_TO_MISS = 2
LEAST_TO_MEET = 3  # two calm repeats say too little of a trouble that comes in bursts
STEADY_GROWTH = 0.03  # the most by which a backlog may grow, as a share of the arrivals
_STEADY_OPERATIONS = 4  # or, in a trial with few arrivals, in number

# Spreads between repeats, as margins.
_LEAST_SPREAD = 0.01
_USUAL_SPREAD = 0.25  # expected of repeats that have not run yet
_WIDE_SPREAD = 0.7  # a factor of two either way
_FORECASTS = (2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 45, 64, 90, 128, 256, 512, 1000)
_NORMAL = NormalDist()


def part_of_risk(repeats: int) -> float:
    """What a look after this many repeats may use. Over all numbers, the parts add up to 1."""
    if repeats < LEAST_TO_MISS:
        return 0.0
    return 0.1 if repeats == 2 else 2.7 / (repeats * (repeats + 1))


def corrected(p: float, repeats: int) -> float:
    """A p-value that may be held against the whole risk, however often it was looked at before."""
    part = part_of_risk(repeats)
    return min(p / part, 1.0) if part else 1.0


def time_margin(ms: float, limit_ms: float) -> float:
    return log_ms(ms) - log_ms(limit_ms)


def share_margin(share: float, allowance: float) -> float:
    """Close to the logarithm of the ratio near the limit, but finite for a share of none."""
    if not allowance:
        return 1.0 if share else -2.0
    return 2 * (math.sqrt(share / allowance) - 1)


def growth_margin(growth: float, operations: int) -> float:
    """Capped, so that one stall does not outweigh the other repeats."""
    return min(growth / max(STEADY_GROWTH, _STEADY_OPERATIONS / (operations or 1)) - 1, 2.0)


@dataclass(frozen=True)
class Samples:
    """The repeats of one design at one setting, against one objective."""

    margins: Sequence[float]  # each repeat's distance from the limit; above 0 is a miss
    tally: Tally | None = None  # for a percentile or a share, all the repeats' operations together
    allowance: float = 0.0  # the share of those that may go against it
    every: bool = False  # it is met only if every repeat is within the limit
    least_spread: float = _LEAST_SPREAD

    @cached_property
    def mean(self) -> float:
        return fmean(self.margins)

    @cached_property
    def over(self) -> bool:
        """Which side of the limit it seems to be on, clearly or not."""
        return self.mean > 0 or (self._absolute and max(self.margins) > 0)

    def status(self, objectives: int = 1) -> Status:
        """Each of several `objectives` is another chance of a false miss, so they divide that risk."""
        if not self._clear_after(len(self.margins), objectives, count=True):
            return "unclear"
        return "missed" if self.over else "met"

    def needed(self, objectives: int = 1, *, count: bool = True) -> float:
        """About how many repeats in all would make it clear, if more were like these. It may be infinite.

        Without `count`, a lack of operations is overlooked where the few that there are look well.
        """
        count = count or self.tally is None or self.allowance / 3 < self.tally.share < self.allowance * 3
        ahead = (len(self.margins), *(n for n in _FORECASTS if n > len(self.margins)))
        return next((n for n in ahead if self._clear_after(n, objectives, count=count)), math.inf)

    @property
    def _absolute(self) -> bool:
        """One bad operation disproves an objective that allows none."""
        return self.tally is not None and not self.allowance

    @cached_property
    def _spread(self) -> float:
        if len(self.margins) == 1:
            return max(_USUAL_SPREAD, self.least_spread)
        squares = sum((margin - self.mean) ** 2 for margin in self.margins)
        return max(math.sqrt(squares / (len(self.margins) - 1)), self.least_spread)

    def _clear_after(self, repeats: int, objectives: int, *, count: bool) -> bool:
        if repeats < (LEAST_TO_MISS if self.over else LEAST_TO_MEET):
            return False
        if self._absolute or self.allowance >= 1 or not (self.tally or any(self.margins)):
            return True
        if self.every and not self.over and max(self.margins) > 0:
            return False
        risk = (1 - CONFIDENCE) * part_of_risk(repeats) / (objectives if self.over else 1)
        return self._repeats_p(repeats) <= risk and not (count and self._operations_p(repeats) > risk)

    def _repeats_p(self, repeats: int) -> float:
        """Student's test; or, since one wild repeat can blind that, the repeat nearest to the limit."""
        student = float(stdtr(repeats - 1, -abs(self.mean) * math.sqrt(repeats) / self._spread))
        nearest = min(self.margins) if self.over else -max(self.margins)
        if repeats > len(self.margins):
            nearest = min(nearest, abs(self.mean) - self._spread * _NORMAL.inv_cdf(repeats / (repeats + 1)))
        return min(student, _NORMAL.cdf(-nearest / _WIDE_SPREAD) ** repeats) if nearest > 0 else student

    def _operations_p(self, repeats: int) -> float:
        if self.tally is None:
            return 0.0
        bad, total = (round(count * repeats / len(self.margins)) for count in self.tally)
        if self.over:
            return float(bdtrc(bad - 1, total, self.allowance))
        return float(bdtr(bad, total, self.allowance))


class Outlook(NamedTuple):
    """Where several objectives together seem to be heading."""

    over: bool
    repeats: float  # in all, until that is clear


def outlook(objectives: Sequence[Samples], *, count: bool = True) -> Outlook:
    """One clear miss settles it. To meet them, all must be clear."""
    over = [samples for samples in objectives if samples.over]
    needs = [samples.needed(len(objectives), count=count) for samples in over or objectives]
    return Outlook(bool(over), min(needs) if over else max(needs))

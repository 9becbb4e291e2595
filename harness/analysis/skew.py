"""What a skew amounts to: the share of the draws that go to the hottest value."""

import math
from bisect import bisect_left
from functools import cache

import numpy as np

from harness.runfolder.records import Trial

_EXACT_RANKS = 10_000


@cache
def hottest_share(ranks: int, skew: float) -> float:
    """Returns the share of a Zipf distribution's draws that go to its first rank."""
    exact = min(ranks, _EXACT_RANKS)
    low, high = exact + 0.5, ranks + 0.5
    # Beyond the first ranks, the sum is as good as an integral.
    rest = math.log(high / low) if skew == 1 else (high ** (1 - skew) - low ** (1 - skew)) / (1 - skew)
    return float(1 / (np.power(np.arange(1.0, exact + 1), -skew).sum() + rest))


def skew_for(ranks: int, share: float, at_most: float) -> float:
    """Returns the least skew, to three decimals, that gives the first rank this share."""
    thousandths = range(math.ceil(at_most * 1000))
    return bisect_left(thousandths, share, key=lambda each: hottest_share(ranks, each / 1000)) / 1000


def skewed_ranks(key: str, trial: Trial) -> int | None:
    """Returns how many values a skew's parameter has, or None if the key is no skew."""
    span = trial.scenario.get(key.removesuffix(".skew") + ".zipf") if key.endswith(".skew") else None
    return int(span[1] - span[0] + 1) if span else None

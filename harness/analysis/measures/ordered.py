"""Finds, for many moments at once, the nearest item of the same group."""

from typing import Any

import numpy as np

from harness.analysis.audit.arrays import Floats, Ints, take


class Ordered:
    """Items sorted by group, and by time within it. Answers are indexes into the given arrays, or -1."""

    def __init__(self, group: Ints, times_s: Floats) -> None:
        pairs = _pairs(group, times_s)
        self.order = np.argsort(pairs, kind="stable")
        self._pairs = pairs[self.order]
        self._group = group[self.order]

    def rank(self, group: Ints, times_s: Floats) -> Ints:
        """How many items sort before each moment."""
        return np.asarray(np.searchsorted(self._pairs, _pairs(group, times_s)))

    def last_before(self, group: Ints, times_s: Floats) -> Ints:
        return self._at(self.rank(group, times_s) - 1, group)

    def first_from(self, group: Ints, times_s: Floats) -> Ints:
        return self._at(self.rank(group, times_s), group)

    def _at(self, rank: Ints, group: Ints) -> Ints:
        same = (group >= 0) & (take(self._group, rank, -1) == group)
        return np.where(same, take(self.order, rank, -1), -1)


def _pairs(group: Ints, times_s: Floats) -> Any:
    """NumPy sorts complex numbers by their real part first."""
    return group + 1j * times_s

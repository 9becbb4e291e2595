"""The values that a search may try, and what those that it has tried say of one design's limit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from harness.analysis.statistics.sequential import Status

CLOSE = 1.5  # the factor between a bracket's ends that every search aims for
# Round numbers about a tenth apart. Any two with one between them are within a quarter of each other,
# so a limit that falls right on one, which can never be clear, can still be bracketed closely.
# Most have another at 1.5 times their size.
_DECADE = (10, 11, 12, 13, 14, 15, 16, 18, 20, 22, 24, 27, 30, 33, 36, 40, 45, 50, 54, 60, 65, 75, 80, 90)
_ABOVE_ZERO = 50  # a range that starts at 0 goes on from this fraction of its top
_EVEN_STEPS = 32
_ROUNDING = 0.005  # of a factor


def ladder(easy: float, hard: float, *, whole: bool = False) -> tuple[float, ...]:
    """The values that may be tried, from `easy` to `hard`. Every design has the same ones."""
    low, high = sorted((easy, hard))
    if low < 0:
        inner = [float(f"{low + (high - low) * n / _EVEN_STEPS:.6g}") for n in range(1, _EVEN_STEPS)]
    else:
        start = low or high / _ABOVE_ZERO
        powers = range(math.floor(math.log10(start)) - 1, math.ceil(math.log10(high)))
        inner = [v for power in powers for digits in _DECADE if (v := float(f"{digits}e{power}")) >= start]
    inner = [*range(10), *map(round, inner)] if whole else inner
    return tuple(sorted({low, high, *(value for value in inner if low < value < high)}, reverse=easy > hard))


@dataclass(frozen=True)
class Point:
    """One value of the searched key. Short trials only hint; once it has a full one, they are set aside."""

    value: float
    status: Status
    over: bool  # it seems to miss, clearly or not
    margin: float  # about the logarithm of its worst figure over that objective's limit
    needed: float  # about how many full trials in all would make that clear
    repeats: int  # full trials so far

    @property
    def left(self) -> float:
        return max(self.needed - self.repeats, 1) if self.status == "unclear" else 0


@dataclass(frozen=True)
class Bracket:
    rungs: Sequence[float]
    tried: Sequence[Point]
    size: Callable[[float], float] = float  # of a value as the reader is shown it, by which factors go

    @cached_property
    def places(self) -> list[float]:
        """For each rung, the logarithm of the factor between it and the first. Zero is far from any other."""
        steps = (abs(math.log(b / a)) if a * b > 0 else 1.0 for a, b in pairwise(map(self.size, self.rungs)))
        return list(accumulate(steps, initial=0.0))

    @cached_property
    def at(self) -> dict[int, Point]:
        """The points by the index of their rung, the easiest first."""
        return dict(sorted((self.rungs.index(point.value), point) for point in self.tried))

    @cached_property
    def meets(self) -> float | None:
        return next((point.value for point in reversed(self.at.values()) if point.status == "met"), None)

    @cached_property
    def misses(self) -> float | None:
        return next((point.value for point in self.at.values() if point.status == "missed"), None)

    @property
    def low(self) -> int:
        """Index of the hardest value that met the objectives, or -1."""
        return -1 if self.meets is None else self.rungs.index(self.meets)

    @property
    def high(self) -> int:
        """Index of the easiest value that missed them, or one past the last."""
        return len(self.rungs) if self.misses is None else self.rungs.index(self.misses)

    def tight(self, low: int, high: int, factor: float = CLOSE) -> bool:
        """Whether these two rungs are neighbours, or within a factor of each other."""
        if 0 <= low < high < len(self.rungs) and high - low > 1:
            return self.places[high] - self.places[low] <= math.log(factor) + _ROUNDING
        return high - low == 1

    def reaches(self, value: float, other: float) -> bool:
        """Whether `value` is at least as hard as `other`."""
        return value <= other if self.rungs[0] > self.rungs[-1] else value >= other

    @property
    def monotonic(self) -> bool:
        return self.meets is None or self.misses is None or not self.reaches(self.meets, self.misses)

    def outlasts(self, rival: "Bracket") -> bool:
        """Whether it clearly meets the objectives at or beyond a value where the rival clearly does not."""
        if self.meets is None or rival.misses is None or not (self.monotonic and rival.monotonic):
            return False
        return self.reaches(self.meets, rival.misses)

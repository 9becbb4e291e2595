"""The values that a search may try, and what those that it has tried say of one design's limit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.analysis.statistics.sequential import Status

CLOSE = 1.25
# Round numbers about a tenth apart. Any two with one between them are within a quarter of each other,
# so a limit that falls right on one, which can never be clear, is still bracketed closely enough.
_DECADE = (10, 11, 12, 13, 14, 15, 16, 18, 20, 22, 25, 27, 30, 33, 36, 40, 45, 50, 55, 60, 65, 75, 80, 90)
_ABOVE_ZERO = 50  # a range that starts at 0 goes on from this fraction of its top
_EVEN_STEPS = 32
_UNTRIED = 6  # the full trials that a value near the limit may be expected to need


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
    needed: float  # about how many full trials in all would make that clear
    repeats: int  # full trials so far

    @property
    def left(self) -> float:
        return max(self.needed - self.repeats, 1) if self.status == "unclear" else 0


def close(first: float, second: float) -> bool:
    low, high = sorted((abs(first), abs(second)))
    return first * second > 0 and high <= low * CLOSE * (1 + 1e-9)


@dataclass(frozen=True)
class Bracket:
    rungs: Sequence[float]
    tried: Sequence[Point]

    @cached_property
    def points(self) -> list[Point]:
        """The easiest first."""
        return sorted(self.tried, key=lambda point: self.rungs.index(point.value))

    @cached_property
    def meets(self) -> float | None:
        return next((point.value for point in reversed(self.points) if point.status == "met"), None)

    @cached_property
    def misses(self) -> float | None:
        return next((point.value for point in self.points if point.status == "missed"), None)

    @property
    def low(self) -> int:
        """Index of the hardest value that met the objectives, or -1."""
        return -1 if self.meets is None else self.rungs.index(self.meets)

    @property
    def high(self) -> int:
        """Index of the easiest value that missed them, or one past the last."""
        return len(self.rungs) if self.misses is None else self.rungs.index(self.misses)

    def tight(self, low: int, high: int) -> bool:
        """Whether a limit between these two rungs is known as closely as is sought."""
        inside = low >= 0 and high < len(self.rungs)
        return high - low == 1 or (inside and low < high and close(self.rungs[low], self.rungs[high]))

    def trials_left(self) -> float:
        """About how many more full trials would make it tight."""
        left = {self.rungs.index(point.value): (point.over, point.left) for point in self.points}
        left |= {-1: (False, 0), len(self.rungs): (True, 0)}

        def cost(rung: int, over: bool) -> float:
            seems, trials = left.get(rung, (over, _UNTRIED))
            return trials if seems == over else math.inf

        between = range(self.low, self.high + 1)
        pairs = ((a, b) for a in between for b in between if self.tight(a, b))
        return min((cost(a, False) + cost(b, True) for a, b in pairs if a in left or b in left), default=0)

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

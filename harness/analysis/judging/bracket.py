"""What the values that were tried say of one protocol's limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.analysis.judging.sequential import Status

CLOSE = 1.25


@dataclass(frozen=True)
class Point:
    """One value of the searched key. Short trials only hint; once it has a full one, they are set aside."""

    value: float
    status: Status
    over: bool  # it seems to miss, clearly or not
    needed: float  # about how many full trials in all would make that clear
    repeats: int  # full trials so far


def close(first: float, second: float) -> bool:
    low, high = sorted((abs(first), abs(second)))
    return first * second > 0 and high <= low * CLOSE * (1 + 1e-9)


@dataclass(frozen=True)
class Bracket:
    easy: float
    hard: float
    tried: Sequence[Point]

    @cached_property
    def points(self) -> list[Point]:
        """The easiest first."""
        return sorted(self.tried, key=lambda point: point.value, reverse=self.easy > self.hard)

    @cached_property
    def meets(self) -> float | None:
        return next((point.value for point in reversed(self.points) if point.status == "met"), None)

    @cached_property
    def misses(self) -> float | None:
        return next((point.value for point in self.points if point.status == "missed"), None)

    def reaches(self, value: float, other: float) -> bool:
        """Whether `value` is at least as hard as `other`."""
        return value <= other if self.easy > self.hard else value >= other

    @property
    def monotonic(self) -> bool:
        return self.meets is None or self.misses is None or not self.reaches(self.meets, self.misses)

    def outlasts(self, rival: "Bracket") -> bool:
        """Whether it clearly meets the objectives at or beyond a value where the rival clearly does not."""
        if self.meets is None or rival.misses is None or not (self.monotonic and rival.monotonic):
            return False
        return self.reaches(self.meets, rival.misses)

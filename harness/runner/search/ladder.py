"""The values that a search may try. Every protocol has the same ones, so their results line up."""

import math

# Round numbers about a tenth apart. Any two with one between them are within a quarter of each other,
# so a limit that falls right on one, which can never be clear, is still bracketed closely enough.
_DECADE = (10, 11, 12, 13, 14, 15, 16, 18, 20, 22, 25, 27, 30, 33, 36, 40, 45, 50, 55, 60, 65, 75, 80, 90)
_ABOVE_ZERO = 50  # a range that starts at 0 goes on from this fraction of its top
_EVEN_STEPS = 32


def ladder(easy: float, hard: float, *, whole: bool = False) -> tuple[float, ...]:
    """From `easy` to `hard`, both included."""
    low, high = sorted((easy, hard))
    if low < 0:
        inner = [float(f"{low + (high - low) * n / _EVEN_STEPS:.6g}") for n in range(1, _EVEN_STEPS)]
    else:
        start = low or high / _ABOVE_ZERO
        powers = range(math.floor(math.log10(start)) - 1, math.ceil(math.log10(high)))
        inner = [v for power in powers for digits in _DECADE if (v := float(f"{digits}e{power}")) >= start]
    inner = [*range(10), *map(round, inner)] if whole else inner
    return tuple(sorted({low, high, *(value for value in inner if low < value < high)}, reverse=easy > hard))

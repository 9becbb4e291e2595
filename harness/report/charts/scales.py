"""From a value to its place along an axis, and the values that label the axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass

_MOST_TICKS = 4  # whose labels fit across a phone


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    log: bool = False
    text: Callable[[float], str] = "{:,.10g}".format

    def at(self, value: float) -> float:
        """In percent of the axis. A value beyond an end is at that end."""
        value = sorted((self.low, value, self.high))[1]
        if self.log:
            return 100 * math.log(value / self.low) / math.log(self.high / self.low)
        return 100 * (value - self.low) / (self.high - self.low)

    def ticks(self, most: int = _MOST_TICKS) -> list[tuple[float, str]]:
        """Round values, each as its place and its label."""
        low, high = sorted((self.low, self.high))
        if self.log:
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
            values = [lead * 10.0**power for power in powers for lead in (1, 3)]
            values = [value for value in values if low <= value <= high]
            if len(values) > most:
                values = [10.0**power for power in powers if low <= 10.0**power <= high]
                values = values[:: math.ceil(len(values) / most)]
        else:
            unit = 10.0 ** math.floor(math.log10((high - low) / most))
            step = next(unit * lead for lead in (1, 2, 5, 10, 20) if (high - low) / (unit * lead) < most)
            first, last = math.ceil(round(low / step, 6)), math.floor(round(high / step, 6))
            values = [round(index * step, 12) for index in range(first, last + 1)]
        return [(self.at(value), self.text(value)) for value in values]


def time_text(ms: float) -> str:
    return f"{ms / 1000:,.10g} s" if ms >= 1000 else f"{ms:.10g} ms"


def share_text(fraction: float) -> str:
    return f"{fraction * 100:.6g}%"


def times(low_ms: float, high_ms: float) -> Scale:
    """At least one decade, so that there are always ticks and noise does not fill the chart."""
    low, high = max(low_ms, 0.1) / 1.4, max(high_ms, 0.1) * 1.4
    if high < 10 * low:
        middle = math.sqrt(low * high)
        low, high = middle / 3.2, middle * 3.2
    return Scale(low, high, True, time_text)

"""Figures as bars from zero, each with its value beside it."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.report.charts import marks
from harness.report.charts.layout import Key, Panel, Row
from harness.report.charts.scales import Scale
from harness.report.document import Tone

_BAR_PX = 16
OBJECTIVE = Key("objective", marks.rule(50, 50, 0, 12, "limit"))
INTERVAL = Key("95% interval", marks.rule(0, 100, 6, 6, "interval"))


@dataclass(frozen=True)
class Bar:
    label: str
    colour: str
    value: float
    text: str
    interval: tuple[float, float] | None = None
    tone: Tone = ""


def panel(title: str, bars: Sequence[Bar], limit: float | None = None) -> Panel:
    longest = max(limit or 0, *(bar.value for bar in bars)) or 1
    widest = max(bar.interval[1] if bar.interval else 0 for bar in bars)
    across = Scale(0, max(longest, min(widest, 1.5 * longest)))  # a huge interval must not shrink the bars
    rows = []
    for bar in bars:
        plot = marks.bar(0, 100, 2, _BAR_PX - 4, "track")
        plot += marks.bar(0, max(across.at(bar.value), 0.5) if bar.value else 0, 2, _BAR_PX - 4, bar.colour)
        if bar.interval:
            low, high = map(across.at, bar.interval)
            plot += marks.rule(low, high, _BAR_PX / 2, _BAR_PX / 2, "interval")
        if limit is not None:
            plot += marks.rule(across.at(limit), across.at(limit), -1, _BAR_PX + 1, "limit")
        rows.append(Row(plot, _BAR_PX, bar.label, bar.text, bar.tone))
    return Panel(title, rows)

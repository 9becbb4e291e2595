"""Figures as bars from zero, each with its value beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from harness.analysis.wording import duration
from harness.report.charts import marks
from harness.report.charts.layout import Key, Panel, Row, chart, paint_key
from harness.report.charts.scales import Scale
from harness.report.document import Chart, Tone

Parts = Mapping[str, float]  # of a time, in milliseconds
_BAR_PX = 16
_PARTS = ("#b07430", "#d9534f", "#009e73", "#9a5fc0", "#e0b400", "#56b4e9", "#cc79a7", "#858585")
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
        plot += marks.bar(0, max(across.at(bar.value), 0.5 * (bar.value > 0)), 2, _BAR_PX - 4, bar.colour)
        if bar.interval:
            low, high = map(across.at, bar.interval)
            plot += marks.rule(low, high, _BAR_PX / 2, _BAR_PX / 2, "interval")
        if limit is not None:
            plot += marks.rule(across.at(limit), across.at(limit), -1, _BAR_PX + 1, "limit")
        rows.append(Row(plot, _BAR_PX, bar.label, bar.text, bar.tone))
    return Panel(title, rows)


def stacked(name: str, title: str, panels: Mapping[str, Mapping[str, Parts]], caption: str) -> list[Chart]:
    """`panels` has the bars of each by their labels. A part keeps its colour even where others are absent."""
    every = [parts for own in panels.values() for parts in own.values()]
    paints = dict(zip(every[0], cycle(_PARTS))) if every else {}
    colours = {part: colour for part, colour in paints.items() if any(parts[part] for parts in every)}
    if not colours:
        return []
    drawn = [Panel(heading, _stacks(own, colours)) for heading, own in panels.items()]
    return chart(name, title, drawn, [paint_key(*pair) for pair in colours.items()], caption)


def _stacks(bars: Mapping[str, Parts], colours: Mapping[str, str]) -> list[Row]:
    across, rows = Scale(0, max(sum(parts.values()) for parts in bars.values()) or 1), []
    for label, parts in bars.items():
        plot, so_far = marks.joined([]), 0.0
        for part, colour in colours.items():
            left, so_far = so_far, so_far + parts[part]
            hint = f"{part}: {duration(parts[part])}"
            plot += marks.bar(across.at(left), across.at(so_far), 0, _BAR_PX, colour, hint)
        most = max(parts, key=parts.__getitem__)
        rows.append(Row(plot, _BAR_PX + 2, label, f"{duration(so_far)}; {most} {duration(parts[most])}"))
    return rows

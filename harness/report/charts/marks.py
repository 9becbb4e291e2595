"""The SVG that charts are made of. `x` is in percent of the plot's width, and `y` in pixels from its top."""

import math
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from harness.analysis.wording import printable
from harness.report.charts.palette import Pen

AXIS_PX = 18
Ticks = Sequence[tuple[float, str]]


def _tag(name: str, inner: str = "", **attributes: str | float) -> Markup:
    pairs = (
        Markup(' {}="{}"').format(
            key.rstrip("_").replace("_", "-"), f"{value:.5g}" if isinstance(value, float) else value
        )
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, joined(pairs), inner)


def _across(x: float) -> str:
    return f"{x:.2f}%"


def joined(marks: Iterable[str]) -> Markup:
    return Markup().join(marks)


def text(x: float, y: float, words: str, anchor: str = "middle", dx: int = 0) -> Markup:
    return _tag("text", printable(words), x=_across(x), y=y, dx=dx, text_anchor=anchor)


def bar(left: float, right: float, y: float, height: float, paint: str, hint: str = "") -> Markup:
    """`paint` is a colour, or a class of chart.css."""
    style = {"fill": paint} if paint.startswith("#") else {"class_": paint}
    title = _tag("title", printable(hint)) if hint else ""
    return _tag("rect", title, x=_across(left), y=y, width=_across(right - left), height=height, **style)


def rule(left: float, right: float, top: float, bottom: float, paint: str) -> Markup:
    style = {"stroke": paint} if paint.startswith("#") else {"class_": paint}
    return _tag("line", x1=_across(left), x2=_across(right), y1=top, y2=bottom, **style)


def marker(x: float, y: float, pen: Pen) -> Markup:
    return _tag("svg", _tag("path", d=pen.marker, fill=pen.colour), x=_across(x), y=y, overflow="visible")


def _stretched(points: Iterable[tuple[float, float]], height: int, **style: str | float) -> Markup:
    """A path cannot be written in percent, so it lies in a box that stretches. NaN breaks it."""
    steps, command = [], "M"
    for x, y in points:
        if not math.isnan(y):
            steps.append(f"{command}{x:.2f} {y:.1f}")
        command = "M" if math.isnan(y) else "L"
    path = _tag("path", "", d="".join(steps), vector_effect="non-scaling-stroke", **style)
    box = f"0 0 100 {height}"
    return _tag("svg", path, viewBox=box, height=height, preserveAspectRatio="none", overflow="visible")


def line(points: Iterable[tuple[float, float]], height: int, pen: Pen, width: float = 1.8) -> Markup:
    return _stretched(
        points, height, fill="none", stroke=pen.colour, stroke_width=width, stroke_dasharray=pen.dash
    )


def area(points: Sequence[tuple[float, float]], height: int, colour: str) -> Markup:
    return _stretched([(points[0][0], height), *points, (points[-1][0], height)], height, fill=colour)


def axis(ticks: Ticks, y: float = 0) -> Markup:
    """AXIS_PX high."""
    labels = (rule(x, x, y, y + 4, "edge") + text(x, y + 15, label) for x, label in ticks)
    return rule(0, 100, y, y, "edge") + joined(labels)


def frame(across: Ticks, up: Ticks, height: int) -> Markup:
    """The grid and both axes of a plot. The lower axis lies under `height`."""
    grid = [rule(x, x, 0, height, "grid") for x, _ in across]
    for at, label in up:
        y = height * (1 - at / 100)
        grid += [rule(0, 100, y, y, "grid"), text(0, min(y + 4, height), label, "end", -6)]
    return joined(grid) + axis(across, height)

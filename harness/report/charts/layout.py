"""A chart is panels of rows. The page lays them out with CSS; a chart's own file does so at a fixed width."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup
from rich.cells import cell_len

from harness.analysis.wording import printable
from harness.report.charts import marks
from harness.report.charts.palette import Palette
from harness.report.document import Chart, Tone
from harness.report.templates import TEMPLATES

_FILE_PX = 760
_MARGIN_PX = 8
_LETTER_PX = 7  # on average, in the widest common font
_LINE_PX = 15
_GAP_PX = 22  # beside a plot, for half of its last label
_LEAST_PLOT_PX = 190
_MOST_LABEL, _MOST_NOTE = 24, 34


@dataclass(frozen=True)
class Row:
    plot: Markup
    height: int
    label: str = ""  # before the plot
    note: str = ""  # after it
    tone: Tone = ""  # of the note


@dataclass(frozen=True)
class Panel:
    title: str
    rows: Sequence[Row]
    gutter: int = 0  # pixels for the labels of an upright axis
    under: str = ""  # what the lower axis measures


@dataclass(frozen=True)
class Key:
    label: str
    mark: Markup  # 24 by 12 pixels


def pen_keys(palette: Palette, designs: Iterable[str], *, marked: bool) -> list[Key]:
    keys = []
    for name in designs:
        line = marks.line([(0, 6), (100, 6)], 12, palette.pen(name))
        keys.append(Key(name, line + marks.marker(50, 6, palette.pen(name)) if marked else line))
    return keys


def paint_key(label: str, paint: str) -> Key:
    return Key(label, marks.bar(0, 100, 0, 12, paint))


def axis_row(ticks: marks.Ticks) -> Row:
    return Row(marks.axis(ticks), marks.AXIS_PX)


def chart(
    name: str, title: str, panels: Sequence[Panel], keys: Sequence[Key], caption: str, beside: bool = False
) -> list[Chart]:
    """Returns a chart, or none if it has no panel. Panels are stacked, or `beside` each other if they fit."""
    if not panels:
        return []
    rows = [row for panel in panels for row in panel.rows]
    label_px = _width((row.label for row in rows), _MOST_LABEL)
    note_px = _width((row.note for row in rows), _MOST_NOTE)
    least_px = label_px + note_px + max(panel.gutter for panel in panels) + _LEAST_PLOT_PX
    most = max(_FILE_PX // least_px, 1) if beside else 1
    columns = math.ceil(len(panels) / math.ceil(len(panels) / most))
    html = TEMPLATES.get_template("chart.html.j2").render(
        panels=panels,
        keys=keys,
        label_px=label_px,
        note_px=note_px,
        least_px=least_px + 2 * _GAP_PX if beside else 0,
    )
    return [
        Chart(name, title, _file(title, panels, keys, columns, label_px, note_px), caption, printable(html))
    ]


def _width(texts: Iterable[str], most: int) -> int:
    longest = min(max(map(cell_len, texts)), most)
    return (longest + 1) * _LETTER_PX if longest else 0


def _words(text: str, x: float, y: float, width_px: float, style: str) -> list[Markup]:
    """Returns a line of SVG for each line of the wrapped text."""
    text = printable(text)
    letters = int(width_px / _LETTER_PX * len(text) / (cell_len(text) or 1))
    form = Markup('<text x="{}" y="{}" class="{}">{}</text>')
    lines = textwrap.wrap(text, max(letters, 1))
    return [form.format(x, y + 12 + index * _LINE_PX, style, line) for index, line in enumerate(lines)]


def _box(inner: Markup, x: float, y: float, width: float, height: float) -> Markup:
    form = Markup('<svg x="{}" y="{}" width="{}" height="{}" overflow="visible">{}</svg>')
    return form.format(x, y, width, height, inner)


def _file(
    title: str, panels: Sequence[Panel], keys: Sequence[Key], columns: int, label_px: int, note_px: int
) -> str:
    parts: list[Markup] = []
    x, top = _MARGIN_PX, _MARGIN_PX
    for key in keys:
        width = min(46 + _LETTER_PX * cell_len(key.label), _FILE_PX - 2 * _MARGIN_PX)
        if x + width > _FILE_PX:
            x, top = _MARGIN_PX, top + _LINE_PX + 2
        lines = _words(key.label, x + 30, top, width - 30, "label")
        parts += [_box(key.mark, x, top + 2, 24, 12), *lines]
        x, top = x + width, top + _LINE_PX * max(len(lines) - 1, 0)
    if keys:
        top += _LINE_PX + 6
    width = (_FILE_PX - _MARGIN_PX) // columns
    for first in range(0, len(panels), columns):
        bottoms = []
        for column, panel in enumerate(panels[first : first + columns]):
            x = _MARGIN_PX + column * width
            parts += (lines := _words(panel.title, x, top, width * 0.85, "title"))
            y, left = top + len(lines) * _LINE_PX + (8 if panel.gutter else 2), label_px + panel.gutter
            plot_px = width - left - note_px - _GAP_PX
            for row in panel.rows:
                label = _words(row.label, x, y, label_px, "label")
                note = _words(row.note, x + left + plot_px + 10, y, note_px, f"label {row.tone}")
                parts += [*label, _box(row.plot, x + left, y, plot_px, row.height), *note]
                y += max(row.height, _LINE_PX * len(label), _LINE_PX * len(note)) + 2
            parts += (lines := _words(panel.under, x + left, y, plot_px + _GAP_PX, ""))
            bottoms.append(y + len(lines) * _LINE_PX + 4)
        top = max(bottoms)
    template = TEMPLATES.get_template("chart.svg.j2")
    return template.render(title=printable(title), width=_FILE_PX, height=top + 4, body=marks.joined(parts))

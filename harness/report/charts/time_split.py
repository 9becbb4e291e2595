"""Where a reply's time goes, as stacked bars."""

from collections.abc import Mapping
from itertools import cycle

from harness.analysis.evidence import reply_parts
from harness.analysis.repeats import Repeats
from harness.analysis.summary import PARTS
from harness.analysis.wording import listed
from harness.report.charts import marks
from harness.report.charts.layout import Panel, Row, chart, paint_key
from harness.report.charts.scales import Scale
from harness.report.document import Chart
from harness.report.words.numbers import duration

_BAR_PX = 16
_PAINTS = ("#b07430", "#d9534f", "#009e73", "#1a5fb4", "#9a5fc0", "#e0b400", "#56b4e9", "#cc79a7", "#858585")
_COLOURS = dict(zip(PARTS, cycle((*_PAINTS, "#6b8e23"))))


def stacked(name: str, title: str, bars: Mapping[str, Repeats]) -> list[Chart]:
    """Returns a bar for each of these repeats, which are by their labels."""
    splits = {label: found for label, own in bars.items() for t in own.ran if (found := t.summary.time_split)}
    if not splits:
        return []
    typical = {label: reply_parts(bars[label].ran, "typical") for label in splits}
    slow = {label: reply_parts(bars[label].ran, "slow") for label in splits}
    panels = [
        Panel("A typical operation (near the median)", _rows(typical)),
        Panel("A slow one (near p99)", _rows(slow)),
    ]
    used = [part for part in PARTS if any(own[part] for own in (*typical.values(), *slow.values()))]
    caption = (
        "Each panel has a scale of its own. Beside a bar are its total and its largest part. "
        "The slow operations may include some that failed."
    )
    if unkeyed := listed(dict.fromkeys(step for split in splits.values() for step in split.unkeyed_steps)):
        caption += f" Lock waits in {unkeyed} count as steps, since the workload gives no key there."
    return chart(name, title, panels, [paint_key(PARTS[part], _COLOURS[part]) for part in used], caption)


def _rows(bars: Mapping[str, Mapping[str, float]]) -> list[Row]:
    across, rows = Scale(0, max(sum(parts.values()) for parts in bars.values()) or 1), []
    for label, parts in bars.items():
        plot, so_far = marks.joined([]), 0.0
        for part, ms in parts.items():
            left, so_far = across.at(so_far), so_far + ms
            hint = f"{PARTS[part]}: {duration(ms)}"
            plot += marks.bar(left, across.at(so_far), 1, _BAR_PX, _COLOURS[part], hint)
        most = max(parts, key=parts.__getitem__)
        note = f"{duration(so_far)}; {PARTS[most]} {duration(parts[most])}"
        rows.append(Row(plot, _BAR_PX + 2, label, note))
    return rows

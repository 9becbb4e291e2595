"""Where a reply's time goes, as stacked bars."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from statistics import fmean

from harness.analysis.judging.study import Group
from harness.analysis.summary import PARTS, Split, TimeSplit
from harness.analysis.wording import duration, listed
from harness.report.charts import marks
from harness.report.charts.layout import Panel, Row, chart, paint_key
from harness.report.charts.scales import Scale
from harness.report.document import Chart

_BAR_PX = 16
_PAINTS = ("#b07430", "#d9534f", "#009e73", "#1a5fb4", "#9a5fc0", "#e0b400", "#56b4e9", "#cc79a7", "#858585")
_COLOURS = dict(zip(PARTS, cycle(_PAINTS)))


def splits(group: Group) -> list[TimeSplit]:
    return [entry.summary.time_split for entry in group.entries if entry.summary.time_split]


def stacked(name: str, title: str, groups: Mapping[str, Group]) -> list[Chart]:
    """`groups` are by the label of their bar."""
    found = {label: own for label, group in groups.items() if (own := splits(group))}
    if not found:
        return []
    typical = {label: _means([split.typical for split in own]) for label, own in found.items()}
    slow = {label: _means([split.slow for split in own]) for label, own in found.items()}
    panels = [
        Panel("A typical operation (near the median)", _rows(typical)),
        Panel("A slow one (near p99)", _rows(slow)),
    ]
    used = [part for part in PARTS if any(own[part] for own in (*typical.values(), *slow.values()))]
    caption = "Each panel has a scale of its own. Beside a bar are its total and its largest part."
    steps = (step for own in found.values() for split in own for step in split.unkeyed_steps)
    if unkeyed := listed(dict.fromkeys(steps)):
        caption += f" Lock waits in {unkeyed} count as steps, since the workload gives no key there."
    if failing := listed(label for label, own in found.items() if any(split.slow.failed for split in own)):
        caption += f" Some of the slow operations failed, under {failing}."
    return chart(name, title, panels, [paint_key(PARTS[part], _COLOURS[part]) for part in used], caption)


def _means(repeats: Sequence[Split]) -> dict[str, float]:
    return {part: fmean(split.parts_ms.get(part, 0) for split in repeats) for part in PARTS}


def _rows(bars: Mapping[str, Mapping[str, float]]) -> list[Row]:
    across, rows = Scale(0, max(sum(parts.values()) for parts in bars.values()) or 1), []
    for label, parts in bars.items():
        plot, so_far = marks.joined([]), 0.0
        for part, ms in parts.items():
            left, so_far = across.at(so_far), so_far + ms
            plot += marks.bar(
                left, across.at(so_far), 1, _BAR_PX, _COLOURS[part], f"{PARTS[part]}: {duration(ms)}"
            )
        most = max(parts, key=parts.__getitem__)
        rows.append(
            Row(plot, _BAR_PX + 2, label, f"{duration(so_far)}; {PARTS[most]} {duration(parts[most])}")
        )
    return rows

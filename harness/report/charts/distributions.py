"""The share of operations that took longer than each time."""

from collections.abc import Sequence

import numpy as np

from harness.analysis.judging.study import Group
from harness.analysis.measures.curves import EDGES_MS
from harness.report.charts import marks, scales
from harness.report.charts.layout import Panel, Row, chart, pen_keys
from harness.report.charts.palette import Palette
from harness.report.document import Chart

_MEASURES = {"reply": "Reply", "settle": "Settle", "in_doubt": "In doubt", "exposed": "Exposed"}
_HEIGHT_PX = 130


def tails(palette: Palette, name: str, title: str, groups: Sequence[Group], caption: str) -> list[Chart]:
    curves = {
        measure: {
            group.protocol: counts[1:] / counts[0]
            for group in groups
            if (counts := np.sum([entry.histograms[measure] for entry in group.entries], axis=0))[1]
        }
        for measure in _MEASURES
    }
    every = [share for found in curves.values() for share in found.values()]
    if not every:
        return []
    across = scales.times(
        min(EDGES_MS[np.argmax(share < share[0])] for share in every),
        max(EDGES_MS[share > 0][-1] for share in every),
    )
    rarest = min(min(share[share > 0][-1] for share in every), 0.05)
    up = scales.Scale(rarest / 2, 1, True, scales.share_text)
    panels = []
    for measure, found in curves.items():
        plot = marks.frame(across.ticks(), up.ticks(), _HEIGHT_PX)
        for protocol, share in reversed(found.items()):
            shown = slice(max(int(np.argmax(share < share[0])) - 1, 0), np.count_nonzero(share) + 1)
            points = [(across.low, share[0]), *zip(EDGES_MS[shown], share[shown], strict=True)]
            places = [(across.at(ms), _HEIGHT_PX * (1 - up.at(longer) / 100)) for ms, longer in points]
            plot += marks.line(places, _HEIGHT_PX, palette.pen(protocol))
        heading = f"{_MEASURES[measure]}: the share that took longer"
        panels += [Panel(heading, [Row(plot, _HEIGHT_PX + marks.AXIS_PX)], 54)] * bool(found)
    return chart(name, title, panels, pen_keys(palette, curves["reply"], False), caption, beside=True)

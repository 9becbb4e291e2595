"""The share of operations that took longer than each time."""

import numpy as np

from harness.analysis.evidence import longer_than
from harness.analysis.measures.curves import EDGES_MS
from harness.analysis.study import Comparison, Study
from harness.report.charts import marks, scales
from harness.report.charts.layout import Panel, Row, chart, pen_keys
from harness.report.charts.palette import Palette
from harness.report.document import Chart
from harness.report.words.keys import titled

_TIMINGS = {"reply": "Reply", "settle": "Time to settle", "in_doubt": "In doubt", "exposed": "Half done"}
_HEIGHT_PX = 130
_CAPTION = (
    "Both axes are logarithmic, and further left is faster. A curve crosses 50% at p50 and 1% at p99. "
    "An operation that was aborted or got no answer counts as the timeout or more."
)


def tails(study: Study, comparison: Comparison) -> list[Chart]:
    curves = {
        timing: {
            design: shares
            for design, own in comparison.repeats.items()
            if (shares := longer_than(timing, own.trials)) is not None
        }
        for timing in _TIMINGS
    }
    every = [shares for found in curves.values() for shares in found.values()]
    if not every:
        return []
    across = scales.times(
        min(EDGES_MS[np.argmax(shares < shares[0])] for shares in every),
        max(EDGES_MS[shares > 0][-1] for shares in every),
    )
    rarest = min(min(shares[shares > 0][-1] for shares in every), 0.05)
    up = scales.Scale(rarest / 2, 1, True, scales.share_text)
    palette, panels = Palette(study.designs), []
    for timing in filter(curves.get, _TIMINGS):
        plot = marks.frame(across.ticks(), up.ticks(), _HEIGHT_PX)
        for design, shares in reversed(curves[timing].items()):
            shown = slice(max(int(np.argmax(shares < shares[0])) - 1, 0), np.count_nonzero(shares) + 1)
            points = [(across.low, shares[0]), *zip(EDGES_MS[shown], shares[shown], strict=True)]
            places = [(across.at(ms), _HEIGHT_PX * (1 - up.at(longer) / 100)) for ms, longer in points]
            plot += marks.line(places, _HEIGHT_PX, palette.pen(design))
        row = Row(plot, _HEIGHT_PX + marks.AXIS_PX)
        panels.append(Panel(f"{_TIMINGS[timing]}: the share that took longer", [row], 54))
    keys = pen_keys(palette, curves["reply"], marked=False)
    return chart("distributions", titled("Distributions", comparison), panels, keys, _CAPTION, beside=True)

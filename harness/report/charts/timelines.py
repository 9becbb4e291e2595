"""Trials along time: who was held up by a fault, and the full curves."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Setting, Study
from harness.analysis.measures.curves import LONG_S
from harness.analysis.wording import duration, listed
from harness.report import cells
from harness.report.charts import marks, scales
from harness.report.charts.layout import Key, Panel, Row, axis_row, chart, paint_key, pen_keys
from harness.report.charts.palette import Palette
from harness.report.charts.scales import Scale
from harness.report.document import Chart
from harness.runfolder.history import Trial

_LANES = {  # by column of the timeline: its title, and the measure that it counts
    "long_replies": ("Clients waiting for an answer", "reply"),
    "long_bystanders": ("Bystanders waiting: other work on the same rows", "bystander"),
    "long_in_doubt": ("Operations in doubt: holding locks until they hear the outcome", "in_doubt"),
    "long_exposed": ("Operations half done, where readers can see it", "exposed"),
}
_CURVES = {
    "goodput_per_s": "Goodput: commits a second",
    "slowest_reply_ms": "Slowest reply, by scheduled start",
    "slowest_bystander_ms": "Slowest bystander, by scheduled start",
    "in_doubt": "Operations in doubt: prepared and holding locks",
    "exposed": "Operations exposed: half done and readable",
}
_LANE_PX, _LEAST_PX, _CURVE_PX = 16, 3, 84
_SINCE = "time since the end of warm-up"


def struck(setting: Setting) -> frozenset[tuple[str, str]]:
    return frozenset((f.kind, f.target) for entry in setting.entries for f in entry.trial.faults if f.fired)


def _first_repeat(setting: Setting) -> tuple[list[Entry], str]:
    entries = [group.ran[0] for group in setting.groups.values() if group.ran]
    return entries, " This is the first repeat." * (len(setting.entries) > len(setting.groups))


def held_up(study: Study, setting: Setting) -> list[Chart]:
    """A lane for each kind of wait and each protocol, filled while any such wait is a long one."""
    palette, (entries, repeat) = Palette(study.protocols), _first_repeat(setting)
    if not entries:
        return []
    across, panels = _time(entries), []
    for column, (heading, measure) in _LANES.items():
        own = [entry for entry in entries if entry.summary.timing(measure)]
        peak = max((entry.timeline[column].max() for entry in own), default=0)
        rows = [_lane(palette, entry, column, measure, across, max(peak, 1)) for entry in own]
        panels += [Panel(heading, rows)] * bool(rows)
    if panels:
        last = panels.pop()
        panels.append(Panel(last.title, [*last.rows, axis_row(across.ticks(6))]))
    caption = (
        f"Only waits of over {LONG_S:g} s are drawn, and taller means more at once."
        f" Shading lasts until the fault's target was ready again.{repeat}"
    )
    name = f"held-up-{study.settings.index(setting) + 1}"
    return chart(name, cells.titled(study, "Who was held up", setting), panels, _fault_keys(entries), caption)


def _lane(palette: Palette, entry: Entry, column: str, measure: str, across: Scale, peak: float) -> Row:
    counts, protocol = entry.timeline[column].to_numpy(), entry.trial.protocol
    # One operation among hundreds must still show.
    heights = np.where(counts > 0, _LEAST_PX + (_LANE_PX - _LEAST_PX - 1) * counts / peak, 0)
    timing, points = entry.summary.timing(measure), _steps(entry, across, (_LANE_PX - heights).tolist())
    if timing and timing.open:  # another trial may have run for longer than this one
        points.append((100, points[-1][1]))
    plot = _shading([entry], across, _LANE_PX + 3) + marks.rule(0, 100, _LANE_PX, _LANE_PX, "grid")
    plot += marks.area(points, _LANE_PX, palette.colour(protocol))
    if timing and timing.open:
        return Row(plot, _LANE_PX + 1, protocol, f"{timing.open:,} never ended", "bad")
    if not counts.any():
        return Row(plot, _LANE_PX + 1, protocol, f"none over {LONG_S:g} s", "quiet")
    note = f"up to {duration(timing.max)}" if timing and timing.max else ""
    if measure in ("reply", "bystander"):
        note = f"{cells.kept_waiting([entry], measure == 'bystander'):,} waited over {LONG_S:g} s"
    return Row(plot, _LANE_PX + 1, protocol, note)


def curves(study: Study, setting: Setting) -> list[Chart]:
    palette, (entries, repeat) = Palette(study.protocols), _first_repeat(setting)
    columns = [column for column in _CURVES if any((entry.timeline[column] > 0).any() for entry in entries)]
    panels = []
    for column in columns:
        across = _time(entries)
        values = np.concatenate([entry.timeline[column].dropna() for entry in entries])
        up, heading = Scale(0, 1.1 * values.max()), _CURVES[column]
        if column.endswith("_ms"):
            up = scales.times(values.min(), values.max())
        elif column != "goodput_per_s" and values.max() > 10:
            # The burst after an outage must not flatten the few operations that it held.
            up, heading = Scale(0.2, 1.5 * values.max(), log=True), f"{heading} (logarithmic)"
        plot = _shading(entries, across, _CURVE_PX) + marks.frame(across.ticks(6), up.ticks(), _CURVE_PX)
        for rank, entry in reversed(list(enumerate(entries))):
            ys = [v if np.isnan(v) else _CURVE_PX * (1 - up.at(v) / 100) for v in entry.timeline[column]]
            # The second line is wider, so that it still shows where the first lies on it.
            pen, width = palette.pen(entry.trial.protocol), 2.8 if rank == 1 else 1.6
            plot += marks.line(_steps(entry, across, ys), _CURVE_PX, pen, width)
        under = _SINCE * (column == columns[-1])
        panels.append(Panel(heading, [Row(plot, _CURVE_PX + marks.AXIS_PX)], 54, under))
    keys = [*pen_keys(palette, [entry.trial.protocol for entry in entries], False), *_fault_keys(entries)]
    caption = f"In doubt and exposed are the average number of operations in that state.{repeat}"
    if struck(setting):
        caption = f"Shading runs from a fault until its target was ready again. {caption}"
    name = f"timeline-{study.settings.index(setting) + 1}"
    return chart(name, cells.titled(study, "Timeline", setting), panels, keys, caption)


def _time(entries: Sequence[Entry]) -> Scale:
    end_s = max(entry.timeline["t_s"].iloc[-1] + entry.timeline["t_s"].iloc[0] for entry in entries)
    return Scale(0, end_s, text="{:,.10g} s".format)


def _steps(entry: Entry, across: Scale, ys: Sequence[float]) -> list[tuple[float, float]]:
    middles_s = entry.timeline["t_s"].tolist()
    halves_s = -middles_s[0], middles_s[0]
    return [(across.at(t_s + half), y) for t_s, y in zip(middles_s, ys, strict=True) for half in halves_s]


def _shading(entries: Sequence[Entry], across: Scale, height: int) -> Markup:
    spans = _merged([span for entry in entries for span in _fault_spans(entry.trial)])
    places = [(across.at(from_s), across.at(to_s)) for from_s, to_s in spans]
    return marks.joined(marks.bar(left, max(right, left + 0.5), 0, height, "fault") for left, right in places)


def _fault_spans(trial: Trial) -> list[tuple[float, float]]:
    return [
        (fault.struck_s - trial.warmup_s, (fault.ready_s or fault.lifted_s or trial.end_s) - trial.warmup_s)
        for fault in trial.faults
        if fault.struck_s is not None
    ]


def _merged(spans: Sequence[tuple[float, float]]) -> list[list[float]]:
    merged: list[list[float]] = []
    for from_s, to_s in sorted(spans):
        if merged and from_s <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], to_s)
        else:
            merged.append([from_s, to_s])
    return merged


def _fault_keys(entries: Sequence[Entry]) -> list[Key]:
    faults = (fault for entry in entries for fault in entry.trial.faults if fault.struck_s is not None)
    struck = dict.fromkeys(fault.words or fault.name for fault in faults)
    return [paint_key(listed(struck) if len(struck) < 3 else "a fault was in force", "fault")] * bool(struck)

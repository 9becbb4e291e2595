"""Trials along time: who waited, and the full curves."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.evidence import EVIDENCE
from harness.analysis.figures import pool
from harness.analysis.measures.curves import LONG_S
from harness.analysis.study import Comparison, Study
from harness.report.charts import marks, scales
from harness.report.charts.layout import Key, Panel, Row, axis_row, chart, paint_key, pen_keys
from harness.report.charts.palette import Palette
from harness.report.charts.scales import Scale
from harness.report.document import Chart
from harness.report.words.conditions import faults_text
from harness.report.words.figures import amount
from harness.report.words.keys import titled
from harness.runfolder.records import Trial

_LANES = {  # by column of the timeline: its title, and the measure of its longest wait
    "long_replies": ("Clients waiting for an answer", "reply_max"),
    "long_bystanders": ("Other work on the same rows, waiting", "bystander_max"),
    "long_in_doubt": ("Operations in doubt: holding locks until they hear the outcome", "in_doubt_max"),
    "long_exposed": ("Operations half done, where readers can see it", "exposed_max"),
}
_CURVES = {
    "goodput_per_s": "Goodput: commits a second",
    "slowest_reply_ms": "Slowest reply, by scheduled start",
    "slowest_bystander_ms": "Slowest reply to other work, by scheduled start",
    "in_doubt": "Operations in doubt, on average",
    "exposed": "Operations half done, on average",
}
_LANE_PX, _LEAST_PX, _CURVE_PX = 16, 3, 84
_SINCE = "time since the end of warm-up"


def held_up(study: Study, comparison: Comparison) -> list[Chart]:
    """Returns a lane for each kind of wait and each design, filled while any such wait is a long one."""
    palette, trials, panels = Palette(study.designs), _first_repeat(comparison), []
    for column, (title, measure) in _LANES.items():
        own = [trial for trial in trials if trial.summary.timing(EVIDENCE[measure].timing)]
        peak = max([1, *(trial.timeline[column].max() for trial in own)])
        if rows := [_lane(palette, trial, column, measure, _time(trials), peak) for trial in own]:
            panels.append(Panel(title, rows))
    if panels:
        last = panels.pop()
        panels.append(Panel(last.title, [*last.rows, axis_row(_time(trials).ticks(6))]))
    caption = (
        f"Waits of over {LONG_S:g} s, whatever their cause; taller is more at once. "
        f"The longest reply counts a failure as the timeout. {_reading(comparison)}"
    )
    name = f"held-up-{study.comparisons.index(comparison) + 1}"
    return chart(name, titled("Who waited", comparison), panels, _fault_keys(trials), caption)


def _lane(
    palette: Palette, trial: AnalysedTrial, column: str, measure: str, across: Scale, peak: float
) -> Row:
    counts, longest = trial.timeline[column].to_numpy(), pool(EVIDENCE[measure], [trial])
    # One operation among hundreds must still show.
    heights = np.where(counts > 0, _LEAST_PX + (_LANE_PX - _LEAST_PX - 1) * counts / peak, 0)
    points = _steps(trial, across, (_LANE_PX - heights).tolist())
    if longest and longest.open:  # another trial may have run for longer than this one
        points.append((100, points[-1][1]))
    plot = _shading([trial], across, _LANE_PX + 3) + marks.rule(0, 100, _LANE_PX, _LANE_PX, "grid")
    plot += marks.area(points, _LANE_PX, palette.colour(trial.design))
    if longest and longest.open:
        return Row(plot, _LANE_PX + 1, trial.design, "never ended", "bad")
    if not longest or not counts.any():
        return Row(plot, _LANE_PX + 1, trial.design, f"none over {LONG_S:g} s", "quiet")
    return Row(plot, _LANE_PX + 1, trial.design, f"up to {amount(longest.measure, longest.value)}")


def curves(study: Study, comparison: Comparison) -> list[Chart]:
    palette, trials, panels = Palette(study.designs), _first_repeat(comparison), []
    columns = [column for column in _CURVES if any((trial.timeline[column] > 0).any() for trial in trials)]
    for column in columns:
        across = _time(trials)
        values = np.concatenate([trial.timeline[column].dropna() for trial in trials])
        up, title = Scale(0, 1.1 * values.max()), _CURVES[column]
        if column.endswith("_ms"):
            up = scales.times(values.min(), values.max())
        elif column != "goodput_per_s" and values.max() > 10:
            # The burst after an outage must not flatten the few operations that it held.
            up, title = Scale(0.2, 1.5 * values.max(), log=True), f"{title} (logarithmic)"
        plot = _shading(trials, across, _CURVE_PX) + marks.frame(across.ticks(6), up.ticks(), _CURVE_PX)
        for rank, trial in reversed(list(enumerate(trials))):
            ys = [v if np.isnan(v) else _CURVE_PX * (1 - up.at(v) / 100) for v in trial.timeline[column]]
            # The second line is wider, so that it still shows where the first lies on it.
            width = 2.8 if rank == 1 else 1.6
            plot += marks.line(_steps(trial, across, ys), _CURVE_PX, palette.pen(trial.design), width)
        under = _SINCE if column == columns[-1] else ""
        panels.append(Panel(title, [Row(plot, _CURVE_PX + marks.AXIS_PX)], 54, under))
    keys = [*pen_keys(palette, [trial.design for trial in trials], marked=False), *_fault_keys(trials)]
    name = f"timeline-{study.comparisons.index(comparison) + 1}"
    return chart(name, titled("Timeline", comparison), panels, keys, _reading(comparison))


def _first_repeat(comparison: Comparison) -> list[AnalysedTrial]:
    return [own.ran[0] for own in comparison.repeats.values() if own.ran]


def _reading(comparison: Comparison) -> str:
    text = "Time runs from the end of warm-up."
    if faults_text(comparison.trials):
        text += " Shading lasts from a fault until its target was ready again."
    if len(comparison.trials) > len(comparison.repeats):
        text += " This is the first repeat."
    return text


def _time(trials: Sequence[AnalysedTrial]) -> Scale:
    end_s = max(each.timeline["t_s"].iloc[-1] + each.timeline["t_s"].iloc[0] for each in trials)
    return Scale(0, end_s, text="{:,.10g} s".format)


def _steps(trial: AnalysedTrial, across: Scale, ys: Sequence[float]) -> list[tuple[float, float]]:
    middles_s = trial.timeline["t_s"].tolist()
    halves_s = -middles_s[0], middles_s[0]
    return [(across.at(t_s + half), y) for t_s, y in zip(middles_s, ys, strict=True) for half in halves_s]


def _shading(trials: Sequence[AnalysedTrial], across: Scale, height: int) -> Markup:
    spans = _merged([span for each in trials for span in _fault_spans(each.trial)])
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


def _fault_keys(trials: Sequence[AnalysedTrial]) -> list[Key]:
    struck = faults_text(trials)
    return [paint_key(struck, "fault")] if struck else []

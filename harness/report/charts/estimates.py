"""Figures with their intervals: at one setting, along a sweep, or at settings that have no order."""

import math
from collections.abc import Sequence

from rich.cells import cell_len

from harness.analysis.figures import JUDGEABLE, Figure
from harness.analysis.repeats import Repeats
from harness.analysis.study import Comparison, Study
from harness.report.charts import bars, marks, scales
from harness.report.charts.layout import Key, Panel, Row, axis_row, chart, pen_keys
from harness.report.charts.palette import Palette
from harness.report.charts.scales import Scale
from harness.report.document import Chart
from harness.report.words.figures import TONES, amount, failures_text, heading, objective_text
from harness.report.words.keys import key_name, key_value, setting_name

_CURVE_PX = 150
_AXIS_LETTERS = 28  # that fit under the narrowest plot
_USUAL = ("reply_p99", "reply_p50", "success", "goodput")
_INTERVALS = "A line through a point is its 95% interval, where there were repeats."


def charted(comparisons: Sequence[Comparison], most: int = 4) -> list[str]:
    """Returns the measures to draw: the objectives that some design does not meet, then the usual ones."""
    repeats = [own for comparison in comparisons for own in comparison.candidates]
    unmet = [name for own in repeats for name in own.limits if own.objective(name) != "met"]
    names = dict.fromkeys([*unmet, *(name for own in repeats for name in own.limits), *_USUAL])
    return [name for name in names if _figures(comparisons, name)][:most]


def at_one_setting(study: Study, comparison: Comparison) -> list[Chart]:
    palette, panels, keys = Palette(study.designs), [], {}
    for name in charted([comparison]):
        limit = _limit([comparison], name)
        found = [
            _bar(palette, own, figure) for own in comparison.repeats.values() if (figure := own.figure(name))
        ]
        panels.append(bars.panel(_title(name, limit), found, limit))
        if limit is not None:
            keys["limit"] = bars.OBJECTIVE
        if any(bar.interval for bar in found):
            keys["interval"] = bars.INTERVAL
    return chart("figures", "Side by side", panels, list(keys.values()), "", beside=True)


def along(study: Study, name: str, key: str, comparisons: Sequence[Comparison], most: int = 4) -> list[Chart]:
    """Returns curves through comparisons that differ in `key` alone, and are in its order."""
    palette, trial, designs = Palette(study.designs), comparisons[0].trials[0], _designs(comparisons)
    steps = [key_value(key, each.labels[key], each.trials[0]) for each in comparisons]
    xs = [100 * (index + 0.5) / len(steps) for index in range(len(steps))]
    every = math.ceil(len(steps) * (max(map(cell_len, steps)) + 1) / _AXIS_LETTERS)
    ticks = list(zip(xs, steps, strict=True))[::every]
    panels, measures = [], charted(comparisons, most)
    for measure in measures:
        up, limit = _scale(comparisons, measure), _limit(comparisons, measure)
        plot = marks.frame(ticks, up.ticks(), _CURVE_PX)
        if limit is not None:
            plot += marks.rule(0, 100, _y(up, limit), _y(up, limit), "limit")
        for rank, design in enumerate(designs):
            pen, points = palette.pen(design), []
            for middle, comparison in zip(xs, comparisons, strict=True):
                x, figure = (
                    middle + 0.8 * (rank - (len(designs) - 1) / 2),
                    comparison.row(measure).get(design),
                )
                points.append((x, _y(up, figure.value) if figure else math.nan))
                if figure and figure.low is not None and figure.high is not None:
                    plot += marks.rule(x, x, _y(up, figure.low), _y(up, figure.high), pen.colour)
            plot += marks.line(points, _CURVE_PX, pen)
            plot += marks.joined(marks.marker(x, y, pen) for x, y in points if not math.isnan(y))
        row = Row(plot, _CURVE_PX + marks.AXIS_PX)
        panels.append(Panel(_title(measure, limit), [row], 54, key_name(key, trial)))
    rest = setting_name(
        {label: value for label, value in comparisons[0].labels.items() if label != key}, trial
    )
    title = f"By {key_name(key, trial)}" + (f" ({rest})" if rest else "")
    keys = _keys(palette, comparisons, measures, Key("objective", marks.rule(0, 100, 6, 6, "limit")))
    return chart(name, title, panels, keys, f"The values are drawn evenly spaced. {_INTERVALS}", beside=True)


def each_setting(study: Study, comparisons: Sequence[Comparison], most: int = 2) -> list[Chart]:
    palette, designs, panels = Palette(study.designs), _designs(comparisons), []
    height, measures = 10 + 6 * len(designs), charted(comparisons, most)
    for measure in measures:
        across, rows = _scale(comparisons, measure), []
        for comparison in comparisons:
            plot, figures = marks.bar(0, 100, 0, height, "track"), comparison.row(measure)
            if (limit := _limit([comparison], measure)) is not None:
                plot += marks.rule(across.at(limit), across.at(limit), 0, height, "limit")
            for rank, design in enumerate(designs):
                pen, y = palette.pen(design), 8 + 6 * rank
                if figure := figures.get(design):
                    if figure.low is not None and figure.high is not None:
                        plot += marks.rule(across.at(figure.low), across.at(figure.high), y, y, pen.colour)
                    plot += marks.marker(across.at(figure.value), y, pen)
            if any(figures.values()):
                rows.append(Row(plot, height, setting_name(comparison.labels, comparison.trials[0])))
        panels.append(Panel(_title(measure, _limit(comparisons, measure)), [*rows, axis_row(across.ticks())]))
    keys = _keys(palette, comparisons, measures, bars.OBJECTIVE)
    return chart("settings", "Each setting", panels, keys, _INTERVALS, beside=True)


def _figures(comparisons: Sequence[Comparison], name: str) -> list[Figure]:
    return [figure for comparison in comparisons for figure in comparison.row(name).values() if figure]


def _designs(comparisons: Sequence[Comparison]) -> list[str]:
    return list(dict.fromkeys(trial.design for each in comparisons for trial in each.trials if trial.ran))


def _limits(comparisons: Sequence[Comparison], name: str) -> set[float | None]:
    return {own.limits.get(name) for comparison in comparisons for own in comparison.repeats.values()}


def _limit(comparisons: Sequence[Comparison], name: str) -> float | None:
    """Returns the measure's objective, if it is the same in all these comparisons."""
    limits = _limits(comparisons, name)
    return limits.pop() if len(limits) == 1 else None


def _title(name: str, limit: float | None) -> str:
    return heading(JUDGEABLE[name]) if limit is None else f"Objective: {objective_text(name, limit)}"


def _bar(palette: Palette, repeats: Repeats, figure: Figure) -> bars.Bar:
    text = amount(figure.measure, figure.value)
    if figure.open:
        text = "never ended"
    elif figure.on_failure:
        text = failures_text(figure.measure, figure.failed)
    interval = None if figure.low is None or figure.high is None else (figure.low, figure.high)
    colour = palette.colour(repeats.design)
    if repeats.candidate and figure.measure.name in repeats.limits:
        status = repeats.objective(figure.measure.name)
        return bars.Bar(repeats.design, colour, figure.value, f"{text}, {status}", interval, TONES[status])
    return bars.Bar(repeats.design, colour, figure.value, text, interval)


def _scale(comparisons: Sequence[Comparison], name: str) -> Scale:
    measure = JUDGEABLE[name]
    values = [figure.value for figure in _figures(comparisons, name)]
    values += [limit for limit in _limits(comparisons, name) if limit is not None]
    low, high = min(values), max(values)
    if measure.unit == "ms":
        return scales.times(low / 1.2, high * 1.2)
    if measure.unit == "per_s":
        return Scale(0, 1.1 * high or 1)
    if measure.more_is_better:
        return Scale(max(min(low, 0.99) - 0.15 * (1 - low), 0), 1, text=scales.share_text)
    return Scale(0, 1.1 * high or 0.01, text=scales.share_text)


def _y(up: Scale, value: float) -> float:
    return _CURVE_PX * (1 - up.at(value) / 100)


def _keys(
    palette: Palette, comparisons: Sequence[Comparison], measures: Sequence[str], line: Key
) -> list[Key]:
    keys = pen_keys(palette, _designs(comparisons), marked=True)
    return [*keys, line] if any(_limits(comparisons, name) != {None} for name in measures) else keys

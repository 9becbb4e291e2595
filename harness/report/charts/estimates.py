"""Metrics with their intervals: at one setting, along a sweep, or at settings that have no order."""

import math
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from harness.analysis.judging.study import METRICS, Group, Setting, Study
from harness.analysis.statistics.fixed import Estimate
from harness.report import cells
from harness.report.charts import bars, marks, scales
from harness.report.charts.layout import Key, Panel, Row, axis_row, chart, pen_keys
from harness.report.charts.palette import Palette
from harness.report.charts.scales import Scale
from harness.report.document import Chart
from harness.report.labels import Labels, metric_words

_CURVE_PX = 150
_AXIS_LETTERS = 28  # that fit under the narrowest plot
_MOST_PANELS = 4


def telling(settings: Iterable[Setting], first: str | None = None) -> list[str]:
    """`first`, the objectives that some protocol does not meet, reply p99, then whatever else varies."""
    groups = [group for setting in settings for group in setting.groups.values()]

    def varies(name: str) -> bool:
        values = [found.value for group in groups if (found := _estimate(group, name))]
        least = 0.005 if METRICS[name].unit == "share" else 0.1 * max(values, default=0)
        return bool(values) and max(values) - min(values) > least

    unmet = [name for g in groups if g.candidate for name in g.limits if g.objective(name) != "met"]
    usual = ("goodput", "reply_p50", "success", "bystander_success", "exposed_max", "in_doubt_max")
    names = dict.fromkeys([*filter(None, [first]), *unmet, "reply_p99", *filter(varies, usual), "reply_p50"])
    return [name for name in names if any(group.exists(name) for group in groups)][:_MOST_PANELS]


def _estimate(group: Group | None, name: str) -> Estimate | None:
    return group.estimate(name) if group and group.exists(name) else None


def _limit(settings: Iterable[Setting], name: str) -> float | None:
    limits = {group.limits.get(name) for setting in settings for group in setting.groups.values()}
    return limits.pop() if len(limits) == 1 else None


def _heading(name: str, limit: float | None) -> str:
    metric, words = METRICS[name], cells.capital(metric_words(name))
    bound = "at least" if metric.more_is_better else "at most"
    return words if limit is None else f"{words}: must be {bound} {metric.text(limit)}"


def at_one_setting(
    palette: Palette, name: str, title: str, setting: Setting, metrics: Sequence[str], caption: str
) -> list[Chart]:
    panels, every = [], []
    for metric in metrics:
        found = [
            _bar(palette, g, metric, own) for g in setting.groups.values() if (own := _estimate(g, metric))
        ]
        limit = _limit([setting], metric)
        panels += [bars.panel(_heading(metric, limit), found, limit)] if found else []
        every += found
    keys = [bars.OBJECTIVE] * any(_limit([setting], metric) is not None for metric in metrics)
    keys += [bars.INTERVAL] * any(bar.interval for bar in every)
    return chart(name, title, panels, keys, caption, beside=True)


def _bar(palette: Palette, group: Group, name: str, found: Estimate) -> bars.Bar:
    text = "≥ " * group.never_ended(name) + METRICS[name].text(found.value)
    if math.inf in group.judged(name):
        text = cells.failed(group, name)
    status = group.objective(name) if group.candidate and name in group.limits else None
    interval = None if found.low is None or found.high is None else (found.low, found.high)
    text, tone = (f"{text}, {status}", cells.TONES[status]) if status else (text, "")
    return bars.Bar(group.protocol, palette.colour(group.protocol), found.value, text, interval, tone)


def _protocols(settings: Iterable[Setting]) -> list[str]:
    return list(
        dict.fromkeys(n for s in settings for n, group in s.groups.items() if group.exists("goodput"))
    )


def _scale(settings: Sequence[Setting], name: str) -> Scale:
    metric, limit = METRICS[name], _limit(settings, name)
    values = [found.value for s in settings for g in s.groups.values() if (found := _estimate(g, name))]
    values += [] if limit is None else [limit]
    low, high = min(values), max(values)
    if metric.unit == "ms":
        return scales.times(low / 1.2, high * 1.2)
    if metric.unit == "per_s":
        return Scale(0, 1.1 * high or 1)
    if metric.more_is_better:
        return Scale(max(min(low, 0.99) - 0.15 * (1 - low), 0), 1, text=scales.share_text)
    return Scale(0, 1.1 * high or 0.01, text=scales.share_text)


def _keys(palette: Palette, settings: Sequence[Setting], metrics: Sequence[str], line: Key) -> list[Key]:
    limited = any(_limit(settings, metric) is not None for metric in metrics)
    return pen_keys(palette, _protocols(settings), True) + [line] * limited


def _reading(settings: Sequence[Setting]) -> str:
    repeated = any(len(setting.entries) > len(setting.groups) for setting in settings)
    return (
        "A line through a point is its 95% interval." if repeated else "One repeat, so there is no interval."
    )


def along(
    study: Study, name: str, key: str, settings: Sequence[Setting], metrics: Sequence[str]
) -> list[Chart]:
    """`settings` differ in `key`, and are in its order."""
    palette, labels, among = Palette(study.protocols), Labels(study), settings[0].labels
    steps = [labels.value(key, setting.labels.get(key), setting.labels) for setting in settings]
    axis = labels.key(key, among)
    rest = {k: v for k, v in among.items() if k != key and all(s.labels.get(k) == v for s in settings)}
    title = f"By {axis}" + (f" ({labels.setting(rest)})" if rest else "")
    caption = f"The values tried are drawn evenly spaced. {_reading(settings)}"
    xs = [100 * (index + 0.5) / len(steps) for index in range(len(steps))]
    every = math.ceil(len(steps) * (max(map(cell_len, steps)) + 1) / _AXIS_LETTERS)
    ticks = list(zip(xs, steps, strict=True))[::every]
    protocols, panels = _protocols(settings), []
    for metric in metrics:
        up, limit = _scale(settings, metric), _limit(settings, metric)
        plot = marks.frame(ticks, up.ticks(), _CURVE_PX)
        if limit is not None:
            plot += marks.rule(0, 100, _y(up, limit), _y(up, limit), "limit")
        for rank, protocol in enumerate(protocols):
            pen, points = palette.pen(protocol), []
            for middle, setting in zip(xs, settings, strict=True):
                x = middle + 0.8 * (rank - (len(protocols) - 1) / 2)
                found = _estimate(setting.groups.get(protocol), metric)
                points.append((x, _y(up, found.value) if found else math.nan))
                if found and found.low is not None and found.high is not None:
                    plot += marks.rule(x, x, _y(up, found.low), _y(up, found.high), pen.colour)
            plot += marks.line(points, _CURVE_PX, pen)
            plot += marks.joined(marks.marker(x, y, pen) for x, y in points if not math.isnan(y))
        panels.append(Panel(_heading(metric, limit), [Row(plot, _CURVE_PX + marks.AXIS_PX)], 54, axis))
    level = Key("objective", marks.rule(0, 100, 6, 6, "limit"))
    return chart(name, title, panels, _keys(palette, settings, metrics, level), caption, beside=True)


def _y(up: Scale, value: float) -> float:
    return _CURVE_PX * (1 - up.at(value) / 100)


def side_by_side(
    study: Study, name: str, title: str, settings: Sequence[Setting], metrics: Sequence[str]
) -> list[Chart]:
    palette, caption = Palette(study.protocols), _reading(settings)
    named = {setting: Labels(study).setting(setting.labels) for setting in settings}
    protocols, panels = _protocols(settings), []
    height = 10 + 6 * len(protocols)
    for metric in metrics:
        across, limit, rows = _scale(settings, metric), _limit(settings, metric), []
        for setting, label in named.items():
            plot = marks.bar(0, 100, 0, height, "track")
            if limit is not None:
                plot += marks.rule(across.at(limit), across.at(limit), 0, height, "limit")
            for rank, protocol in enumerate(protocols):
                pen, y = palette.pen(protocol), 8 + 6 * rank
                if found := _estimate(setting.groups.get(protocol), metric):
                    if found.low is not None and found.high is not None:
                        plot += marks.rule(across.at(found.low), across.at(found.high), y, y, pen.colour)
                    plot += marks.marker(across.at(found.value), y, pen)
            rows += [Row(plot, height, label)] * any(g.exists(metric) for g in setting.groups.values())
        panels.append(Panel(_heading(metric, limit), [*rows, axis_row(across.ticks())]))
    return chart(name, title, panels, _keys(palette, settings, metrics, bars.OBJECTIVE), caption, beside=True)

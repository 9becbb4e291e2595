"""The charts. Each returns nothing rather than an empty picture."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import METRICS, Group, Setting
from harness.analysis.measures.curves import EDGES_MS
from harness.analysis.wording import listed
from harness.report.canvas import INK, Palette, canvas, legend, logarithmic, plain, short, to_svg
from harness.report.cells import capital
from harness.report.document import Chart
from harness.runfolder.history import Trial

_PANELS = {
    "goodput_per_s": ("Goodput", "commits / s"),
    "slowest_reply_ms": ("Slowest reply, by scheduled start", "ms"),
    "slowest_bystander_ms": ("Slowest bystander, by scheduled start", "ms"),
    "in_doubt": ("In doubt: prepared and holding locks", "operations"),
    "exposed": ("Exposed: half done and readable", "operations"),
}
_TAILS = {"reply": "Reply", "settle": "Settle", "in_doubt": "In doubt", "exposed": "Exposed"}
_UNITS = {"ms": "ms", "share": "%", "per_s": "commits / s"}
_SHADE = "#52606d"
_SHORTEST_MS = 0.1
_LIMIT = {"color": INK, "linewidth": 1, "linestyle": ":"}


def timeline(palette: Palette, name: str, title: str, entries: Sequence[Entry], caption: str) -> list[Chart]:
    panels = [column for column in _PANELS if any((entry.timeline[column] > 0).any() for entry in entries)]
    if not panels:
        return []
    with canvas(name, 0.8 + 1.45 * len(panels)) as figure:
        grid = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, column in zip(grid, panels, strict=True):
            axes.set(title=_PANELS[column][0], ylabel=_PANELS[column][1])
            values = np.concatenate([entry.timeline[column].dropna() for entry in entries])
            drawn = [entry for entry in entries if entry.timeline[column].notna().any()]
            for entry in reversed(drawn):
                # The second line is wider, so that it still shows where the first lies on it.
                style = palette.pen(entry.trial.protocol) | {
                    "linewidth": 2.1 if [entry] == drawn[1:2] else 1.3
                }
                middle_s = entry.timeline["t_s"].to_numpy()
                edges_s = np.add.outer(middle_s, [-middle_s[0], middle_s[0]]).ravel()
                axes.plot(edges_s, entry.timeline[column].repeat(2), **style)
            if column.endswith("_ms"):
                logarithmic(axes, "y", max(values.min(), _SHORTEST_MS), max(values.max(), _SHORTEST_MS))
            elif column != "goodput_per_s" and values.max() > 10:
                # The burst after an outage must not flatten the few operations that it held.
                axes.set_yscale("symlog", linthresh=1, linscale=0.6)
                axes.set(ylim=(-0.1, 1.5 * values.max()), ylabel="operations (log)")
                plain(axes.yaxis)
            else:
                axes.set_ylim(-0.04 * values.max(), 1.1 * values.max())
                axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
                plain(axes.yaxis)
            _shade_faults(axes, entries)
        end_s = max(entry.timeline["t_s"].iloc[-1] + entry.timeline["t_s"].iloc[0] for entry in entries)
        grid[-1].set(xlabel="time since the end of warm-up (s)", xlim=(0, end_s))
        figure.align_ylabels()
        legend(figure, palette, [entry.trial.protocol for entry in entries], False, _fault_key(entries))
        return [Chart(name, title, to_svg(figure), caption)]


def _shade_faults(axes: Axes, entries: Sequence[Entry]) -> None:
    struck = [spans for entry in entries if (spans := _fault_spans(entry.trial))]
    for from_s, to_s in (span for spans in struck for span in spans):
        axes.axvspan(from_s, to_s, color=_SHADE, alpha=0.15 / len(struck), linewidth=0)
        if to_s - from_s < 0.005 * entries[0].trial.duration_s:  # too brief to see
            axes.axvline(from_s, color=_SHADE, alpha=0.4 / len(struck), linewidth=3)


def _fault_spans(trial: Trial) -> list[list[float]]:
    """Since the end of warm-up, with overlapping faults merged."""
    spans: list[list[float]] = []
    for from_s, to_s in sorted(
        (fault.struck_s - trial.warmup_s, (fault.ready_s or fault.lifted_s or trial.end_s) - trial.warmup_s)
        for fault in trial.faults
        if fault.struck_s is not None
    ):
        if spans and from_s <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], to_s)
        else:
            spans.append([from_s, to_s])
    return spans


def _fault_key(entries: Sequence[Entry]) -> list[Artist]:
    struck = dict.fromkeys(f.label for e in entries for f in e.trial.faults if f.struck_s is not None)
    label = listed(struck) if len(struck) == 1 else "faults"
    return [Patch(color=_SHADE, alpha=0.18, linewidth=0, label=short(label, 28))] if struck else []


def tails(palette: Palette, name: str, title: str, groups: Sequence[Group], caption: str) -> list[Chart]:
    curves = {
        measure: {
            group.protocol: counts[1:] / counts[0]
            for group in groups
            if (counts := np.sum([entry.histograms[measure] for entry in group.entries], axis=0))[1]
        }
        for measure in _TAILS
    }
    curves = {measure: found for measure, found in curves.items() if found}
    if not curves:
        return []
    every = [share for found in curves.values() for share in found.values()]
    low_ms = max(min(EDGES_MS[np.argmax(share < share[0])] for share in every), _SHORTEST_MS)
    high_ms = max(max(EDGES_MS[share > 0][-1] for share in every), low_ms)
    rarest = min(min(share[share > 0][-1] for share in every), 0.05)
    with canvas(name, 2.9) as figure:
        for axes, (measure, found) in zip(_panels(figure, len(curves)), curves.items(), strict=True):
            for protocol, share in reversed(found.items()):
                shown = slice(0, np.count_nonzero(share) + 1)
                axes.plot(EDGES_MS[shown], np.maximum(share[shown], rarest / 10), **palette.pen(protocol))
            logarithmic(axes, "x", low_ms, high_ms * 1.2)
            axes.xaxis.set_major_locator(LogLocator(numticks=5))
            logarithmic(axes, "y", rarest / 1.5, 1)
            plain(axes.yaxis, lambda share: f"{share * 100:.6g}%")
            axes.set(title=_TAILS[measure], xlabel="time (ms)")
        figure.axes[0].set_ylabel("share that took longer")
        legend(figure, palette, curves.get("reply", {}), False)
        return [Chart(name, title, to_svg(figure), caption)]


def _panels(figure: Figure, count: int) -> list[Axes]:
    return list(figure.subplots(1, count, squeeze=False)[0])


def _protocols(settings: Sequence[Setting]) -> list[str]:
    return list(
        dict.fromkeys(n for s in settings for n, group in s.groups.items() if group.exists("goodput"))
    )


def _measured(settings: Sequence[Setting], names: Sequence[str]) -> list[str]:
    return [name for name in names if any(g.exists(name) for s in settings for g in s.groups.values())]


def sweep(
    palette: Palette,
    name: str,
    title: str,
    axis: str,
    steps: dict[str, Setting],
    metrics: Sequence[str],
    caption: str,
) -> list[Chart]:
    settings = list(steps.values())
    if not (metrics := _measured(settings, metrics)):
        return []
    with canvas(name, 2.9) as figure:
        limited = False
        for axes, metric in zip(_panels(figure, len(metrics)), metrics, strict=True):
            limited |= _estimates(axes, palette, settings, metric, "y")
            every = -(-len(steps) // (18 // len(metrics) + 1))
            axes.set_xticks(range(0, len(steps), every), [short(step, 8) for step in list(steps)[::every]])
            axes.set(xlabel=short(axis, 40), xlim=(-0.4, len(steps) - 0.6))
        legend(figure, palette, _protocols(settings), True, _limit_key(limited))
        return [Chart(name, title, to_svg(figure), caption)]


def side_by_side(
    palette: Palette, name: str, title: str, settings: Sequence[Setting], metrics: Sequence[str], caption: str
) -> list[Chart]:
    if not (metrics := _measured(settings, metrics)):
        return []
    protocols = _protocols(settings)
    with canvas(name, 1.3 + len(settings) * (0.2 + 0.07 * len(protocols))) as figure:
        grid = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
        limited = [
            _estimates(axes, palette, settings, metric, "x")
            for axes, metric in zip(grid, metrics, strict=True)
        ]
        grid[0].set_yticks(range(len(settings)), [short(setting.name, 56) for setting in settings])
        grid[0].set_ylim(len(settings) - 0.5, -0.5)
        legend(figure, palette, protocols, True, _limit_key(any(limited)))
        return [Chart(name, title, to_svg(figure), caption)]


def _limit_key(limited: bool) -> list[Artist]:
    line = Line2D([], [], label="objective")
    line.update(_LIMIT)
    return [line] if limited else []


def _estimates(axes: Axes, palette: Palette, settings: Sequence[Setting], name: str, along: str) -> bool:
    """Draws a metric along the x or y axis, a setting at each step of the other. True if it has a limit."""
    metric, protocols = METRICS[name], _protocols(settings)
    scale = 100 if metric.unit == "share" else 1
    floor = _SHORTEST_MS if metric.unit == "ms" else 0
    shown = []
    for rank, protocol in enumerate(protocols):
        points = np.full((len(settings), 3), np.nan)
        for index, setting in enumerate(settings):
            group = setting.groups.get(protocol)
            if group and group.exists(name) and (found := group.estimate(name)):
                points[index] = np.array([found.value, found.low, found.high], float) * scale
        value, low, high = np.maximum(points, floor).T
        place = np.arange(len(settings)) + (rank - (len(protocols) - 1) / 2) * (
            0.03 if along == "y" else 0.6 / len(protocols)
        )
        style = palette.pen(protocol, marked=True)
        if along == "y":
            axes.plot(place, value, **style)
            axes.vlines(place, low, high, color=style["color"], linewidth=1)
        else:
            axes.plot(value, place, style["marker"], color=style["color"])
            axes.hlines(place, low, high, color=style["color"], linewidth=1)
        shown += list(value[~np.isnan(value)])
    limits = {group.limits.get(name) for setting in settings for group in setting.groups.values()}
    limit = limits.pop() if len(limits) == 1 else None
    if limit is not None:
        shown.append(max(limit * scale, floor))
        (axes.axhline if along == "y" else axes.axvline)(shown[-1]).update(_LIMIT)
    _scale(axes, along, name, min(shown), max(shown))
    axes.set(title=capital(metric.label), **{f"{along}label": _UNITS[metric.unit]})
    return limit is not None


def _scale(axes: Axes, along: str, name: str, low: float, high: float) -> None:
    metric, axis = METRICS[name], axes.yaxis if along == "y" else axes.xaxis
    if metric.unit == "ms":
        logarithmic(axes, along, low / 1.5, high * 1.5)
        if along == "x" and high > 4 * low:
            axis.set_major_locator(LogLocator(numticks=5))
        return
    if metric.unit == "share" and metric.more_is_better:
        low, high = min(low, 99.0) - (100 - low) * 0.1, 100.0
    else:
        low, high = 0.0, (high or 1.0) * 1.1
    margin = (high - low) * 0.05
    axes.set(**{f"{along}lim": (low - margin, high + margin)})
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    plain(axis)

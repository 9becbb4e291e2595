"""What load is held, and where the winner changes."""

import re
from collections.abc import Iterable
from itertools import combinations, takewhile
from typing import Any, NamedTuple

from harness.analysis.judging import fairness
from harness.analysis.judging.decision import Choice, Decision
from harness.analysis.judging.study import METRICS, Setting, Study, setting_name
from harness.analysis.wording import as_written, counted
from harness.report import answers, cells, charts, objectives
from harness.report.canvas import Palette
from harness.report.cells import Row, capital
from harness.report.document import Block, Cell, Paragraph, Section, Table, table

_LOADS = {"load.rate": "arrivals / s", "load.clients": "clients"}
_MOST_CURVES = 6
_MOST_PANELS = 4
_MOST_MAPS = 4
_MOST_SIDE_BY_SIDE = 24
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, None: 1}


class Slice(NamedTuple):
    """Settings that differ only in some keys, by those keys' values."""

    keys: tuple[str, ...]
    rest: str
    settings: dict[tuple[str, ...], Setting]


def _size(value: Any) -> float | None:
    found = re.fullmatch(r"(\d+\.?\d*(?:e-?\d+)?) *(ms|s|m)?", as_written(value))
    return float(found[1]) * _SECONDS[found[2]] if found else None


def _slices(study: Study, dimensions: int) -> list[Slice]:
    found: dict[tuple[tuple[str, ...], str], dict[tuple[str, ...], Setting]] = {}
    for setting in study.settings:
        place = setting.labels
        numeric = [
            key
            for key, value in place.items()
            if key not in ("scenario", "case") and _size(value) is not None
        ]
        for keys in combinations(numeric, dimensions):
            rest = {key: value for key, value in place.items() if key not in keys}
            values = tuple(as_written(place[key]) for key in keys)
            found.setdefault((keys, setting_name(rest) if rest else ""), {})[values] = setting
    return [
        Slice(keys, rest, dict(sorted(settings.items(), key=lambda item: [_size(v) for v in item[0]])))
        for (keys, rest), settings in found.items()
        if all(len({values[index] for values in settings}) > 1 for index in range(dimensions))
    ]


def _metrics(settings: Iterable[Setting]) -> list[str]:
    """Reply p99, the objectives that some protocol does not meet, then whatever else varies."""
    groups = [group for setting in settings for group in setting.groups.values()]

    def varies(name: str) -> bool:
        values = [found.value for group in groups if group.exists(name) and (found := group.estimate(name))]
        least = 0.005 if METRICS[name].unit == "share" else 0.1 * max(values, default=0)
        return bool(values) and max(values) - min(values) > least

    unmet = [name for g in groups if g.candidate for name in g.limits if g.objective(name) != "met"]
    usual = ("goodput", "reply_p50", "success", "bystander_success", "exposed_max", "in_doubt_max")
    chosen = list(dict.fromkeys(["reply_p99", *unmet, *filter(varies, usual), "reply_p50"]))[:_MOST_PANELS]
    return [name for name in METRICS if name in chosen]


def _bars(settings: Iterable[Setting]) -> str:
    repeated = any(len(setting.entries) > len(setting.groups) for setting in settings)
    return "A bar is a 95% interval over repeats." if repeated else "One repeat, so there is no interval."


def _curves(study: Study, name: str, slices: list[Slice]) -> list[Block]:
    def rank(one: Slice) -> int:
        """Every key's last curve comes first, then its first, then those between."""
        alike = [other for other in slices if other.keys == one.keys]
        return 0 if one == alike[-1] else 1 + alike.index(one)

    chosen = sorted(slices, key=rank)[:_MOST_CURVES]
    ranked = sorted(chosen, key=lambda one: ([s.keys for s in slices].index(one.keys), slices.index(one)))
    blocks: list[Block] = []
    for index, (keys, rest, settings) in enumerate(ranked, 1):
        title = f"By {keys[0]}" + (f" ({rest})" if rest else "")
        axis = f"{keys[0]} ({_LOADS[keys[0]]})" if keys[0] in _LOADS else keys[0]
        caption = f"The values tried are drawn evenly spaced. {_bars(settings.values())}" * (index == 1)
        steps = {values[0]: setting for values, setting in settings.items()}
        blocks += charts.sweep(
            Palette(study.protocols), f"{name}-{index}", title, axis, steps, _metrics(steps.values()), caption
        )
    if len(slices) > _MOST_CURVES:
        rest = counted(len(slices) - _MOST_CURVES, "more curve")
        blocks.append(Paragraph(f"The comparison table has the figures for {rest}."))
    return blocks


def load(study: Study) -> Section:
    slices = [found for found in _slices(study, 1) if found.keys[0] in _LOADS]
    rows: list[Row] = []
    for keys, rest, settings in slices:
        for name in study.protocols:
            groups = [(v[0], s.groups[name]) for v, s in settings.items() if name in s.groups]
            groups = [(value, group) for value, group in groups if group.status and not group.control]
            if not groups:
                continue
            held = [value for value, _ in takewhile(lambda step: step[1].status == "met", groups)]
            beyond = "the highest load tried"
            if len(held) < len(groups):
                value, group = groups[len(held)]
                short = [METRICS[metric].label for metric in group.objectives(group.status or "")]
                beyond = f"{group.status} at {value}: {', '.join(short) or group.verdict}"
            highest = f"{held[-1]} {_LOADS[keys[0]]}" if held else "none of those tried"
            rows.append(
                {"Setting": rest, "Protocol": cells.protocol(name), "Holds": highest, "Limit": beyond}
            )
    caption = "The highest load tried at which the objectives were met, as they were at every lower one."
    title = "What load is held within the objectives?" if rows else "What does more load do?"
    return Section("load", title, [*table("load-held", "", rows, caption), *_curves(study, "load", slices)])


def winner(study: Study, decision: Decision) -> Section:
    # Two points make no curve, and read better side by side.
    slices = [found for found in _slices(study, 1) if len(found.settings) > 2 or found.keys[0] in _LOADS]
    blocks: list[Block] = [*_maps(study, decision)]
    blocks += _curves(study, "sweep", [found for found in slices if found.keys[0] not in _LOADS])
    on_a_curve = {setting for found in slices for setting in found.settings.values()}
    shown = [setting for setting in study.settings if setting not in on_a_curve][:_MOST_SIDE_BY_SIDE]
    if len(shown) > 1:
        blocks += charts.side_by_side(
            Palette(study.protocols),
            "settings",
            "Settings side by side",
            shown,
            _metrics(shown),
            _bars(shown),
        )
    blocks += [*objectives.in_full(decision), *_differences(study)]
    answer = answers.differences(study, decision)
    if len(study.settings) == 1:
        return Section("differences", "Which differences are real?", blocks, answer)
    title = "Where does the winner change?" if decision.by_setting else "How do the settings compare?"
    return Section("differences", title, blocks, answer)


def _maps(study: Study, decision: Decision) -> list[Table]:
    found = []
    for index, ((down, across), rest, settings) in enumerate(_slices(study, 2)[:_MOST_MAPS], 1):
        ys, xs = (sorted({values[i] for values in settings}, key=lambda v: _size(v) or 0) for i in (0, 1))
        rows = [
            [Cell(y), *(_winner(study, settings.get((y, x)), decision.by_setting) for x in xs)] for y in ys
        ]
        head = [Cell(down), *(Cell(f"{across} = {x}") for x in xs)]
        what = "The choice" if decision.by_setting else "The lower reply p99"
        title = f"{what}, by {down} and {across}" + (f" ({rest})" if rest else "")
        found.append(Table(f"map-{index}", title, head, rows))
    return found


def _winner(study: Study, setting: Setting | None, choices: dict[Setting, Choice]) -> Cell:
    if setting is None:
        return cells.BLANK
    if choice := choices.get(setting):
        return objectives.chosen(choice)
    if fairness.unequal(study, [setting]):
        return Cell("no winner", "not tried on equal terms", "unsure")
    tests = [difference for difference in setting.differences if difference.metric == "reply_p99"]
    for name in setting.groups:
        if {test.across_settings and test.better for test in tests if name in test.protocols} == {name}:
            return cells.protocol(name)
    return Cell("no clear difference", tone="quiet")


def _differences(study: Study) -> list[Table]:
    rows: list[Row] = []
    for setting in study.settings:
        pairs: dict[tuple[str, str], Row] = {}
        for difference in setting.differences:
            where = setting.name if len(study.settings) > 1 else ""
            row = pairs.setdefault(
                difference.protocols, {"Setting": where, "Pair": " or ".join(difference.protocols)}
            )
            better = cells.protocol(difference.better) if difference.better else None
            row[capital(METRICS[difference.metric].label)] = better or Cell("≈", tone="quiet")
        if fairness.unequal(study, [setting]):
            for row in pairs.values():
                row["Pair"] = Cell(str(row["Pair"]), "not all were tried on equal terms", "unsure")
        rows += pairs.values()
    caption = (
        "A protocol is named only where it is better by more than the noise between repeats; ≈ is no clear "
        "difference. At each setting, the chance of naming any by accident is at most 5%. "
        "Failed operations count as the slowest. Controls are left out."
    )
    return table("differences", "Which is better", rows, caption)

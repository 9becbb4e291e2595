"""What load is held, and where the winner changes."""

from itertools import combinations, takewhile
from typing import NamedTuple

from harness.analysis.judging import fairness
from harness.analysis.judging.decision import Choice, Decision
from harness.analysis.judging.study import METRICS, Setting, Study
from harness.analysis.wording import as_written, counted, listed
from harness.report import cells
from harness.report.cells import Row, capital
from harness.report.charts import estimates
from harness.report.document import Block, Cell, Paragraph, Section, Table, table
from harness.report.labels import Labels, metric_words, size
from harness.report.sections import leads, objectives

_LOADS = ("load.rate", "load.clients")
_MOST_CURVES = 6
_MOST_MAPS = 4
_MOST_SIDE_BY_SIDE = 24


class Slice(NamedTuple):
    """Settings that differ only in some keys, by those keys' values."""

    keys: tuple[str, ...]
    rest: str
    settings: dict[tuple[str, ...], Setting]


def _slices(study: Study, dimensions: int) -> list[Slice]:
    found: dict[tuple[tuple[str, ...], str], dict[tuple[str, ...], Setting]] = {}
    for setting in study.settings:
        place = setting.labels
        numeric = [
            key for key, value in place.items() if key not in ("scenario", "case") and size(value) is not None
        ]
        for keys in combinations(numeric, dimensions):
            rest = {key: value for key, value in place.items() if key not in keys}
            values = tuple(as_written(place[key]) for key in keys)
            found.setdefault((keys, Labels(study).setting(rest) if rest else ""), {})[values] = setting
    return [
        Slice(keys, rest, dict(sorted(settings.items(), key=lambda item: [size(v) for v in item[0]])))
        for (keys, rest), settings in found.items()
        if all(len({values[index] for values in settings}) > 1 for index in range(dimensions))
    ]


def _curves(study: Study, name: str, slices: list[Slice]) -> list[Block]:
    def rank(one: Slice) -> int:
        """Every key's last curve comes first, then its first, then those between."""
        alike = [other for other in slices if other.keys == one.keys]
        return 0 if one == alike[-1] else 1 + alike.index(one)

    chosen = sorted(slices, key=rank)[:_MOST_CURVES]
    ranked = sorted(chosen, key=lambda one: ([s.keys for s in slices].index(one.keys), slices.index(one)))
    blocks: list[Block] = []
    for index, (keys, _, settings) in enumerate(ranked, 1):
        steps = list(settings.values())
        blocks += estimates.along(study, f"{name}-{index}", keys[0], steps, estimates.telling(steps))
    if len(slices) > _MOST_CURVES:
        rest = counted(len(slices) - _MOST_CURVES, "more curve")
        blocks.append(Paragraph(f"The table of all figures has the figures for {rest}."))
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
                short = [metric_words(metric) for metric in group.objectives(group.status or "")]
                beyond = f"{group.status} at {value}: {', '.join(short) or group.verdict}"
            highest = Labels(study).phrase(keys[0], held[-1]) if held else "none of those tried"
            rows.append(
                {"Setting": rest, "Protocol": cells.protocol(name), "Holds": highest, "Limit": beyond}
            )
    caption = "The highest load tried at which the objectives were met, as they were at every lower one."
    title = "What load is held within the objectives?" if rows else "What does more load do?"
    return Section(
        "load",
        "Load",
        title,
        [*table("load-held", "The load held", rows, caption), *_curves(study, "load", slices)],
    )


def winner(study: Study, decision: Decision) -> Section:
    # Two points make no curve, and read better side by side.
    slices = [found for found in _slices(study, 1) if len(found.settings) > 2 or found.keys[0] in _LOADS]
    blocks: list[Block] = [*_maps(study, decision)]
    blocks += _curves(study, "sweep", [found for found in slices if found.keys[0] not in _LOADS])
    on_a_curve = {setting for found in slices for setting in found.settings.values()}
    shown = [setting for setting in study.settings if setting not in on_a_curve][:_MOST_SIDE_BY_SIDE]
    if len(shown) > 1:
        blocks += estimates.side_by_side(
            study, "settings", "Settings side by side", shown, estimates.telling(shown)
        )
    blocks += [*objectives.in_full(study, decision), *_differences(study)]
    answer = leads.differences(study, decision)
    if len(study.settings) == 1:
        return Section("differences", "Differences", "Which differences are real?", blocks, answer)
    title = "Where does the winner change?" if decision.by_setting else "How do the settings compare?"
    return Section("differences", "Differences", title, blocks, answer)


def _maps(study: Study, decision: Decision) -> list[Table]:
    found = []
    for index, ((down, across), rest, settings) in enumerate(_slices(study, 2)[:_MOST_MAPS], 1):
        ys, xs = (sorted({values[i] for values in settings}, key=lambda v: size(v) or 0) for i in (0, 1))
        labels, among = Labels(study), next(iter(settings.values())).labels
        rows = [
            [
                Cell(labels.value(down, y, among)),
                *(_winner(study, settings.get((y, x)), decision.by_setting) for x in xs),
            ]
            for y in ys
        ]
        head = [labels.key(down, among), *(labels.phrase(across, x, among) for x in xs)]
        what = "The choice" if decision.by_setting else f"The lower {metric_words('reply_p99')}"
        title = f"{what}, by {head[0]} and {labels.key(across, among)}" + (f" ({rest})" if rest else "")
        caption = "" if {down, across} & set(_LOADS) else _measured_at(study, list(settings.values()))
        found.append(Table(f"map-{index}", title, [Cell(capital(text)) for text in head], rows, caption))
    return found


def _measured_at(study: Study, settings: list[Setting]) -> str:
    trials = [entry.trial for setting in settings for entry in setting.entries]
    loads = dict.fromkeys(
        ("load.rate", trial.rate_per_s)
        if trial.rate_per_s
        else ("load.clients", trial.scenario.get("load.clients"))
        for trial in trials
    )
    phrases = (Labels(study).phrase(*load) for load in loads)
    return f"Measured with {listed(phrases)}. Another load may move the borders."


def _winner(study: Study, setting: Setting | None, choices: dict[Setting, Choice]) -> Cell:
    if setting is None:
        return cells.BLANK
    if choice := choices.get(setting):
        return objectives.reasoned(setting, choice)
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
            where = cells.place(study, setting)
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

"""Each protocol against the objectives."""

import math
from collections import Counter
from collections.abc import Sequence

from harness.analysis.judging.decision import Choice, Decision, where
from harness.analysis.judging.study import Group, Setting, Study
from harness.analysis.wording import counted, listed
from harness.report import cells
from harness.report.cells import TONES, capital
from harness.report.document import Cell, Table
from harness.report.labels import Labels, metric_words

_MOST_SETTINGS_FIRST = 8


def first(study: Study, decision: Decision) -> Table | None:
    """The table for the first screen: by objective, by setting, or with many settings by case."""
    if len(decision.by_setting) > _MOST_SETTINGS_FIRST:
        return _by_case(study, decision)
    if len(decision.by_setting) > 1:
        return _by_setting(study, decision, "objectives", "Objectives")
    return _by_objective(_groups(decision)) if decision.by_setting else None


def in_full(study: Study, decision: Decision) -> list[Table]:
    """What `first` had no room for."""
    if len(decision.by_setting) <= _MOST_SETTINGS_FIRST:
        return []
    return [_by_setting(study, decision, "objectives-by-setting", "Objectives at each setting")]


def _groups(decision: Decision) -> list[Group]:
    return [group for setting in decision.by_setting for group in setting.candidates]


def _names(decision: Decision) -> list[str]:
    return list(dict.fromkeys(group.protocol for group in _groups(decision)))


def _caption(study: Study, decision: Decision) -> str:
    sets: dict[str, list[Setting]] = {}
    for setting in decision.by_setting:
        group = setting.candidates[0]
        sets.setdefault(", ".join(cells.objective(group, name) for name in group.limits), []).append(setting)
    usual, *others = sorted(sets, key=lambda limits: -len(sets[limits]))
    caption = f"Objectives: {usual}." + "".join(f" At {where(sets[own])}: {own}." for own in others[:5])
    if all(len(group.entries) == 1 for group in _groups(decision)):
        caption += " One repeat, so each is provisional: judged on the measured value, with no interval."
    return Labels(study).reworded(caption)


def _by_objective(groups: Sequence[Group]) -> Table:
    def judged(group: Group, name: str) -> Cell:
        status, value = group.objective(name), cells.metric(group, name)
        thin = not group.judged(name) or group.samples_needed(name) or group.mostly_failed(name)
        if math.inf in group.judged(name) or (status == "unclear" and thin):
            return Cell(f"{status}: {group.basis(name)}", tone=TONES[status])
        if group.judged(name) != group.values(name):
            return Cell(f"{status}: {group.basis(name)}", "failed operations count as slowest", TONES[status])
        return Cell(f"{status}: {value.text if value.numbers else 'none'}", value.note, TONES[status])

    rows = [[Cell("No violation"), *(cells.verdict(group) for group in groups)]]
    for name in groups[0].limits:
        rows.append(
            [Cell(capital(cells.objective(groups[0], name))), *(judged(group, name) for group in groups)]
        )
    head = [Cell("Objective"), *(cells.protocol(group.protocol) for group in groups)]
    return Table("objectives", "Objectives", head, rows, cells.how_to_read(groups, list(groups[0].limits)))


def _shortfalls(group: Group) -> list[str]:
    short = group.objectives(group.status) if group.status in ("missed", "unclear") else []
    return [metric_words(name) for name in short] + [group.verdict] * (group.verdict != "consistent")


def _standing(group: Group | None) -> Cell:
    if group is None or group.status is None:
        return cells.BLANK
    if group.control:
        return Cell(cells.unsafe(group.entries[0]), group.verdict, "quiet")
    return Cell(group.status, ", ".join(_shortfalls(group)), TONES[group.status])


def _why_not(group: Group) -> str:
    if group.verdict != "consistent":
        return f"{group.protocol} is {group.verdict}"
    if missed := [f"{metric_words(name)} ({group.basis(name)})" for name in group.objectives("missed")]:
        return f"{group.protocol} misses {listed(missed, 2)}"
    return f"{group.protocol} " + ("is unclear" if group.status == "unclear" else "was violated elsewhere")


def reasoned(setting: Setting, choice: Choice) -> Cell:
    """The choice where it stands alone, as on a map: with no winner, it says why."""
    cell = chosen(choice)
    if choice.protocol or choice.unfair or choice.undecided:
        return cell
    return Cell("none meets them", "\n".join(map(_why_not, setting.candidates)), "bad")


def chosen(choice: Choice) -> Cell:
    if choice.protocol:
        note = "clearly better" if choice.qualified[1:] else "alone clearly meets them"
        return Cell(choice.protocol, note, protocol=choice.protocol)
    if choice.unfair:
        return Cell("no winner", "not tried on equal terms", "unsure")
    if not choice.undecided:
        return Cell("none", "meets the objectives", "quiet")
    tie = set(choice.undecided) <= set(choice.qualified)
    return Cell("tie" if tie else "undecided", ", ".join(choice.undecided))


def _by_setting(study: Study, decision: Decision, name: str, title: str) -> Table:
    names = _names(decision)
    rows = [
        [
            Cell(Labels(study).setting(setting.labels)),
            *(_standing(setting.groups.get(protocol)) for protocol in names),
            chosen(choice),
        ]
        for setting, choice in decision.by_setting.items()
    ]
    head = [Cell("Setting"), *map(cells.protocol, names), Cell("Choice")]
    return Table(name, title, head, rows, _caption(study, decision))


def _by_case(study: Study, decision: Decision) -> Table:
    def record(settings: Sequence[Setting], name: str) -> Cell:
        groups = [g for s in settings for g in s.candidates if g.protocol == name and g.status]
        if not groups:
            return cells.BLANK
        statuses = Counter(group.status for group in groups)
        worst = next(status for status in ("missed", "unclear", "met") if statuses[status])
        short = dict.fromkeys(text for g in groups if g.status == worst for text in _shortfalls(g))
        note = f"{worst}: {', '.join(short)}" if short else ""
        return Cell(f"met at {statuses['met']} of {counted(len(groups), 'setting')}", note, TONES[worst])

    cases: dict[str, list[Setting]] = {}
    for setting in decision.by_setting:
        cases.setdefault(setting.case or "sweep", []).append(setting)
    names = _names(decision)
    rows = [[Cell(case), *(record(settings, name) for name in names)] for case, settings in cases.items()]
    head = [Cell("Case"), *map(cells.protocol, names)]
    return Table("objectives", "Objectives", head, rows, _caption(study, decision))

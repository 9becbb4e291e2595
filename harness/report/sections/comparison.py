"""Every protocol's main figures, at every setting."""

from collections.abc import Sequence
from dataclasses import replace

from harness.analysis.judging.study import Group, Setting, Study
from harness.report import cells
from harness.report.caveats import spared
from harness.report.document import SIDE_BY_SIDE, Cell, Section, Table, table

_COMPARED = ("goodput", "success", "reply_p50", "reply_p99", "settle_p99", "in_doubt_max", "exposed_max")
_IF_MEASURED = ("bystander_success", "bystander_p99", "torn_reads")


def section(study: Study) -> Section:
    return Section(
        "comparison", "All figures", "What were the figures?", list(filter(None, [comparison(study)]))
    )


def _compared(groups: Sequence[Group]) -> list[str]:
    extra = [name for name in _IF_MEASURED if any(g.exists(name) for g in groups)]
    return [*_COMPARED, *extra]


def _audit(setting: Setting, group: Group) -> Cell:
    cell, lucky = cells.verdict(group), spared(group, setting.groups.values())
    return replace(cell, note=f"{cell.note}\nspared a fault".strip()) if lucky else cell


def comparison(study: Study) -> Table | None:
    groups = [group for _, group in study.groups]
    if not groups:
        return None
    narrow = len(study.settings) == 1 and len(groups) <= SIDE_BY_SIDE
    names = _compared(groups)
    if not narrow:  # a row has room for only so many
        left_out = {"bystander_success", "torn_reads", "settle_p99" if "bystander_p99" in names else ""}
        names = [name for name in names if name not in left_out]
    rows = [
        cells.identity(study, setting, group)
        | {"Audit": _audit(setting, group)}
        | cells.metrics(group, *names)
        for setting, group in study.groups
    ]
    return table("comparison", "Comparison", rows, cells.how_to_read(groups, names))[0]

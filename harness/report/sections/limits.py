"""Where each protocol stops meeting the objectives, why, and every value that its search tried."""

from harness.analysis.judging.causes import because, ceiling
from harness.analysis.judging.limits import Limit, Search
from harness.analysis.judging.study import Study
from harness.analysis.judging.unfinished import still_open
from harness.analysis.wording import number
from harness.report import cells
from harness.report.cells import TONES, Row
from harness.report.charts import ranges, time_split
from harness.report.document import Block, Cell, Chart, Points, Section, Table, table
from harness.report.labels import Labels

_MOST_SPLITS = 4


def section(study: Study) -> Section:
    labels = Labels(study)
    blocks: list[Block] = [*ranges.limits(study), *_limits(study), *_time_at_limits(study), *_tried(study)]
    if unfinished := [Cell(labels.reworded(found.text), tone="unsure") for found in still_open(study)]:
        blocks.append(Points("What the budget left open", unfinished))
    return Section("limits", "Limits", "How far does each protocol go, and what stops it?", blocks)


def _identity(study: Study, search: Search, limit: Limit) -> Row:
    where = Labels(study).setting(search.labels) if search.labels else ""
    return {"Setting": where, "Protocol": cells.contender(limit.entries)}


def _value(study: Study, search: Search, value: float | None) -> Cell:
    if value is None:
        return cells.BLANK
    text = Labels(study).value(search.range.key, value, search.labels)
    return Cell(text, numbers={"s" if search.range.is_duration else "": value})


def _limits(study: Study) -> list[Table]:
    rows = []
    for search, limit in study.limits:
        row: Row = {
            "Along": Labels(study).key(search.range.key, search.labels),
            "Meets at": _value(study, search, limit.meets),
            "Misses at": _value(study, search, limit.misses),
            "Hottest key's ceiling": cells.BLANK,
            "Why": because(limit),
        }
        if hottest := ceiling(limit):
            rate = hottest.ceiling_per_s
            row["Hottest key's ceiling"] = Cell(
                f"{number(rate)}/s", hottest.key, numbers={"per second": rate}
            )
        rows.append(_identity(study, search, limit) | row)
    caption = (
        "The hardest value at which every objective was clearly met, and the easiest at which one was "
        "clearly missed."
    )
    if any(ceiling(limit) for _, limit in study.limits):
        caption += " The ceiling is the rate of operations at which the hottest key would always be locked."
    return table("limits", "Limits", rows, caption)


def _time_at_limits(study: Study) -> list[Chart]:
    labels, found = Labels(study), []
    for index, search in enumerate(study.searches[:_MOST_SPLITS], 1):
        groups = {
            f"{name} at {limit.text(value)} ({status})": limit.tried[value].group
            for name, limit in search.limits.items()
            for value, status in ((limit.meets, "met"), (limit.misses, "missed"))
            if value is not None
        }
        where = f" ({labels.setting(search.labels)})" if search.labels else ""
        found += time_split.stacked(
            f"time-at-limit-{index}", f"Where the reply time goes at the limit{where}", groups
        )
    return found


def _tried(study: Study) -> list[Table]:
    rows, groups = [], []
    for search, limit in study.limits:
        for value, tried in limit.tried.items():
            result = Cell(
                tried.status, "queue still growing" * (tried.queue == "missed"), TONES[tried.status]
            )
            if tried.short and tried.status == "unclear":
                result = Cell(
                    "seems to miss" if tried.point.over else "seems to meet", "a short trial", "quiet"
                )
            row: Row = {"Value": _value(study, search, value), "Objectives": result}
            row["Trials"] = cells.count(len(tried.group.ran))
            rows.append(
                _identity(study, search, limit) | row | cells.metrics(tried.group, *tried.group.limits)
            )
            groups.append(tried.group)
    reading = cells.how_to_read(groups, list({name for group in groups for name in group.limits}))
    return table("tried", "Every value tried", rows, f"A short trial only steers the search. {reading}")

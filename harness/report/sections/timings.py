"""The charts and tables of time that are no plain list of columns."""

from dataclasses import replace

from harness.analysis.causes import hottest_key
from harness.analysis.evidence import TABLES
from harness.analysis.figures import pool
from harness.analysis.measures.curves import LONG_S
from harness.analysis.study import Comparison, Study
from harness.report.charts import distributions, time_split, timelines
from harness.report.document import Block, Cell, Link, Paragraph, Row, Table, table
from harness.report.sections.listing import identity
from harness.report.sections.stories import Stories
from harness.report.words.conditions import faults_text
from harness.report.words.figures import figure_cell, heading
from harness.report.words.keys import case_name, titled
from harness.report.words.numbers import duration, number, percent

_MOST_SETTINGS = 4  # that get charts of their own


def outage_charts(study: Study) -> list[Block]:
    struck = [each for each in study.comparisons if faults_text(each.trials)]
    charts = [
        chart
        for comparison in _charted(struck)
        for chart in (*timelines.held_up(study, comparison), *timelines.curves(study, comparison))
    ]
    return [*charts, *_left_out(struck)]


def timing_blocks(study: Study, stories: Stories) -> list[Block]:
    calm = [each for each in study.comparisons if not faults_text(each.trials)]
    blocks: list[Block] = [*_hottest(study), *_longest(study, stories)]
    for comparison in _charted(calm or study.comparisons):
        name = f"time-{study.comparisons.index(comparison) + 1}"
        blocks += time_split.stacked(
            name, titled("Where the reply time goes", comparison), comparison.repeats
        )
    blocks += _left_out(calm or study.comparisons)
    for comparison in (calm or study.comparisons)[:1]:
        blocks += distributions.tails(study, comparison)
    for comparison in calm[:1]:
        blocks += timelines.curves(study, comparison)
    return blocks


def _charted(comparisons: list[Comparison]) -> list[Comparison]:
    """Returns all of a few settings. Of many, each case's last comes first."""
    lasts = list({case_name(each.labels): each for each in comparisons}.values())
    chosen = list(dict.fromkeys([*lasts, *comparisons]))[:_MOST_SETTINGS]
    return [each for each in comparisons if each in chosen]


def _left_out(comparisons: list[Comparison]) -> list[Block]:
    if len(comparisons) <= _MOST_SETTINGS:
        return []
    return [Paragraph(f"These charts are drawn for {_MOST_SETTINGS} of the {len(comparisons)} settings.")]


def _hottest(study: Study) -> list[Table]:
    rows: list[Row] = [
        identity(comparison, repeats)
        | {
            "Key": Cell(key.key),
            "Operations that need it": Cell(percent(key.share), numbers={"fraction": key.share}),
            "Locked by each for": Cell(duration(key.locked_ms), numbers={"ms": key.locked_ms}),
            "Allows": Cell(f"{number(key.ceiling_per_s)}/s", numbers={"per second": key.ceiling_per_s}),
        }
        for comparison in study.comparisons
        for repeats in comparison.repeats.values()
        if (key := hottest_key(repeats.ran))
    ]
    caption = (
        "What a key allows is the rate at which it would always be locked, going by the operations that were "
        "served. Under overload, fewer of those need it."
    )
    return table("hottest-key", "The hottest key", rows, caption, grouped_by="Setting")


def _longest(study: Study, stories: Stories) -> list[Table]:
    rows = []
    for comparison in study.comparisons:
        for repeats in comparison.repeats.values():
            row: Row = {}
            for figure in filter(None, (pool(each, repeats.ran) for each in TABLES["worst-cases"].values())):
                trial, op_id = figure.worst
                links = [Link(op_id, None)] if op_id and figure.value else []
                if op_id and figure.value > 1000 * LONG_S and comparison in _charted(study.comparisons):
                    links = [stories.link(trial, op_id, "longest")]
                row[heading(figure.measure)] = replace(figure_cell(figure), links=links)
            if row:
                rows.append(identity(comparison, repeats) | row)
    caption = (
        "Under a time is its operation. Where an answer was lost in a crash, the time is an upper bound."
    )
    return table("worst-cases", "Worst cases", rows, caption, grouped_by="Setting")

"""The summary in the terminal. Text goes in as Text, so Rich reads no markup in it."""

from dataclasses import replace

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from harness.analysis.judging.study import Study, worst_verdict
from harness.analysis.wording import printable
from harness.report import matrix
from harness.report.answer.commands import for_violations
from harness.report.cells import FEW, TONES
from harness.report.document import Cell, Table
from harness.report.outline import Document
from harness.report.sections import comparison as overview
from harness.report.sections import costs

_STYLES = {"": "", "good": "green", "bad": "red", "unsure": "yellow", "quiet": "dim"}
_SHORT = {"consistent": "ok", "violated": "VIOLATED", "inconclusive": "?", "not-applicable": "n/a"}
_MOST_ROWS = 40
_MOST_COMMANDS = 3
_ESSENTIAL = {  # by table: the columns that a narrow terminal keeps, after those that name the row
    "comparison": ("Audit", "Goodput", "Reply p50", "Reply p99"),
    "crashes": ("Consistent", "Violated", "Inconclusive", "Slowest heal"),
    "variants": ("Broken invariants", "Rejected"),
    "messaging": ("Relay lag p50", "Relay lag p99", "Resends"),
}


def show(console: Console, study: Study, document: Document) -> None:
    tables = _matrices(study)
    if (comparison := overview.comparison(study)) and len(comparison.rows) <= _MOST_ROWS:
        tables.append(_fitted(console, comparison.on_its_side()))
    tables += [_fitted(console, table) for table in matrix.totals(study)]
    tables += [*costs.ratios(study), *filter(None, [document.objectives])]
    for table in tables:
        console.print(_text(table.title, "bold"), _grid(table), _text(table.caption, "dim"), "", sep="\n")
    console.print(_text(document.answer.headline, "bold"))
    for point in document.answer.weakens:
        console.print(_text(f"Warning: {point}", "yellow"))
    if document.objectives and document.answer.changes:
        console.print(_text("What would change it:"))
        for point in document.answer.changes:
            console.print(_text(f"  {point}"))
    reasons = document.exit_reasons
    if reasons:
        console.print(_text("Why the exit status is not 0:", "red"))
        for reason in reasons:
            console.print(_text(f"  {reason}"))
    if commands := for_violations(study)[:_MOST_COMMANDS]:
        console.print("To see a violation, step by step:")
        for command in commands:
            console.print(_text(f"  {command}"), soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _cell(cell: Cell) -> Text:
    text = _text(cell.text, _STYLES[cell.tone])
    return text.append(f"\n{printable(cell.note)}", "dim") if cell.note else text


def _grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for head, numeric in zip(table.head, table.numeric, strict=True):
        grid.add_column(_cell(head), justify="right" if numeric else "left", overflow="fold")
    for row in table.shown:
        grid.add_row(*map(_cell, row))
    return grid


def _fitted(console: Console, table: Table) -> Table:
    """Sheds intervals, then columns, until the table fits."""

    def fits(candidate: Table) -> bool:
        return (
            console.measure(_grid(candidate), options=console.options.update_width(999)).maximum
            <= console.width
        )

    if fits(table):
        return table
    rows = [[_without_interval(cell) for cell in row] for row in table.rows]
    few = FEW + table.caption.partition(FEW)[2] if FEW in table.caption and table.name == "comparison" else ""
    table = replace(table, rows=rows, caption=f"The report has the full table. {few}")
    if fits(table) or not table.head[0].text:
        return table
    wanted = ("Setting", "Protocol", *_ESSENTIAL[table.name])
    kept = [index for index, head in enumerate(table.head) if head.text in wanted]
    return replace(table, head=[table.head[i] for i in kept], rows=[[row[i] for i in kept] for row in rows])


def _without_interval(cell: Cell) -> Cell:
    """A note that qualifies the figure, as "but 24% failed" does, stays however narrow the terminal."""
    return replace(cell, note="") if cell.numbers and not cell.note.startswith("but ") else cell


def _matrices(study: Study) -> list[Table]:
    found = []
    for title, names, grid in matrix.grids(study):
        rows = []
        for point, row in grid.items():
            cells = [Cell(point), *[Cell("")] * len(names)]
            for name, entries in row.items():
                verdict, healed_s = worst_verdict(entries), matrix.heal_s(entries)
                time = f" {healed_s:.1f}s" if verdict == "consistent" and healed_s is not None else ""
                cells[1 + names.index(name)] = Cell(_SHORT[verdict] + time, tone=TONES[verdict])
            rows.append(cells)
        head = [Cell("Point"), *(Cell(name.replace("-", "-\n", name.count("-") > 1)) for name in names)]
        caption = "ok: consistent, with its time to heal; ?: inconclusive; blank: no such trial."
        found.append(Table("", title, head, rows, caption))
    return found

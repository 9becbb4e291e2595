"""Tables as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from harness.analysis.wording import printable
from harness.report.document import NOTHING, Cell, Table


def table_csv(table: Table) -> str:
    """Figures are bare numbers here, with the unit in the heading."""
    columns: list[list[Any]] = []
    for index, head in enumerate(table.head):
        cells = [row[index] for row in table.rows]
        parts = dict.fromkeys(part for cell in cells for part in cell.numbers)
        for part in parts:
            columns.append(
                [f"{head.text} ({part})" if part else head.text, *(c.numbers.get(part) for c in cells)]
            )
        if not parts:
            texts = (cell.text or " ".join(link.text for link in cell.links) for cell in cells)
            columns.append([head.text, *("" if text == NOTHING else text for text in texts)])
        if any(notes := [_note(cell, bool(parts)) for cell in cells]):
            columns.append([f"{head.text} (note)", *notes])
    return rows_csv(list(zip(*columns, strict=True)))


def _note(cell: Cell, among_numbers: bool) -> str:
    text = cell.text if among_numbers and not cell.numbers and cell.text != NOTHING else ""
    few = "too few samples" if cell.numbers and cell.text.endswith("†") else ""
    notes = [] if "low" in cell.numbers else cell.note.split("\n")
    return "; ".join(filter(None, (text, few, *notes, *(link.text for link in cell.links if cell.text))))


def rows_csv(rows: Iterable[Sequence[Any]]) -> str:
    def inert(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        # A spreadsheet runs a cell that begins like a formula.
        value = printable(value)
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return text.getvalue()

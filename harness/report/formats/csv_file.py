"""Tables as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from harness.analysis.wording import printable
from harness.report.document import BLANK, Cell, Table


def table_csv(table: Table) -> str:
    """Returns the table with its figures as bare numbers, and their units in the headings."""
    columns: list[list[Any]] = []
    for index, head in enumerate(table.head):
        cells = [row[index] for row in table.rows]
        parts = dict.fromkeys(part for cell in cells for part in cell.numbers)
        for part in parts:
            heading = f"{head.text} ({part})" if part else head.text
            columns.append([heading, *(cell.numbers.get(part) for cell in cells)])
        if not parts:
            columns.append([head.text, *map(_text, cells)])
        notes = [_note(cell, among_numbers=bool(parts)) for cell in cells]
        if any(notes):
            columns.append([f"{head.text} (note)", *notes])
    return rows_csv(zip(*columns, strict=True))


def _text(cell: Cell) -> str:
    return "" if cell == BLANK else cell.text or " ".join(link.text for link in cell.links)


def _note(cell: Cell, among_numbers: bool) -> str:
    """Returns what the cell says that its other columns do not."""
    parts = cell.note.split("\n")
    if among_numbers and not cell.numbers:
        parts.insert(0, _text(cell))
    if cell.text:
        parts += [link.text for link in cell.links]
    return "; ".join(filter(None, parts))


def rows_csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """Returns the value so that a spreadsheet does not run it as a formula."""
    if not isinstance(value, str):
        return value
    value = printable(value)
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value

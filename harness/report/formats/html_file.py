"""report.html: one file, with no script and nothing to fetch."""

import re
from urllib.parse import quote

from rich.cells import cell_len

from harness.analysis.wording import printable
from harness.report.charts.palette import Palette
from harness.report.document import Cell, Document, Table
from harness.report.formats.csv_file import table_csv
from harness.report.templates import TEMPLATES

_BEFORE_UNIT = re.compile(r"(?<=\d) (?=m?s\b)")
_WIDTHS_REM = (20, 28, 36, 44, 52, 60, 68, 999)  # in less than its width, a table's rows become cards
_LETTER_REM, _PADDING_REM = 0.54, 1.0
_LONGEST_WORD = 20  # a longer one may be broken
_SWATCH = ".."  # as wide as a design's dot of colour


def html(document: Document) -> str:
    page = TEMPLATES.get_template("report.html.j2").render(
        doc=document,
        colour=Palette(document.designs).colour,
        unbroken=_unbroken,
        kind=lambda block: type(block).__name__,
        download=lambda table: f"data:text/csv;charset=utf-8,{quote(table_csv(table), safe=',:/')}",
        classes=_classes,
        widths=_WIDTHS_REM,
        width=_width_rem,
    )
    return printable(page)


def _unbroken(text: str) -> str:
    return _BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", text)


def _classes(cell: Cell, numeric: bool) -> str:
    traits = {
        cell.tone: bool(cell.tone),
        "number": numeric,
        "empty": not cell.text and not cell.links,
        "wordy": len(cell.text) + len(cell.note) > 2 * _LONGEST_WORD,
        "breakable": any(cell_len(word) > _LONGEST_WORD for word in f"{cell.text} {cell.note}".split()),
    }
    return " ".join(trait for trait, has in traits.items() if has)


def _width_rem(table: Table) -> int:
    """Returns the least width in which no word is broken, and no sentence has one word to a line."""
    total = 0.0
    for column in zip(table.head, *table.shown, strict=True):
        texts = [_unbroken(f"{_SWATCH if cell.design else ''}{cell.text} {cell.note}") for cell in column]
        texts += [link.text for cell in column for link in cell.links]
        longest = max(cell_len(word) for text in texts for word in re.split("[ \n]", text))
        letters = max(longest, max(map(cell_len, texts)) // 5)
        total += min(letters, _LONGEST_WORD) * _LETTER_REM + _PADDING_REM
    return next((width for width in _WIDTHS_REM if total <= width), _WIDTHS_REM[-1])

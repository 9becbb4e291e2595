"""Blocks on the terminal. Text goes in as Text, so Rich reads no markup in it."""

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from harness.analysis.wording import printable
from harness.report.document import BLANK, Answer, Block, Cell, Code, Paragraph, Points, Table

_STYLES = {"": "", "good": "green", "bad": "bold red", "unsure": "yellow", "quiet": "dim"}
_COLUMN = 16  # letters; with less room for each column, a table's rows are printed one under another
_MOST_LINES = 4  # into which a cell may be wrapped


def show(console: Console, answer: Answer) -> None:
    """Prints the answer, without its charts and folds."""
    console.print()
    console.print(_text(answer.headline, "bold") + _text(f" {answer.support}".rstrip()))
    for block in answer.blocks:
        if isinstance(block, Table | Points | Paragraph | Code):
            console.print()
            _show_block(console, block)


def _show_block(console: Console, block: Block) -> None:
    match block:
        case Paragraph(text):
            console.print(_text(text))
        case Code(caption, lines):
            console.print(_text(caption))
            for line in lines:
                console.print(_text(f"  {line}"), soft_wrap=True)
        case Points(title, points):
            _show_title(console, title)
            bullets = Grid.grid(Column(), Column(overflow="fold"), padding=(0, 1))
            for point in points:
                lead = _text(f"{point.note}: " if point.note else "", "bold")
                bullets.add_row("-", lead + _text(point.text))
            console.print(bullets)
        case Table(_, title, _, _, caption):
            _show_title(console, title)
            if block.lead:
                console.print(_text(block.lead))
            if _fits(block, console.width):
                console.print(_grid(block))
            else:
                _show_rows(console, block)
            if caption:
                console.print(_text(caption, "dim"))


def _show_title(console: Console, title: str) -> None:
    if title:
        console.print(_text(title, "bold"))


def _fits(table: Table, width: int) -> bool:
    columns = zip(table.head, *table.rows, strict=True)
    lengths = [max(cell_len(cell.text) for cell in column) for column in columns]
    return sum(max(min(length, _COLUMN), length // _MOST_LINES) + 2 for length in lengths) <= width


def _grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for cell, numeric in zip(table.head, table.numeric, strict=True):
        grid.add_column(_cell(cell, "\n"), justify="right" if numeric else "left", overflow="fold")
    for row in table.shown:
        grid.add_row(*(_cell(cell, "\n") for cell in row))
    return grid


def _show_rows(console: Console, table: Table) -> None:
    for first, *rest in table.rows:
        console.print(_labelled(table.head[0], first))
        for head, cell in zip(table.head[1:], rest, strict=True):
            if cell != BLANK and cell.text:
                console.print(Padding(_labelled(head, cell), (0, 0, 0, 2), expand=False))


def _labelled(head: Cell, cell: Cell) -> Text:
    return _text(f"{head.text}: " if head.text else "", "dim") + _cell(cell, "; ")


def _cell(cell: Cell, separator: str) -> Text:
    notes = [_text(line, "dim") for line in cell.note.splitlines()]
    lines = [_text(line, _STYLES[cell.tone]) for line in cell.text.splitlines()]
    return Text(separator).join([*lines, *notes])


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))

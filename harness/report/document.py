"""What a report says, apart from how each format writes it. But for a chart's markup, it is plain text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Tone = Literal["", "good", "bad", "unsure", "quiet"]


@dataclass(frozen=True)
class Link:
    text: str
    anchor: str | None


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # a smaller second line
    tone: Tone = ""
    design: str | None = None  # shown in this design's colour
    links: Sequence[Link] = ()
    numbers: dict[str, Any] = field(default_factory=dict)  # for CSV: a unit or a part, to its number


BLANK = Cell("\N{EN DASH}", tone="quiet")
Row = dict[str, Cell | str]  # by column heading


@dataclass(frozen=True)
class Table:
    name: str  # of its CSV file; empty if it has none
    title: str
    head: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    grouped: bool = False  # the first column names a run of rows, and is shown once for each run
    lead: str = ""  # what must be read before the table

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures."""
        return [any(row[index].numbers for row in self.rows) for index in range(len(self.head))]

    @property
    def shown(self) -> list[Sequence[Cell]]:
        """The rows as a person reads them."""
        shown: list[Sequence[Cell]] = []
        for index, row in enumerate(self.rows):
            repeated = self.grouped and index > 0 and row[0] == self.rows[index - 1][0]
            shown.append([Cell(""), *row[1:]] if repeated else row)
        return shown


@dataclass(frozen=True)
class Chart:
    name: str  # of its SVG file
    title: str
    svg: str  # a file of its own
    caption: str = ""
    html: str = ""  # the same for the page, where it reflows


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Points:
    """A list. A point's `note` leads it, in bold."""

    title: str
    points: Sequence[Cell]


@dataclass(frozen=True)
class Code:
    caption: str
    lines: Sequence[str]  # commands quoted for a shell, or SQL


@dataclass(frozen=True)
class Fold:
    """Blocks that stay closed until the reader opens them. The terminal leaves them out."""

    summary: str
    blocks: Sequence["Block"]
    anchor: str = ""  # for a Link


Block = Table | Chart | Paragraph | Points | Code | Fold


@dataclass(frozen=True)
class Answer:
    """What a run comes to: the first screen of the page, and the start of the record."""

    title: str  # "Decision: transfer"
    headline: str  # a sentence
    support: str  # the sentences that follow it
    tone: Tone
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Section:
    anchor: str
    name: str  # in the contents
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    """A whole report, in the order in which it is read. The decision record ends before `evidence`."""

    context: str  # how much was run, and when
    designs: Sequence[str]
    answer: Answer
    record: Sequence[Section]
    evidence: Sequence[Section]

    @property
    def blocks(self) -> Iterator[Block]:
        yield from _unfolded(self.answer.blocks)
        for section in (*self.record, *self.evidence):
            yield from _unfolded(section.blocks)


def _unfolded(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Fold):
            yield from _unfolded(block.blocks)
        else:
            yield block


def design_cell(name: str, note: str = "") -> Cell:
    return Cell(name, note, design=name)


def table(
    name: str, title: str, rows: Sequence[Row], caption: str = "", grouped_by: str | None = None
) -> list[Table]:
    """Returns a table of these rows without its empty columns, or no table if there is no row."""
    if not rows:
        return []
    headings = dict.fromkeys(heading for row in sorted(rows, key=len, reverse=True) for heading in row)
    columns = {heading: [_as_cell(row.get(heading, BLANK)) for row in rows] for heading in headings}
    columns = {heading: cells for heading, cells in columns.items() if any(map(_filled, cells))}
    body = list(zip(*columns.values(), strict=True))
    return [Table(name, title, [Cell(heading) for heading in columns], body, caption, grouped_by in columns)]


def side_by_side(
    name: str, title: str, head: Sequence[Cell], rows: Mapping[str, Sequence[Cell]], caption: str = ""
) -> list[Table]:
    """Returns a table with a column for each of `head`. `rows` are by label, and empty ones are left out."""
    body = [[Cell(label), *cells] for label, cells in rows.items() if any(map(_filled, cells))]
    return [Table(name, title, [Cell(""), *head], body, caption)] if body else []


def points(title: str, cells: Iterable[Cell | str]) -> list[Points]:
    """Returns a list of these points, or no list if there is no point."""
    found = [_as_cell(cell) for cell in cells]
    return [Points(title, found)] if found else []


def _as_cell(cell: Cell | str) -> Cell:
    return Cell(cell) if isinstance(cell, str) else cell


def _filled(cell: Cell) -> bool:
    return cell != BLANK and bool(cell.text or cell.links)

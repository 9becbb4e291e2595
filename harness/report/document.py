"""What a report says, apart from how each format writes it. But for a chart's markup, it is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from harness.analysis.explain import Line, Story

Tone = Literal["", "good", "bad", "unsure", "quiet"]
NOTHING = "\N{EN DASH}"
SIDE_BY_SIDE = 4
_MOST_ROWS = 200  # of a table on the page; its CSV file has them all
_MOST_LINES = 80


@dataclass(frozen=True)
class Link:
    text: str
    anchor: str | None


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # a smaller second line
    tone: Tone = ""
    protocol: str | None = None  # shown in this protocol's colour
    links: Sequence[Link] = ()
    numbers: dict[str, Any] = field(default_factory=dict)  # for CSV: a unit or a part, to its number


@dataclass(frozen=True)
class Table:
    name: str  # of its CSV file
    title: str
    head: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""

    @property
    def numeric(self) -> list[bool]:
        return [any(row[index].numbers for row in self.rows) for index in range(len(self.head))]

    @property
    def shown(self) -> list[Sequence[Cell]]:
        """The rows as a person reads them: a setting or a transaction is named once for its run of rows."""
        rows = list(self.rows[:_MOST_ROWS])
        if self.head[0].text not in ("Setting", "Transaction"):
            return rows
        above = [None, *(row[0] for row in rows)]
        return [[Cell(""), *row[1:]] if row[0] == a else row for row, a in zip(rows, above, strict=False)]

    @property
    def footnote(self) -> str:
        more = f" The first {_MOST_ROWS} of {len(self.rows):,} rows; tables/{self.name}.csv has them all."
        return (self.caption + more * (len(self.rows) > _MOST_ROWS)).strip()

    def on_its_side(self) -> "Table":
        """A column for each protocol, which is easier to compare when there are few."""
        if self.head[0].text != "Protocol" or len(self.rows) > SIDE_BY_SIDE:
            return self
        head, *rows = zip(self.head, *self.rows, strict=True)
        return replace(self, head=[Cell(""), *head[1:]], rows=rows)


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
class Timeline:
    anchor: str
    why: str
    story: Story

    @property
    def lines(self) -> list[Line]:
        lines, half = self.story.lines, _MOST_LINES // 2
        if len(lines) <= _MOST_LINES:
            return lines
        gap = f"… {len(lines) - _MOST_LINES} more, which indoubt explain prints"
        return [*lines[:half], Line(lines[half].ms, "", gap), *lines[-half:]]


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


Block = Table | Chart | Paragraph | Points | Timeline | Code


@dataclass(frozen=True)
class Answer:
    """What a run comes to: the first screen of the page, and the whole of the terminal's report."""

    title: str  # "Decision: transfer"
    headline: str  # a sentence
    support: str  # the sentences that follow it
    tone: Tone
    blocks: Sequence[Block | Fold]


@dataclass(frozen=True)
class Section:
    anchor: str
    name: str  # in the contents
    title: str
    blocks: Sequence[Block]
    answer: Sequence[Cell] = ()  # to the question in its title, as in Points


def table(name: str, title: str, rows: Sequence[dict[str, Cell | str]], caption: str = "") -> list[Table]:
    """Rows are by column heading. A column with nothing in it is left out, as is a table with no rows."""
    cells = [
        {label: Cell(cell) if isinstance(cell, str) else cell for label, cell in row.items()} for row in rows
    ]
    labels = dict.fromkeys(label for row in sorted(cells, key=len, reverse=True) for label in row)
    blank = Cell(NOTHING, tone="quiet")
    head = [label for label in labels if any(_filled(row.get(label, blank)) for row in cells)]
    body = [[row.get(label, blank) for label in head] for row in cells]
    return [Table(name, title, [Cell(label) for label in head], body, caption)] if rows else []


def _filled(cell: Cell) -> bool:
    return cell.text not in ("", NOTHING) or bool(cell.links)

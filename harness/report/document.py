"""What a report says, apart from how each format writes it. Every string here is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from harness.analysis.explain import Story

Tone = Literal["", "good", "bad", "unsure", "quiet"]
NOTHING = "\N{EN DASH}"
SIDE_BY_SIDE = 4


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
        """The rows as a person reads them: a setting is named once for its run of rows."""
        if self.head[0].text != "Setting":
            return list(self.rows)
        above = [None, *(row[0] for row in self.rows)]
        return [
            [Cell(""), *row[1:]] if row[0] == a else row for row, a in zip(self.rows, above, strict=False)
        ]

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
    svg: str
    caption: str = ""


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


@dataclass(frozen=True)
class Commands:
    caption: str
    lines: Sequence[str]  # each quoted for a shell


Block = Table | Chart | Paragraph | Points | Timeline | Commands


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]
    answer: Sequence[Cell] = ()  # to the question in its title, as in Points


@dataclass(frozen=True)
class Document:
    title: str
    about: str
    protocols: Sequence[str]
    context: str
    headline: str
    tone: Tone
    reason: str  # the recommendation, or why there is none
    caveats: Points  # whatever weakens the headline, but for what `exit_reasons` says
    exit_reasons: Points
    objectives: Table | None
    reversals: Points
    options: Points
    happened: Points
    comparison: Table | None
    summaries: Sequence[Table]  # further tables of the first screen
    evidence: Points
    untested: Points
    sections: Sequence[Section]

    @property
    def blocks(self) -> list[Block]:
        first = [table for table in (self.objectives, self.comparison, *self.summaries) if table]
        return [*first, *(block for section in self.sections for block in section.blocks)]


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

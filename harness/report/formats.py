"""The document as HTML, Markdown and CSV. Escaping happens here and nowhere else."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.analysis.explain import Line, Story
from harness.analysis.wording import printable
from harness.report.canvas import Palette
from harness.report.document import (
    NOTHING,
    Block,
    Cell,
    Chart,
    Commands,
    Document,
    Paragraph,
    Points,
    Table,
    Timeline,
)

MOST_ROWS = 200  # of a table on the page; its CSV file has them all
_MOST_LINES = 80
_MOST_ROWS_OPEN = 18
_BEFORE_UNIT = re.compile(r"(?<=\d) (?=m?s\b)")
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#!@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")


def _lines(story: Story) -> list[Line]:
    half = _MOST_LINES // 2
    if len(story.lines) <= _MOST_LINES:
        return story.lines
    gap = f"… {len(story.lines) - _MOST_LINES} more, which indoubt explain prints"
    return [*story.lines[:half], Line(story.lines[half].ms, "", gap), *story.lines[-half:]]


def _caption(table: Table) -> str:
    more = f" The first {MOST_ROWS} of {len(table.rows):,} rows; tables/{table.name}.csv has them all."
    return (table.caption + more * (len(table.rows) > MOST_ROWS)).strip()


def _folded(table: Table) -> bool:
    """Long tables are for looking things up, so they open on a click. Some are for reading, however long."""
    return len(table.rows) > _MOST_ROWS_OPEN and not table.name.startswith(
        ("crash-matrix", "scenario", "servers")
    )


def html(document: Document) -> str:
    templates = Environment(
        loader=PackageLoader("harness.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "colour": Palette(document.protocols).colour,
        "lines": _lines,
        "caption": _caption,
        "folded": _folded,
    }
    templates.filters["unbroken"] = lambda text: _BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", text)
    templates.filters["kind"] = lambda block: type(block).__name__
    comparison = document.comparison and document.comparison.on_its_side()
    page = templates.get_template("report.html.j2")
    return printable(page.render(doc=document, comparison=comparison, most_rows=MOST_ROWS))


def markdown(document: Document) -> str:
    """A decision record: context, options, evidence, decision and consequences."""
    comparison = document.comparison and document.comparison.on_its_side()
    parts = [
        f"# Two-phase commit or a saga? {_text(document.title)}",
        f"**{_text(document.headline)}**",
        _block(Points("", [*document.caveats.points, *document.exit_reasons.points])),
        "## Context",
        _text(document.about),
        _text(document.context),
        "## Options",
        _block(document.options),
        "## Evidence",
        *(
            _block(block, 3)
            for block in (document.happened, comparison, *document.summaries, document.evidence)
            if block
        ),
    ]
    appendix = ("operations", "settings", "words")
    for section in document.sections:
        if section.anchor not in appendix:
            parts += [
                f"### {section.title}",
                _block(Points("", section.answer)),
                *map(_block, section.blocks),
            ]
    decided = document.caveats, document.objectives, document.exit_reasons
    parts += ["## Decision", _text(document.reason)]
    parts += [_block(block, 3) for block in decided if block]
    parts += ["## Consequences", _block(document.reversals, 3), _block(document.untested, 3), "## Appendix"]
    for section in document.sections:
        if section.anchor in appendix:
            parts += [f"### {section.title}", *map(_block, section.blocks)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _text(text: str) -> str:
    text = _MARKDOWN.sub(r"\\\g<0>", " ".join(printable(text).split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _cell(cell: Cell) -> str:
    text = f"**{_text(cell.text)}**" if cell.tone == "bad" and cell.text else _text(cell.text)
    links = (f"[{_text(k.text)}](#{k.anchor})" if k.anchor else _text(k.text) for k in cell.links)
    return "<br>".join(filter(None, (text, *map(_text, cell.note.split("\n")), ", ".join(links))))


def _grid(head: Iterable[str], numeric: Iterable[bool], rows: Iterable[Iterable[str]]) -> str:
    rule = ["--:" if right else "---" for right in numeric]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))


def _block(block: Block, level: int = 4) -> str:
    def titled(title: str, *parts: str) -> str:
        return "\n\n".join(filter(None, (f"{'#' * level} {_text(title)}" if title else "", *parts)))

    match block:
        case Paragraph(text):
            return _text(text)
        case Commands(caption, commands):
            code = printable("\n".join(commands)).split("\n")
            return titled("", _text(caption), "\n".join(f"    {line}" for line in code))
        case Points(title, points):
            items = [f"- {f'**{_text(p.note)}**: ' if p.note else ''}{_text(p.text)}" for p in points]
            return titled(title, "\n".join(items)) if items else ""
        case Chart(name, title, _, caption):
            return titled(title, f"![{_text(title)}](charts/{name}.svg)", _text(caption))
        case Table(_, title, head, rows):
            body = ([_cell(cell) for cell in row] for row in block.shown[:MOST_ROWS])
            parts = _grid(map(_cell, head), block.numeric, body), _text(_caption(block))
            if level > 3 and _folded(block):
                return titled(title, f"<details><summary>{len(rows):,} rows</summary>", *parts, "</details>")
            return titled(title, *parts)
        case Timeline(anchor, why, story):
            lines = ([f"{line.ms:,.1f}", _text(line.process), _text(line.what)] for line in _lines(story))
            return titled(
                "",
                f'<a id="{anchor}"></a>',
                titled(f"{story.title}: {why}"),
                _grid(("ms", "Process", "Event"), (True, False, False), lines),
                "\n".join(f"- **{label}**: {_text(text)}" for label, text in story.facts),
            )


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

"""report.md: the page's order, with the same sections folded."""

import re
from collections.abc import Iterable, Sequence

from harness.analysis.wording import printable
from harness.report.document import Block, Cell, Chart, Code, Paragraph, Points, Section, Table, Timeline
from harness.report.outline import Document

_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#!@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")


def markdown(document: Document) -> str:
    answer = document.answer
    parts = [
        f"# Two-phase commit or a saga? {markdown_text(document.title)}",
        markdown_text(answer.compared),
        f"**{markdown_text(answer.headline)}**",
        *(markdown_block(chart, 2) for chart in document.charts[:1]),
        markdown_block(Points("", answer.findings)),
        _folded(f"{len(answer.further)} more findings", [Points("", answer.further)]),
        _sentences("How sure", [answer.sure]),
        _sentences("What would change it", answer.changes),
        _sentences("What weakens it", answer.weakens),
        markdown_block(document.objectives, 2) if document.objectives else "",
        "## The evidence",
        f"{markdown_text(document.context)}. The short record to hand in is [decision.md](decision.md).",
        *map(_section, document.sections),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _sentences(title: str, sentences: Sequence[str]) -> str:
    return markdown_block(Points(title, [Cell(text) for text in sentences if text]), 2)


def _section(section: Section) -> str:
    """Its heading and its answer stay in view, so that an outline of the file lists it."""
    parts = [f"### {section.title}", markdown_block(Points("", section.answer))]
    return "\n\n".join(filter(None, [*parts, _folded("Show", section.blocks)]))


def _folded(summary: str, blocks: Iterable[Block]) -> str:
    texts = list(filter(None, map(markdown_block, blocks)))
    return "\n\n".join([f"<details><summary>{summary}</summary>", *texts, "</details>"]) if texts else ""


def markdown_text(text: str) -> str:
    text = _MARKDOWN.sub(r"\\\g<0>", " ".join(printable(text).split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _cell(cell: Cell) -> str:
    text = f"**{markdown_text(cell.text)}**" if cell.tone == "bad" and cell.text else markdown_text(cell.text)
    links = (
        f"[{markdown_text(k.text)}](#{k.anchor})" if k.anchor else markdown_text(k.text) for k in cell.links
    )
    return "<br>".join(filter(None, (text, *map(markdown_text, cell.note.split("\n")), ", ".join(links))))


def _grid(head: Iterable[str], numeric: Iterable[bool], rows: Iterable[Iterable[str]]) -> str:
    rule = ["--:" if right else "---" for right in numeric]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))


def markdown_block(block: Block, level: int = 4) -> str:
    def titled(title: str, *parts: str) -> str:
        return "\n\n".join(filter(None, (f"{'#' * level} {markdown_text(title)}" if title else "", *parts)))

    match block:
        case Paragraph(text):
            return markdown_text(text)
        case Code(caption, commands):
            code = printable("\n".join(commands)).split("\n")
            return titled("", markdown_text(caption), "\n".join(f"    {line}" for line in code))
        case Points(title, points):
            items = [
                f"- {f'**{markdown_text(p.note)}**: ' if p.note else ''}{markdown_text(p.text)}"
                for p in points
            ]
            return titled(title, "\n".join(items)) if items else ""
        case Chart(name, title, _, caption):
            return titled(title, f"![{markdown_text(title)}](charts/{name}.svg)", markdown_text(caption))
        case Table(_, title, head):
            body = ([_cell(cell) for cell in row] for row in block.shown)
            return titled(title, _grid(map(_cell, head), block.numeric, body), markdown_text(block.footnote))
        case Timeline(anchor, why, story):
            lines = (
                [f"{line.ms:,.1f}", markdown_text(line.process), markdown_text(line.what)]
                for line in block.lines
            )
            return titled(
                "",
                f'<a id="{anchor}"></a>',
                titled(f"{story.title}: {why}"),
                _grid(("ms", "Process", "Event"), (True, False, False), lines),
                "\n".join(f"- **{label}**: {markdown_text(text)}" for label, text in story.facts),
            )

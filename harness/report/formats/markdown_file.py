"""report.md and decision.md."""

import html
import re
from collections.abc import Iterable

from harness.analysis.wording import printable
from harness.report.document import Block, Cell, Chart, Code, Document, Fold, Paragraph, Points, Table

_MARKUP = re.compile(r"[\\`*_\[\]|~$#!@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")


def record_markdown(document: Document) -> str:
    answer = document.answer
    parts = [
        _heading(answer.title, 1),
        f"**{_text(answer.headline)}** {_text(answer.support)}".rstrip(),
        _blocks(answer.blocks, 2),
    ]
    for section in document.record:
        parts += [_heading(section.title, 2), _blocks(section.blocks, 3)]
    return _paragraphs([*parts, _text(document.context)]) + "\n"


def report_markdown(document: Document) -> str:
    """Returns the record, then the evidence. Its headings stay unfolded, so that an outline lists them."""
    parts = [record_markdown(document).rstrip(), _heading("The evidence", 2)]
    for section in document.evidence:
        parts += [_heading(section.title, 3), _block(Fold("Show", section.blocks), 4)]
    return _paragraphs(parts) + "\n"


def _text(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split())), quote=False)


def _paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))


def _heading(title: str, level: int) -> str:
    return f"{'#' * level} {_text(title)}" if title else ""


def _blocks(blocks: Iterable[Block], level: int) -> str:
    return _paragraphs(_block(block, level) for block in blocks)


def _block(block: Block, level: int) -> str:
    match block:
        case Paragraph(text):
            parts = [_text(text)]
        case Code(caption, lines):
            code = printable("\n".join(lines)).split("\n")
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", "".join(code))))
            parts = [_text(caption), "\n".join([fence, *code, fence])]
        case Points(title, points):
            parts = [_heading(title, level), "\n".join(map(_point, points))]
        case Chart(name, title, _, caption):
            parts = [f"![{_text(title)}](charts/{name}.svg)", _text(caption)]
        case Table(_, title, head, _, caption):
            rule = ["--:" if numeric else "---" for numeric in block.numeric]
            rows = [map(_cell, head), rule, *(map(_cell, row) for row in block.shown)]
            grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
            parts = [_heading(title, level), _text(block.lead), grid, _text(caption)]
        case Fold(summary, blocks, anchor):
            # Inside an HTML tag, Markdown's escapes would show.
            label = html.escape(" ".join(printable(summary).split()), quote=False)
            label = _MARKUP.sub(lambda found: f"&#{ord(found[0][0])};", label)
            target = f'<a id="{html.escape(anchor)}"></a>' if anchor else ""
            parts = [f"<details><summary>{label}</summary>", target, _blocks(blocks, level), "</details>"]
    return _paragraphs(parts)


def _point(point: Cell) -> str:
    lead = f"**{_text(point.note)}**: " if point.note else ""
    return f"- {lead}{_text(point.text)}"


def _cell(cell: Cell) -> str:
    lines = [_text(line) for line in cell.text.split("\n") if line.strip()]
    if cell.tone == "bad":
        lines = [f"**{line}**" for line in lines]
    links = (
        f"[{_text(link.text)}](#{link.anchor})" if link.anchor else _text(link.text) for link in cell.links
    )
    if cell.note:
        lines.append(f"({_text('; '.join(cell.note.splitlines()))})")
    return "<br>".join(filter(None, (*lines, ", ".join(links))))

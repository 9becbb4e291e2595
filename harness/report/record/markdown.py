"""The decision record, shortened until it fits two printed pages."""

import math

from rich.cells import cell_len

from harness.analysis.wording import listed
from harness.report import formats
from harness.report.document import Block, Chart
from harness.report.record.contents import Contents, Length

MOST_WORDS = 800
# Two pages of A4 or Letter, in 10.5-point type with 18 mm margins.
_MOST_LINES = 96
_LINE_LENGTH = 100
_CHART_LINES = 13
_LENGTHS = (
    *(Length(points, 70, 2) for points in (6, 4, 3)),
    *(Length(points, 70, 1) for points in (6, 4, 3)),
    *(Length(2, words, 1) for words in (70, 56, 45, 30)),
    *(Length(1, words, 1) for words in (40, 25, 12)),
)


def decision_record(contents: Contents) -> str:
    for length in _LENGTHS:
        text = _draft(contents, length)
        if len(text.split()) <= MOST_WORDS and _lines(text) <= _MOST_LINES:
            break
    return text


def _draft(contents: Contents, length: Length) -> str:
    title = Length(1, 8, 0).clipped(listed(dict.fromkeys(run.scenario for run in contents.study.runs), 3))
    parts = [f"# Decision record: {formats.markdown_text(title)}"]
    for section in contents.sections(length):
        parts.append(f"## {formats.markdown_text(section.title)}")
        parts += [f"**{formats.markdown_text(lead.text)}**" for lead in section.answer]
        parts += map(_block, section.blocks)
    return "\n\n".join(parts) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Chart):
        image = f"![{formats.markdown_text(block.title)}](charts/{block.name}.svg)"
        return f"{image}\n\n{formats.markdown_text(block.caption)}".strip()
    return formats.markdown_block(block)


def _lines(text: str) -> float:
    def height(line: str) -> float:
        if line.startswith("!["):
            return _CHART_LINES
        return 1.6 if line.startswith("#") else math.ceil(cell_len(line) / _LINE_LENGTH) or 0.4

    return sum(map(height, text.splitlines()))

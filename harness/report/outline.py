"""A whole report, in the order in which it is read."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.report.answer import Answer
from harness.report.document import Block, Chart, Section, Table


@dataclass(frozen=True)
class Document:
    title: str
    context: str
    protocols: Sequence[str]
    answer: Answer
    charts: Sequence[Chart]  # at most two: the one that shows the answer, and the next most telling
    objectives: Table | None
    exit_reasons: Sequence[str]
    sections: Sequence[Section]  # folded

    @property
    def chart(self) -> Chart | None:
        return self.charts[0] if self.charts else None

    @property
    def blocks(self) -> list[Block]:
        first: list[Block] = [*self.charts, self.objectives] if self.objectives else [*self.charts]
        return [*first, *(block for section in self.sections for block in section.blocks)]

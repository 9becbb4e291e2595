"""Tables of evidence: a row for each setting and design, and a measure in each column."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.fairness import struck_only
from harness.analysis.evidence import EVIDENCE, TABLES
from harness.analysis.figures import Measure, pool
from harness.analysis.repeats import Repeats
from harness.analysis.study import Comparison
from harness.report.document import Cell, Row, Table, design_cell, table
from harness.report.words.figures import heading, measure_cell
from harness.report.words.keys import setting_name


@dataclass(frozen=True)
class Listing:
    name: str  # in TABLES, and of its CSV file
    title: str
    caption: str = ""
    where_any: Sequence[str] = ()  # it has only the settings at which one of these measures is not zero

    def of(self, comparisons: Sequence[Comparison]) -> list[Table]:
        rows = [
            identity(comparison, repeats) | figures(TABLES[self.name].values(), repeats.ran)
            for comparison in comparisons
            if has_any(self.where_any or TABLES[self.name], comparison.trials)
            for repeats in comparison.repeats.values()
            if repeats.ran
        ]
        return table(self.name, self.title, rows, self.caption, grouped_by="Setting")


@dataclass(frozen=True)
class ListingByPart:
    """A listing with a row for each part that a design's trials have, such as each store or fault."""

    name: str
    title: str
    part: str  # the heading of the parts' column
    parts: Callable[[AnalysedTrial], Iterable[str]]
    columns: Callable[[str, Sequence[AnalysedTrial]], Sequence[Measure]]  # of a part, in some trials
    caption: str = ""

    def of(self, comparisons: Sequence[Comparison]) -> list[Table]:
        trials = [trial for comparison in comparisons for trial in comparison.trials]
        rows = [
            identity(comparison, repeats)
            | {self.part: part}
            | figures(self.columns(part, trials), repeats.ran)
            for comparison in comparisons
            for repeats in comparison.repeats.values()
            for part in dict.fromkeys(part for trial in repeats.ran for part in self.parts(trial))
        ]
        return table(self.name, self.title, rows, self.caption, grouped_by="Setting")


def has_any(names: Iterable[str], trials: Sequence[AnalysedTrial]) -> bool:
    """Returns whether one of these measures is not zero in these trials."""
    return any((figure := pool(EVIDENCE[name], trials)) and figure.value for name in names)


def figures(measures: Iterable[Measure], trials: Sequence[AnalysedTrial]) -> Row:
    return {heading(measure): measure_cell(measure, trials) for measure in measures}


def identity(comparison: Comparison, repeats: Repeats) -> Row:
    design = contender(repeats, comparison.repeats.values())
    return {"Setting": setting_name(comparison.labels, comparison.trials[0]), "Design": design}


def contender(repeats: Repeats, beside: Iterable[Repeats] = ()) -> Cell:
    """Returns a design's name, with whatever keeps its figures from counting against those `beside` it."""
    notes = ["unsafe on purpose"] if repeats.control else []
    if repeats.verdict in ("violated", "inconclusive") and not repeats.control:
        notes.append(repeats.verdict)
    if repeats.ran and any(struck_only(other, repeats) for other in beside if other.ran):
        notes.append("spared a fault")
    return design_cell(repeats.design, ", ".join(notes))

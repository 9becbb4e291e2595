"""Puts the report together. A section appears only if the run has data for it."""

from harness.analysis.decision import Decision
from harness.analysis.study import Study
from harness.analysis.wording import listed
from harness.report import (
    behaviour,
    costs,
    evidence,
    matrix,
    objectives,
    overview,
    readers,
    reference,
    safety,
    sweeps,
)
from harness.report.cells import Timelines
from harness.report.document import Cell, Document, Points, Section

_MOST_ROWS_FIRST = 12


def compose(study: Study, decision: Decision) -> Document:
    timelines = Timelines()
    comparison = overview.comparison(study)
    long = [comparison] if comparison and len(comparison.rows) > _MOST_ROWS_FIRST else []
    ratios = costs.ratios(study)
    first_ratios = len(study.settings) == 1
    sections = [
        safety.section(study, timelines),
        behaviour.outage(study),
        sweeps.load(study),
        sweeps.winner(study, decision),
        behaviour.timings(study, timelines),
        readers.section(study),
        costs.section(study, [] if first_ratios else ratios),
        Section("comparison", "Every setting", long),
        reference.warnings(study),
        Section("operations", "Operation timelines", timelines.blocks()),
        reference.settings(study),
        reference.words(),
    ]
    headline, tone = overview.headline(study, decision)
    return Document(
        title=listed(dict.fromkeys(run.scenario for run in study.runs)),
        about=" ".join(dict.fromkeys(run.about for run in study.runs if run.about)),
        context=overview.context(study),
        headline=headline,
        tone=tone,
        reason=decision.choice.reason,
        exit_reasons=Points(f"Why the exit status is {decision.exit_status}", _few(decision.exit_reasons)),
        objectives=objectives.first(decision),
        reversals=Points("What would change the answer", [Cell(text) for text in decision.reversals]),
        options=reference.options(study),
        happened=overview.happened(study),
        comparison=None if long else comparison,
        summaries=[*ratios * first_ratios, *matrix.totals(study)],
        evidence=evidence.checks(study),
        untested=evidence.untested(study),
        sections=[section for section in sections if section.blocks],
    )


def _few(reasons: list[str], most: int = 6) -> list[Cell]:
    if len(reasons) > most:
        reasons = [*reasons[: most - 1], f"summary.json lists {len(reasons) - most + 1} more."]
    return [Cell(reason) for reason in reasons]

"""Puts the report together. A section appears only if the run has data for it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeGuard

from harness.analysis.judging.decision import Decision
from harness.analysis.judging.study import Study
from harness.analysis.wording import listed
from harness.report import (
    behaviour,
    costs,
    evidence,
    matrix,
    objectives,
    overview,
    readers,
    redis,
    reference,
    safety,
    sweeps,
)
from harness.report.cells import Timelines
from harness.report.document import Block, Cell, Document, Points, Section, Table

_MOST_ROWS_FIRST = 12
_TABLE_OF_KEY = {"variant": "variants", "saga.relay": "messaging", "saga.relays": "messaging"}


def compose(study: Study, decision: Decision, out: Path, folders: Sequence[str]) -> Document:
    """`out` is the report's folder, and `folders` say where each run is from there."""
    timelines = Timelines()
    comparison = overview.comparison(study)
    long = [comparison] if comparison and len(comparison.rows) > _MOST_ROWS_FIRST else []
    sections = [
        safety.section(study, timelines, out),
        redis.store(study),
        redis.lock(study),
        behaviour.outage(study),
        sweeps.load(study),
        sweeps.winner(study, decision),
        behaviour.timings(study, timelines),
        readers.section(study),
        costs.section(study),
        Section("comparison", "Every setting", long),
        reference.warnings(study),
        Section("operations", "Operation timelines", timelines.blocks()),
        reference.settings(study, folders),
        reference.words(),
    ]
    asked = _asked_about(study)
    first = [block for section in sections for block in section.blocks if _is_table(block, asked)]
    sections = [
        replace(s, blocks=[block for block in s.blocks if not _is_table(block, asked)]) for s in sections
    ]
    headline, tone = overview.headline(study, decision)
    reasons = _few(decision.exit_reasons)
    caveats = [Cell(text, tone="unsure") for text in decision.caveats if Cell(text) not in reasons]
    return Document(
        title=listed(dict.fromkeys(run.scenario for run in study.runs)),
        about=" ".join(dict.fromkeys(run.about for run in study.runs if run.about)),
        protocols=study.protocols,
        context=overview.context(study),
        headline=headline,
        tone="unsure" if caveats and tone != "bad" else tone,
        reason=decision.choice.reason,
        caveats=Points("What weakens this", caveats),
        exit_reasons=Points(f"Why the exit status is {decision.exit_status}", reasons),
        objectives=objectives.first(decision),
        reversals=Points("What would change the answer", [Cell(text) for text in decision.reversals]),
        options=reference.options(study),
        happened=overview.happened(study),
        comparison=None if long else comparison,
        summaries=[*first, *matrix.totals(study)],
        evidence=evidence.checks(study),
        untested=evidence.untested(study),
        sections=[section for section in sections if section.blocks or section.answer],
    )


def _asked_about(study: Study) -> set[str]:
    """The tables that answer the question of a small scenario, and so move to the first screen."""
    if len(study.groups) > _MOST_ROWS_FIRST:
        return set()
    swept = {key for setting in study.settings for key in setting.labels}
    return {"ratios", *(name for key, name in _TABLE_OF_KEY.items() if key in swept)}


def _is_table(block: Block, names: set[str]) -> TypeGuard[Table]:
    return isinstance(block, Table) and block.name in names


def _few(reasons: list[str], most: int = 6) -> list[Cell]:
    if len(reasons) > most:
        reasons = [*reasons[: most - 1], f"summary.json lists {len(reasons) - most + 1} more."]
    return [Cell(reason) for reason in reasons]

"""Puts the report together: the answer and its chart, then each section that the run has data for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.analysis.judging.decision import Decision
from harness.analysis.judging.study import Study
from harness.analysis.wording import counted, listed
from harness.report.answer import answer
from harness.report.cells import Timelines
from harness.report.charts import opening
from harness.report.document import Section
from harness.report.outline import Document
from harness.report.sections import (
    comparison,
    costs,
    failover,
    limits,
    modelled,
    objectives,
    outage,
    providers,
    readers,
    redis,
    reference,
    safety,
    sweeps,
    timings,
)

_BEHIND_CHART = {"fault": "outage", "crashes": "safety", "lock": "lock", "limits": "limits"}


def compose(study: Study, decision: Decision, out: Path, folders: Sequence[str]) -> Document:
    """`out` is the report's folder, and `folders` say where each run is from there."""
    found, timelines = answer(study, decision), Timelines()
    charts = opening.charts(study, decision, found)
    evidence = [
        safety.section(study, timelines, out),
        failover.section(study),
        providers.section(study),
        redis.store(study),
        redis.lock(study),
        outage.section(study),
        limits.section(study),
        sweeps.load(study),
        sweeps.winner(study, decision),
        timings.section(study, timelines),
        readers.section(study),
        costs.section(study),
        comparison.section(study),
    ]
    evidence.sort(key=lambda section: section.anchor != _BEHIND_CHART.get(found.chart))
    sections = [
        modelled.section(study),
        *evidence,
        reference.trust(study, decision),
        Section("operations", "Operations", "What happened to one operation?", timelines.blocks()),
        reference.settings(study, folders),
        reference.words(),
    ]
    sections = [replace(s, blocks=[b for b in s.blocks if b not in charts[:1]]) for s in sections]
    return Document(
        title=listed(dict.fromkeys(run.scenario for run in study.runs)),
        context=_context(study),
        protocols=study.protocols,
        answer=found,
        charts=charts,
        objectives=objectives.first(study, decision),
        exit_reasons=decision.exit_reasons,
        sections=[section for section in sections if section.blocks or section.answer],
    )


def _context(study: Study) -> str:
    operations = counted(sum(entry.summary.scheduled for entry in study.entries), "operation")
    days = listed(dict.fromkeys(run.started[:10] for run in study.runs))
    return f"{counted(len(study.entries), 'trial')} · {operations} · {days}"

"""The full report: a record, and then each section of evidence that the run has data for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.analysis.decide.decision import Decision
from harness.report import service_crashes
from harness.report.charts import tiles
from harness.report.document import Chart, Document, Table
from harness.report.sections import evidence, reference, safety, settings, timings
from harness.report.sections.stories import Stories


def page(record: Document, decision: Decision, start: Path, folders: Sequence[str]) -> Document:
    """Returns the report in the folder `start`. `folders` say where each run is from there."""
    study, stories = decision.study, Stories()
    if service_crashes.suits(study.trials):
        return replace(record, evidence=[reference.settings(study, folders)])
    audit = safety.section(decision, stories, start)
    sections = [
        replace(audit, blocks=[*tiles.crashes(study), *audit.blocks]),
        service_crashes.section(study.trials, start),
        settings.limits_section(study),
        settings.figures_section(decision),
        evidence.OUTAGE.section(study, *timings.outage_charts(study)),
        evidence.LOST_WRITES.section(study),
        evidence.PROVIDERS.section(study),
        evidence.LOCK.section(study),
        evidence.TIMINGS.section(study, *timings.timing_blocks(study, stories)),
        evidence.READERS.section(study),
        evidence.COSTS.section(study),
        reference.checks(decision),
        stories.section(),
        reference.settings(study, folders),
    ]
    said = [block for block in record.blocks if isinstance(block, Chart | Table)]
    sections = [
        replace(each, blocks=[block for block in each.blocks if block not in said]) for each in sections
    ]
    return replace(record, evidence=[section for section in sections if section.blocks])

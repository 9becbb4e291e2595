"""The decision record: the answer, what one accepts with it, and what it assumes."""

from dataclasses import replace
from pathlib import Path

from harness.analysis.decide.decision import Decision
from harness.analysis.study import Study
from harness.analysis.wording import counted, listed
from harness.report import service_crashes
from harness.report.charts import ranges, tiles, timelines
from harness.report.document import Answer, Block, Cell, Chart, Document, points
from harness.report.sections import accepted, assumed, glossary, objectives, options, settings
from harness.report.sections.evidence import MAIN_FIGURES
from harness.report.words.caveats import warnings
from harness.report.words.conclusions import conclusion_tone, overall_sentences
from harness.report.words.conditions import faults_text


def record(decision: Decision, start: Path) -> Document:
    """Returns the record, whose commands are for a shell in the folder `start`."""
    study = decision.study
    if found := service_crashes.answer(study.trials, study.runs, start):
        found = replace(found, blocks=[*found.blocks, *weaknesses(decision)])
        return Document(context(study), study.designs, found, [], [])
    blocks = [
        *_chart(decision),
        *options.safety_table(decision),
        *options.what_broke(decision),
        *options.commands(decision, start),
        *results(decision),
        *weaknesses(decision),
    ]
    sections = [
        section
        for section in (accepted.section(decision), assumed.section(decision), glossary.SECTION)
        if section.blocks
    ]
    return Document(context(study), study.designs, answer(decision, blocks), sections, [])


def answer(decision: Decision, blocks: list[Block]) -> Answer:
    study = decision.study
    headline, *support = overall_sentences(decision)
    # A file called scenario.toml says nothing of its subject.
    names = [(study.runs[each.run].scenario, each.trial.workload) for each in study.trials]
    subjects = dict.fromkeys(workload if name == "scenario" else name for name, workload in names)
    return Answer(
        f"Decision: {listed(subjects or [study.runs[0].scenario])}",
        headline,
        " ".join(support),
        conclusion_tone(decision),
        blocks,
    )


def results(decision: Decision) -> list[Block]:
    """Returns the table of objectives, or with none the figures of a run that has several settings."""
    comparisons = decision.study.comparisons
    if decision.cases or len(comparisons) < 2:
        return [*objectives.objectives_table(decision)]
    return [*MAIN_FIGURES.of(comparisons)]


def weaknesses(decision: Decision) -> list[Block]:
    return [*points("What weakens it", [Cell(text, tone="unsure") for text in warnings(decision)])]


def context(study: Study) -> str:
    operations = counted(sum(trial.summary.scheduled for trial in study.trials), "operation")
    days = listed(dict.fromkeys(run.started[:10] for run in study.runs))
    controls = ", controls included" if study.controls else ""
    return f"{counted(len(study.trials), 'trial')} · {operations}{controls} · {days}"


def _chart(decision: Decision) -> list[Chart]:
    """Returns the one chart that shows the answer best."""
    study = decision.study
    if study.searches:
        return ranges.limits(study)
    if not study.comparisons:
        return tiles.crashes(study)
    if not decision.cases and len(study.comparisons) == 1 and faults_text(study.comparisons[0].trials):
        return timelines.held_up(study, study.comparisons[0])
    return settings.setting_charts(study)[:1]

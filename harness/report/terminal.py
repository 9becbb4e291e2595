"""What the terminal says at the end of a run."""

from dataclasses import replace

from harness.analysis.decide.decision import Decision
from harness.analysis.wording import counted
from harness.report import record, service_crashes
from harness.report.document import Answer, Block, Paragraph, points
from harness.report.sections import accepted, options
from harness.report.sections.safety import violated_trials
from harness.report.words import violations
from harness.report.words.caveats import exit_text, warnings

_MOST_WARNINGS, _MOST_REASONS = 6, 3


def answer(decision: Decision) -> Answer:
    study = decision.study
    if found := service_crashes.answer(study.trials, study.runs, None):
        return replace(found, blocks=[*found.blocks, *closing(decision, by_trial=False)])
    results = record.results(decision) or accepted.tables(decision)
    blocks: list[Block] = [
        *options.safety_table(decision, described=False),
        *options.what_broke(decision),
        *results,
    ]
    if broken := violated_trials(study):
        blocks.append(violations.commands(broken[:1], None))
    if len(broken) > 1:
        blocks.append(Paragraph(f"The report has these for each of the {len(broken):,} violated trials."))
    return record.answer(decision, [*blocks, *closing(decision)])


def closing(decision: Decision, *, by_trial: bool = True) -> list[Block]:
    """Returns what follows any answer: what weakens it, and why the exit status is not 0.

    Without `by_trial`, the answer has already named each trial that failed.
    """
    reasons = [
        exit_text(decision.study, each) for each in decision.exit_reasons if by_trial or not each.trial
    ]
    return [
        *points("What weakens it", _first(warnings(decision), _MOST_WARNINGS, "warning")),
        *points(f"Exit status {decision.exit_status}", _first(reasons, _MOST_REASONS, "reason")),
    ]


def _first(texts: list[str], most: int, noun: str) -> list[str]:
    if len(texts) <= most:
        return texts
    return [*texts[:most], f"The report has {counted(len(texts) - most, f'more {noun}')}."]

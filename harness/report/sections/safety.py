"""Can money be lost? The audit's totals, the crash matrix, and each violation with its commands."""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.audit.audit import VIOLATIONS
from harness.analysis.decide.decision import Decision
from harness.analysis.evidence import EVIDENCE
from harness.analysis.figures import pool
from harness.analysis.repeats import Repeats
from harness.analysis.study import Study
from harness.report.document import Block, Cell, Fold, Link, Row, Section, Table, design_cell, points, table
from harness.report.sections.listing import figures
from harness.report.sections.stories import Stories
from harness.report.words import violations
from harness.report.words.conditions import trial_name, trial_setting
from harness.report.words.figures import TONES, amount
from harness.report.words.keys import setting_name
from harness.report.words.violations import VIOLATION_MEANINGS

_AUDIT = (
    "Each step leaves a witness row in its own transaction. The audit compares those rows, and the servers' "
    "lists of prepared transactions, with what each client was told."
)
_MATRIX = (
    "A trial kills a process when it reaches that point, and starts it again. Under the verdict are the "
    "time to heal, and the most operations that were in doubt or half done at once."
)


def section(decision: Decision, stories: Stories, start: Path) -> Section:
    study, broken = decision.study, violated_trials(decision.study)
    found = [kind for kind in VIOLATIONS if any(trial.summary.violations[kind] for trial in broken)]
    blocks: list[Block] = [
        *_totals(decision, found),
        *points("", [Cell(VIOLATION_MEANINGS[kind], kind) for kind in found]),
        *_violations(study, broken, stories),
        *(
            Fold(f"Commands for {_trial_title(study, trial)}", [violations.commands([trial], start)])
            for trial in broken
        ),
        *_matrices(study, stories),
    ]
    return Section("safety", "Safety", "Can money be lost?", blocks)


def violated_trials(study: Study) -> list[AnalysedTrial]:
    """Returns the trials with a violation, the surprises first."""
    found = [trial for trial in study.trials if trial.summary.verdict == "violated"]
    return sorted(found, key=lambda each: (each.summary.expected, each.trial.control))


def _trial_title(study: Study, trial: AnalysedTrial) -> str:
    return ", ".join(filter(None, (trial_name(study, trial), trial.design, trial_setting(study, trial))))


def _totals(decision: Decision, kinds: Sequence[str]) -> list[Table]:
    columns = [EVIDENCE[name] for name in ("operations", "applied", *kinds)]
    rows: list[Row] = [
        {
            "Design": design_cell(own.design, "unsafe on purpose" if own.control else ""),
            "Verdict": Cell(own.verdict, tone=TONES[own.verdict]),
            "Trials": Cell(f"{len(own.trials):,}", numbers={"": len(own.trials)}),
        }
        | figures(columns, own.trials)
        for safety in decision.safety.values()
        for own in (safety, safety.unprotected)
        if own and own.trials
    ]
    return table("audit", "What the audit found", rows, _AUDIT)


def _links(trial: AnalysedTrial, stories: Stories) -> list[Link]:
    return [stories.link(trial, op_id, "violation") for op_id in violations.examples(trial)]


def _violations(study: Study, broken: Sequence[AnalysedTrial], stories: Stories) -> list[Table]:
    rows: list[Row] = [
        {
            "Trial": Cell(trial_name(study, trial), "" if trial.summary.expected else "unexpected"),
            "Design": design_cell(trial.design, "unsafe on purpose" if trial.trial.control else ""),
            "Setting": trial_setting(study, trial),
            "What was left": Cell("\n".join(violations.damage(trial)), violations.suspects_text(trial)),
            "For example": Cell("", links=_links(trial, stories)),
        }
        for trial in broken
    ]
    return table("violations", "Violations", rows, "The run's operations.parquet has every violation.")


def _matrices(study: Study, stories: Stories) -> list[Table]:
    """Returns a table of points and designs for each setting. Controls, with their few points, are apart."""
    grids: dict[str, dict[str, dict[str, Repeats]]] = {}
    for each in sorted(study.crashes, key=lambda each: each.trial.control):
        labels = {key: value for key, value in study.labels[each].items() if key != "point"}
        title = "Crash matrix of the controls" if each.trial.control else "Crash matrix"
        if setting := setting_name(labels, each):
            title += f" ({setting})"
        point = each.trial.crash_point if "point" in each.trial.settings else "no crash"
        row = grids.setdefault(title, {}).setdefault(point, {})
        row.setdefault(each.design, Repeats(each.design)).trials.append(each)
    found = []
    for index, (title, grid) in enumerate(grids.items(), 1):
        designs = dict.fromkeys(design for row in grid.values() for design in row)
        rows = [
            [Cell(point), *(_crash(row[name], stories) if name in row else Cell("") for name in designs)]
            for point, row in grid.items()
        ]
        head = [Cell("Point"), *map(design_cell, designs)]
        found.append(Table(f"crash-matrix-{index}", title, head, rows, _MATRIX if index == 1 else ""))
    return found


def _crash(repeats: Repeats, stories: Stories) -> Cell:
    worst = next(trial for trial in repeats.trials if trial.summary.verdict == repeats.verdict)
    if repeats.verdict != "consistent":
        found = "\n".join(violations.damage(worst)) if repeats.verdict == "violated" else worst.summary.why
        return Cell(repeats.verdict, found, TONES[repeats.verdict], links=_links(worst, stories))
    forms = {"heal": "healed in {}", "most_in_doubt": "{} in doubt", "most_exposed": "{} half done"}
    notes = [
        form.format(amount(figure.measure, figure.value))
        for name, form in forms.items()
        if (figure := pool(EVIDENCE[name], repeats.trials)) and 0 < figure.value < float("inf")
    ]
    return Cell(repeats.verdict, ", ".join(notes), "good")

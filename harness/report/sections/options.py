"""What are the options, and are they safe?"""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.decision import Decision
from harness.analysis.decide.safety import Safety
from harness.analysis.decide.untested import was_struck
from harness.analysis.study import Study
from harness.analysis.wording import counted, listed
from harness.report.document import BLANK, Block, Cell, Row, Table, design_cell, side_by_side, table
from harness.report.words import violations
from harness.report.words.conditions import (
    faults_text,
    places_text,
    share_of_trials,
    trial_name,
    trial_setting,
    variants_text,
)
from harness.report.words.keys import design_names, key_phrase

_ATOMIC = "Every operation whole or not at all"


def safety_table(decision: Decision, *, described: bool = True) -> list[Table]:
    study, designs = decision.study, decision.options
    rows = {
        "What it is": [_about(study, each.design) for each in designs] if described else [],
        "Cannot run": [Cell("; ".join(each.obstacles), tone="unsure") for each in designs],
        "Audited": [_audited(each) for each in designs],
        "Crashed at": [_crashed(each) for each in designs] if study.crashes else [],
        **_promises(study, designs, ""),
    }
    unprotected = [each.unprotected for each in designs]
    trials = [trial for each in unprotected if each for trial in each.trials]
    rows |= _promises(study, unprotected, f", with no countermeasure (variant {variants_text(trials)})")
    head = [design_cell(each.design, "unsafe on purpose" if each.control else "") for each in designs]
    return side_by_side("options", "Options, and whether they are safe", head, rows, _controls(decision))


def broken(decision: Decision) -> list[list[AnalysedTrial]]:
    """Returns the violated trials of the options, as a list for each design and setting."""
    found: dict[tuple[str, str], list[AnalysedTrial]] = {}
    for trial in (trial for each in decision.options for trial in each.with_verdict("violated")):
        found.setdefault((trial.design, trial_setting(decision.study, trial)), []).append(trial)
    return list(found.values())


def what_broke(decision: Decision) -> list[Table]:
    study = decision.study
    rows: list[Row] = []
    for first, *others in broken(decision):
        more = f"{counted(len(others), 'more repeat')} violated" if others else ""
        rows.append(
            {
                "Design": design_cell(first.design),
                "Where": Cell(trial_setting(study, first) or faults_text([first]) or "with no fault"),
                "Trial": Cell(trial_name(study, first), more),
                "What was left": Cell("\n".join(violations.damage(first)), violations.suspects_text(first)),
            }
        )
    return table("broken", "What broke", rows)


def commands(decision: Decision, start: Path) -> list[Block]:
    firsts = [trials[0] for trials in broken(decision)]
    return [violations.commands(firsts, start)] if firsts else []


def _about(study: Study, design: str) -> Cell:
    first = next(trial for trial in study.trials if trial.design == design)
    record = first.trial
    keys = [key_phrase(key, value, first) for key, value in record.design_keys.items()]
    if record.design != record.protocol:
        keys.insert(0, f"protocol {record.protocol}")
    return Cell(record.design_about or record.about or record.protocol, ", ".join(keys))


def _audited(safety: Safety) -> Cell:
    if not safety.trials:
        return BLANK
    struck = sum(map(was_struck, safety.trials))
    text = f"{counted(safety.operations, 'operation')} in {counted(len(safety.trials), 'trial')}"
    note = f"a fault in {share_of_trials(struck, len(safety.trials))}" if struck else "no fault"
    if safety.unprotected:
        note += f"\nand {counted(len(safety.unprotected.trials), 'more trial')} with no countermeasure"
    return Cell(text, note)


def _crashed(safety: Safety) -> Cell:
    if safety.points is None:
        return Cell(counted(safety.crashed, "point") if safety.crashed else "none of its points")
    text = f"{safety.crashed} of its {counted(safety.points, 'point')}"
    if safety.crashed >= safety.points:
        return Cell(text)
    tried = dict.fromkeys(
        f"{fault.target} at {each.trial.crash_point}"
        for each in safety.trials
        for fault in each.trial.faults
        if "point" in each.trial.settings and fault.fired and not fault.arranged
    )
    return Cell(text, listed(tried), "unsure")


def _promises(study: Study, designs: Sequence[Safety | None], suffix: str) -> dict[str, list[Cell]]:
    """Returns a row for atomicity, and one for each set of invariants that fared alike."""
    alike: dict[str, tuple[list[str], list[Cell]]] = {}
    for name in dict.fromkeys(name for each in designs if each for name in each.invariants):
        cells = [_result(study, each, name, not suffix) for each in designs]
        alike.setdefault(repr(cells), ([], cells))[0].append(f"“{name}”")
    atomic = [_result(study, each, None, not suffix) for each in designs]
    return {_ATOMIC + suffix: atomic} | {", ".join(names) + suffix: cells for names, cells in alike.values()}


def _result(study: Study, safety: Safety | None, invariant: str | None, with_places: bool) -> Cell:
    """Returns how a design fared on one invariant, or with none on atomicity."""
    if safety is None:
        return BLANK
    check = safety.invariants.get(invariant) if invariant else safety.atomic
    if check is None or not (check.held or check.broken or check.unjudged):
        return BLANK
    some = check.broken or check.unjudged
    if not some and len(check.held) == len(safety.trials):
        return Cell("held", tone="good")
    if not some:
        calm = "" if any(map(was_struck, check.held)) else ", with no fault"
        return Cell("held", f"in {counted(len(check.held), 'trial')}{calm}", "good")
    share = share_of_trials(len(some), len(check.held + check.broken + check.unjudged))
    places = places_text(study, some) if with_places else ""
    note = f"at {places}" if places else ""
    return (
        Cell(f"broken in {share}", note, "bad")
        if check.broken
        else Cell(f"not known in {share}", note, "unsure")
    )


def _controls(decision: Decision) -> str:
    controls = [each for each in decision.safety.values() if each.control and each.trials]
    if not controls or decision.options[0].control:
        return ""
    caught = design_names(each.design for each in controls if each.verdict == "violated")
    free = design_names(each.design for each in controls if each.verdict != "violated")
    found = [f"The audit caught {caught}." if caught else "", f"It did not catch {free}." if free else ""]
    if not caught:
        found = [f"The audit found no violation under {free}."]
    return " ".join(filter(None, ["Controls are unsafe on purpose, and count in no figure here.", *found]))

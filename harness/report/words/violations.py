"""What a violated trial left behind, and the commands that show it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.reading.locating import explain_command, relative
from harness.analysis.summary import Remains, StepState
from harness.analysis.wording import counted, listed
from harness.report.document import Code
from harness.report.words.keys import design_names
from harness.runfolder.records import InvariantRecord, OffendingRow, crash_label

VIOLATION_MEANINGS = {
    "partial": "some steps stand and others do not, or they ran out of order",
    "duplicate": "a step or an undo took effect more than once",
    "lost": "the client was told committed, but nothing stands",
    "phantom": "it stands, though no client was told that it might",
    "stuck": "still unfinished at the settle deadline",
    "parked": "an undo or a step that must succeed was refused, so a person is needed",
    "invariant": "a rule of the workload no longer holds in its own tables",
}
_STATES: dict[StepState, tuple[str, str]] = {  # of one step, and of several
    "stands": ("stands", "stand"),
    "repeated": ("took effect more than once", "took effect more than once"),
    "unconfirmed": ("was never confirmed", "were never confirmed"),
    "undone": ("was undone", "were undone"),
    "undone-alone": ("was undone without having run", "were undone without having run"),
    "missing": ("did not take effect", "did not take effect"),
}
_ENDS = {  # where the steps do not tell the violation
    "lost": "nothing stands, though the client was told committed",
    "phantom": "it stands, though no client was told that it might",
    "stuck": "still unfinished at the settle deadline",
    "parked": "parked for a person",
}


def damage(trial: AnalysedTrial) -> list[str]:
    """Returns a phrase for each thing that the audit found in a trial."""
    found = [remains_text(group) for group in trial.summary.remains]
    found += [invariant_text(each) for each in trial.summary.invariants if each.holds is False]
    return [*(found or [trial.summary.why]), *circumstances(trial)]


def remains_text(group: Remains) -> str:
    """Returns "2 operations: “debit” stands, “credit” did not take effect"."""
    steps = []
    for state, (one, several) in _STATES.items():
        if names := [f"“{name}”" for name, own in group.steps.items() if own == state]:
            steps.append(f"{listed(names, len(names))} {several if len(names) > 1 else one}")
    parts = [_ENDS[group.violation]] if group.violation in _ENDS else []
    if set(group.steps.values()) - {"stands"} and set(group.steps.values()) - {"missing"}:
        parts.append(
            ", ".join(steps) + (", with no answer to the client" if group.outcome == "unknown" else "")
        )
    return f"{counted(group.count, 'operation')}: {'; '.join(parts) or VIOLATION_MEANINGS[group.violation]}"


def invariant_text(invariant: InvariantRecord) -> str:
    """Returns how an invariant is broken: by which rows, or by how much."""
    rows, broken = invariant.rows, f"“{invariant.name}” is broken"
    if not rows:
        return f"{broken}: {invariant.detail}" if invariant.detail else broken
    count = int(invariant.amount or len(rows))
    by_store = (
        f"in {store}: " + "; ".join(_row_text(row) for row in rows if row.store == store)
        for store in dict.fromkeys(row.store for row in rows)
    )
    first = f"The first {len(rows)} are" if count > len(rows) else "Found"
    return f"{broken} by {counted(count, 'row')}. {first} {'; '.join(by_store)}"


def _row_text(row: OffendingRow) -> str:
    text = ", ".join("NULL" if cell is None else cell for cell in row.cells)
    return f"{text} (operation {row.op_id})" if row.op_id and row.op_id not in text else text


def circumstances(trial: AnalysedTrial) -> list[str]:
    """Returns what else the trial saved that explains a violation."""
    found, summary = [], trial.summary
    lagging = [fault.target for fault in summary.faults if fault.fired and fault.standby == "async"]
    if lagging:
        found.append(f"{listed(dict.fromkeys(lagging))} failed over to an asynchronous standby")
    if summary.lost_writes:
        found.append(f"the stores lost {counted(summary.lost_writes, 'acknowledged write')}")
    if summary.losses and summary.losses.silent:
        found.append(f"{counted(summary.losses.silent, 'broken operation')} would show in no on-call query")
    for store, api in summary.apis.items():
        if api.applied_twice and not api.idempotent:
            found.append(f"{store} ignores idempotency keys, and was asked again")
        found += [
            f"{counted(count, 'call')} to {store} never succeeded: {cause}"
            for cause, count in api.failing.items()
        ]
    if summary.lock and summary.lock.expired:
        found.append(f"the lock expired under {counted(summary.lock.expired, 'holder')}")
    return found


def suspects_text(trial: AnalysedTrial) -> str:
    """Returns which operations could have broken an invariant whose rows name none, or why none is known."""
    suspects = trial.summary.suspects
    broken = [each for each in trial.summary.invariants if each.holds is False]
    if not suspects or all(each.op_ids for each in broken):
        return ""
    some = f"{counted(suspects.count, 'operation')}, such as {listed(suspects.examples)}"
    if suspects.count == len(suspects.examples):
        some = listed(suspects.examples)
    if suspects.basis == "violation":
        return f"The invariant may have been broken by {some}, which the audit found damaged."
    if suspects.basis == "no-key":
        return "Every operation was whole, and no step has a key that would show which ones met on a row."
    if suspects.count:
        return f"Every operation was whole. Could be at fault: {some}, which used a key while another did."
    return "Every operation was whole, and no two used a key at once, so look at the steps' own SQL."


def examples(trial: AnalysedTrial) -> list[str]:
    """Returns an operation for each thing that the audit found."""
    summary = trial.summary
    named = [op_id for each in summary.invariants for op_id in each.op_ids[:1]]
    found = [*(group.example for group in summary.remains), *named]
    return list(dict.fromkeys(found)) or (summary.suspects.examples[:1] if summary.suspects else [])


def crash_command(trial: AnalysedTrial, start: Path | None) -> str:
    """Returns the command that crashes the user's service at this trial's point again."""
    scenario = trial.folder / "scenario.toml"
    path = relative(scenario, start) if start else str(scenario)
    point = crash_label(str(trial.trial.settings["point"]), trial.trial.transaction)
    return shlex.join(["indoubt", "crash", f"./{path}" if path.startswith("-") else path, "--point", point])


def commands(trials: Sequence[AnalysedTrial], start: Path | None) -> Code:
    """Returns the commands that explain and replay these trials, for a shell in `start` or in this folder."""

    def path(target: Path) -> str:
        return relative(target, start) if start else str(target)

    lines, needs = [], []
    for trial in trials:
        lines += [explain_command(trial.folder, op_id, start) for op_id in examples(trial)]
        if start and not trial.folder.resolve().is_relative_to(start.resolve()):
            run = path(trial.folder.parents[1])
            needs.append(f"They need the run's folder, {run}, which the report does not include.")
        if not (scenario := trial.folder / "scenario.toml").exists():
            needs.append("A trial whose scenario was not saved cannot be run again.")
            continue
        dashes = ["--"] if path(scenario).startswith("-") else []
        again = shlex.join(["indoubt", "run", *dashes, path(scenario)])
        lines.append(crash_command(trial, start) if trial.trial.crash else again)
        if trial.trial.own:
            needs.append("Running it again needs your service, and the variables that its commands use.")
    if servers := dict.fromkeys(name for trial in trials for name in trial.inputs.addresses):
        needs.append(f"To use your own {listed(servers, len(servers))} again, give each URL.")
    designs = design_names(trial.design for trial in trials)
    caption = [f"These run a violated trial of {designs} again."]
    if any(map(examples, trials)):
        can_run = any((trial.folder / "scenario.toml").exists() for trial in trials)
        and_run = ", and run its trial again" if can_run else ""
        caption = [f"These show a broken operation of {designs} step by step{and_run}."]
    if start:
        caption.append("Run them in the folder of this report.")
    caption += dict.fromkeys(needs)
    return Code(" ".join(caption), lines)

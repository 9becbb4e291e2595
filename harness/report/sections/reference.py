"""How far the evidence goes, the settings behind the figures, and the report's words."""

from collections.abc import Sequence

from harness.analysis.judging.decision import Decision
from harness.analysis.judging.repeats import planned_faults
from harness.analysis.judging.study import Study
from harness.analysis.wording import as_written, listed
from harness.report import cells, evidence
from harness.report.cells import Row
from harness.report.document import Block, Cell, Points, Section, table

_MOST_REASONS = 6
_WORDS = {
    "Operation": "One client request: one run of a transaction across the stores.",
    "Trial": "One protocol at one setting, once, on fresh databases.",
    "Control": "A protocol or variant that is unsafe on purpose, to show that the audit catches it.",
    "Bystander": "An ordinary transaction on one store, outside the protocol, that uses the same rows.",
    "Goodput": "Replies of committed per second, in the measured window (which leaves out warm-up).",
    "Success": "The share of scheduled operations that were committed, or rejected by a business rule.",
    "Reply": "From an operation's scheduled start to the client's final answer.",
    "Settle": "From its scheduled start to the last store's final state.",
    "Lock time": "The longest that an operation held its locks in any one store.",
    "In doubt": "From its first branch prepared to its last finished: locks are held, the outcome unapplied.",
    "Exposed": "From the first store's visible change to the last store's commit or undo.",
    "p50, p99": "The time within which 50% or 99% of operations finished.",
    "Torn read": "A read across stores that saw an operation half done.",
}


def trust(study: Study, decision: Decision) -> Section:
    rows = [
        cells.trial_identity(study, entry) | {"Warning": "\n".join(entry.summary.warnings)}
        for entry in study.entries
        if entry.summary.warnings
    ]
    reasons = [Cell(reason) for reason in decision.exit_reasons]
    if len(reasons) > _MOST_REASONS:
        reasons[_MOST_REASONS - 1 :] = [Cell(f"summary.json lists {len(reasons) - _MOST_REASONS + 1} more.")]
    blocks: list[Block] = [
        Points(f"Why the exit status is {decision.exit_status}", reasons),
        evidence.checks(study),
        evidence.untested(study),
        *table("warnings", "Warnings, by trial", rows),
    ]
    return Section("warnings", "Checks and gaps", "How far does the evidence go?", blocks)


def settings(study: Study, folders: Sequence[str]) -> Section:
    def merged(records: list[dict[str, str]]) -> list[Cell]:
        keys = dict.fromkeys(key for record in records for key in record)
        values = {key: dict.fromkeys(record[key] for record in records if key in record) for key in keys}
        return [Cell(listed(found, 8, "; "), key) for key, found in values.items()]

    def pairs(name: str, title: str, found: list[Cell], caption: str = "") -> list[Block]:
        rows: list[Row] = [{"Key": cell.note, "Value": cell.text} for cell in found]
        return [*table(name, title, rows, caption)]

    scenario = [
        {key: as_written(value) for key, value in entry.trial.scenario.items() if value not in (None, [], {})}
        | ({"fault": planned_faults(entry.trial)} if entry.trial.scenario.get("fault") else {})
        for entry in study.entries
    ]
    servers = [
        {
            f"{server}: {key}": value
            for server, found in run.server_settings.items()
            for key, value in found.items()
        }
        for run in study.runs
    ]
    caption = "The same for every protocol. Timeouts, leases and intervals largely set the recovery times."
    runs = [
        Cell(f"{folder}, started {run.started}", f"run {number}")
        for number, (run, folder) in enumerate(zip(study.runs, folders, strict=True), 1)
    ]
    blocks = [
        *pairs("runs", "Runs", runs if runs[1:] else [], "Each one's folder, from this report's."),
        *pairs("scenario", "Scenario and tuning", merged(scenario), caption),
        *pairs("servers", "Servers", merged(servers), "As each server reported them."),
        *pairs(
            "versions", "Versions and machine", merged([run.versions | run.machine for run in study.runs])
        ),
    ]
    return Section("settings", "Settings", "Which settings and versions were used?", blocks)


def words() -> Section:
    return Section(
        "words",
        "Words",
        "What do the words mean?",
        [Points("", [Cell(meaning, word) for word, meaning in _WORDS.items()])],
    )

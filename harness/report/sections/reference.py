"""How far the evidence goes, and the settings behind the figures."""

from collections.abc import Mapping, Sequence

from harness.analysis.decide.decision import Decision
from harness.analysis.evidence import EVIDENCE
from harness.analysis.figures import pool
from harness.analysis.labels import planned_faults
from harness.analysis.study import Study
from harness.analysis.wording import as_written, counted, listed
from harness.report.document import Block, Row, Section, Table, design_cell, points, table
from harness.report.words.caveats import exit_text
from harness.report.words.conditions import trial_name, trial_setting
from harness.report.words.figures import amount, heading


def checks(decision: Decision) -> Section:
    study = decision.study
    rows: list[Row] = [
        {
            "Trial": trial_name(study, trial),
            "Design": design_cell(trial.design),
            "Setting": trial_setting(study, trial),
            "Warning": "\n".join(trial.summary.warnings),
        }
        for trial in study.trials
        if trial.summary.warnings
    ]
    reasons = [exit_text(study, reason) for reason in decision.exit_reasons]
    blocks: list[Block] = [
        *points(f"Why the exit status is {decision.exit_status}", reasons),
        *points("The harness itself", _harness(study)),
        *table("warnings", "Warnings, by trial", rows),
    ]
    return Section("warnings", "Checks", "Did the run go as planned?", blocks)


def _harness(study: Study) -> list[str]:
    found = []
    faults = [fault for each in study.trials for fault in each.trial.faults if fault.fired is not None]
    if faults:
        hit = [fault for fault in faults if fault.fired and not fault.met_nothing]
        found.append(f"{len(hit):,} of {counted(len(faults), 'fault')} fired and met traffic.")
    for name in ("generator_lag", "machine_busy"):
        if figure := pool(EVIDENCE[name], study.trials):
            found.append(f"{heading(figure.measure)}: {amount(figure.measure, figure.value)}.")
    return found


def settings(study: Study, folders: Sequence[str]) -> Section:
    runs = {
        f"run {number}": f"{folder}, started {run.started}"
        for number, (run, folder) in enumerate(zip(study.runs, folders, strict=True), 1)
    }
    scenario = [
        {key: as_written(value) for key, value in each.trial.scenario.items() if value not in (None, [], {})}
        | ({"fault": planned_faults(each.trial)} if each.trial.scenario.get("fault") else {})
        for each in study.trials
    ]
    servers = [
        {f"{name}: {key}": value for name, own in run.server_settings.items() for key, value in own.items()}
        for run in study.runs
    ]
    caption = "Every value that any trial had. Timeouts, leases and intervals largely set the recovery times."
    blocks = [
        *_pairs("runs", "Runs", [runs] if len(runs) > 1 else [], "Each one's folder, from this report's."),
        *_pairs("scenario", "Scenario and tuning", scenario, caption),
        *_pairs("servers", "Servers", servers, "As each server reported them."),
        *_pairs("versions", "Versions", [run.versions for run in study.runs]),
    ]
    return Section("settings", "Settings", "Which settings and versions were used?", blocks)


def _pairs(name: str, title: str, records: Sequence[Mapping[str, str]], caption: str = "") -> list[Table]:
    values: dict[str, dict[str, None]] = {}
    for record in records:
        for key, value in record.items():
            values.setdefault(key, {})[value] = None
    rows: list[Row] = [{"Key": key, "Value": listed(own, 8, "; ")} for key, own in values.items()]
    return table(name, title, rows, caption)

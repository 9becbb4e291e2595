"""The commands that a report prints. Each runs as printed in the folder `start`, by default this one."""

import shlex
from pathlib import Path

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import Study
from harness.analysis.reading.locating import explain_command, relative


def broken(study: Study) -> list[Entry]:
    """The trials with a violation, the surprises first."""
    found = [entry for entry in study.entries if entry.summary.verdict == "violated"]
    return sorted(found, key=lambda entry: (entry.summary.expected, entry.trial.control))


def explain_commands(entry: Entry, start: Path | None = None) -> list[str]:
    """One for each kind of violation."""
    examples = [op_ids[0] for op_ids in entry.summary.violation_examples.values()]
    return [explain_command(entry.folder, op_id, start) for op_id in examples]


def replay_command(entry: Entry, start: Path | None = None) -> str | None:
    """None for a trial whose scenario was not kept."""
    scenario = entry.folder / "scenario.toml"
    if not scenario.exists():
        return None
    path = relative(scenario, start) if start else str(scenario)
    return shlex.join(["indoubt", "run", *["--"] * path.startswith("-"), path])


def for_violations(study: Study, start: Path | None = None) -> list[str]:
    """For each trial with a violation, those that explain it and then the one that replays it."""
    lines = (line for e in broken(study) for line in (*explain_commands(e, start), replay_command(e, start)))
    return list(filter(None, lines))

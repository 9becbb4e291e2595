"""The commands that a report prints. Each runs as printed in the folder `start`, by default this one."""

import shlex
from pathlib import Path

from harness.analysis.explain import offenders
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
    examples += [op_id for i in entry.trial.evidence.invariants for op_id in offenders(entry.folder, i)[:1]]
    return [explain_command(entry.folder, op_id, start) for op_id in dict.fromkeys(examples)]


def replay_command(entry: Entry, start: Path | None = None) -> str | None:
    """None for a trial whose scenario was not kept."""
    scenario = entry.folder / "scenario.toml"
    if not scenario.exists():
        return None
    path = relative(scenario, start) if start else str(scenario)
    return shlex.join(["indoubt", "run", *["--"] * path.startswith("-"), path])


def for_violations(study: Study, start: Path | None = None, most: int = 12) -> list[str]:
    """For the first `most` trials with a violation, those that explain it and the one that replays it."""
    lines = (
        line for e in broken(study)[:most] for line in (*explain_commands(e, start), replay_command(e, start))
    )
    return list(filter(None, lines))

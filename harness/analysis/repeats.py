"""Which trials are repeats of each other."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from harness.analysis.entry import Entry
from harness.analysis.wording import as_written
from harness.history import Run, Trial

# These say which trials there are, not what any one of them was like.
PLAN_KEYS = ("seed", "repeat", "protocols", "about", "baselines", "expect_violation")


def label(runs: Sequence[Run], entries: Sequence[Entry]) -> dict[Entry, dict[str, Any]]:
    """Trials of joined runs are repeats of each other only if nothing was set differently."""
    named = len({runs[entry.run].scenario for entry in entries}) > 1
    labels = {
        entry: ({"scenario": runs[entry.run].scenario} if named else {}) | entry.trial.settings
        for entry in entries
    }
    alike = defaultdict(list)
    for entry in entries:
        alike[identity(labels[entry])].append(entry)
    for same in alike.values():
        by_run = {entry.run: _conditions(entry.trial) for entry in reversed(same)}
        for key in sorted({key for conditions in by_run.values() for key in conditions}):
            if len({as_written(conditions.get(key)) for conditions in by_run.values()}) > 1:
                for entry in same:
                    labels[entry][key] = by_run[entry.run].get(key)
    return labels


def identity(labels: dict[str, Any]) -> str:
    return as_written(sorted(labels.items()))


def planned_faults(trial: Trial) -> str:
    """The scenario's own faults, in the words of its file."""

    def words(fault: dict[str, Any]) -> str:
        leads = {"kind": "", "target": "", "from": "from ", "by": "by ", "point": "at ", "at": "after "}
        return " ".join(
            f"{lead}{fault[key]}" for key, lead in (leads | {"for": "for "}).items() if key in fault
        )

    return "; ".join(map(words, trial.scenario.get("fault") or []))


def _conditions(trial: Trial) -> dict[str, Any]:
    keys = {key: value for key, value in trial.scenario.items() if key not in PLAN_KEYS}
    keys["fault"] = None if "point" in trial.settings else planned_faults(trial) or "none"
    slo = {f"slo.{name}": limit for name, limit in trial.slo.items()}
    return slo | keys | {"workload": trial.workload}

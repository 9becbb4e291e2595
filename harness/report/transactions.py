"""Which of a workload's transactions a run sent."""

from harness.analysis.wording import listed
from harness.runfolder.records import KindRecord, Trial


def used(trial: Trial) -> list[KindRecord]:
    """A crash matrix adds transactions of its own, to reach its points. Those are not counted."""
    off = _switched_off(trial)
    return [kind for kind in trial.kinds if kind.name not in off and not kind.name.startswith("arranged: ")]


def left_out(trials: list[Trial], workload: str) -> str:
    """A sentence to follow the workload's description, which still speaks of all its transactions."""
    each = [_switched_off(trial) for trial in trials if trial.workload == workload]
    names = list(dict.fromkeys(name for off in each for name in off))
    who = "This run" if all(len(off) == len(names) for off in each) else "Some trials"
    return f"{who} left out {listed(names, 3)}." if names else ""


def _switched_off(trial: Trial) -> list[str]:
    return [kind.name for kind in trial.kinds if trial.scenario.get(f"transaction.{kind.name}.weight") == 0]

"""The faults and points that the panel offers for the trials that are running."""

from collections.abc import Sequence
from typing import Any

from harness.faults.table import FAULTS
from harness.runner.matrix import within_reach
from harness.runner.trial import LiveTrial
from harness.scenario.model import Fault
from harness.scenario.wire_points import wire_points


def offers(trials: Sequence[LiveTrial]) -> dict[str, Any]:
    """Returns the kinds of fault for each target, and the points that some trial can reach."""
    kinds: dict[str, set[str]] = {}
    points: dict[str, dict[str, Any]] = {}
    for trial in trials:
        schedule = trial.fault_schedule
        for target, offered in schedule.offers().items():
            kinds.setdefault(target, set()).update(k for k in offered if schedule.applies(Fault(k, target)))
        for name, takes in _points(trial).items():
            entry = points.setdefault(name, {"name": name, "protocols": [], "takes": takes})
            entry["protocols"].append(trial.plan.design)
            entry["takes"] = entry["takes"] and takes
    return {
        "keys": {kind: _keys(kind) for kind in FAULTS},
        "without_length": {name: kind.without_length for name, kind in FAULTS.items()},
        "targets": [
            {"name": target, "kinds": sorted(found, key=list(FAULTS).index)}
            for target, found in kinds.items()
        ],
        "points": sorted(points.values(), key=lambda each: (bool(each["takes"]), -len(each["protocols"]))),
    }


def lasts(kind: str) -> bool:
    """Whether a fault has a length. One that is aimed at a single call strikes once."""
    return not FAULTS[kind].on_next_call


def _points(trial: LiveTrial) -> dict[str, str]:
    """Each point within the workload's reach, with what has to happen first."""
    on_wire = wire_points(trial.plan.setting.workload, first_only=True) if trial.deployment.taps else []
    return dict.fromkeys(on_wire, "") | within_reach(trial.plan)


def _keys(kind: str) -> list[str]:
    """Those that only some kinds take."""
    keys = FAULTS[kind].keys
    taken = {"from": keys.between, "by": keys.sized, "for": lasts(kind)}
    return [key for key in taken if taken[key]]

"""What two runs did not have in common: workload, scenario keys, versions, servers and machine."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from harness.analysis.comparing.matching import Pair, Subject
from harness.analysis.labels import planned_faults


class Differing(NamedTuple):
    key: str
    before: Any  # None where that run lacks it
    after: Any


def differences(pairs: Sequence[Pair]) -> Iterator[Differing]:
    for before, after in pairs:
        saved = [_workload(subject) for subject in (before, after)]
        ours, theirs = saved if all(saved) else ({}, {})
        yield from _differing(_fixed(before, ours), _fixed(after, theirs))
    for before, after in pairs:
        ours, theirs = _surroundings(before), _surroundings(after)
        # A run records only the servers and libraries that its protocols use.
        yield from _differing(*({key: own[key] for key in ours if key in theirs} for own in (ours, theirs)))


def _fixed(subject: Subject, workload: Mapping[str, Any]) -> dict[str, Any]:
    """The workload and the scenario's keys, without those that a search chose trial by trial."""
    trial, limit = subject.first.trial, subject.limit
    keys = {
        **workload,
        "scenario": subject.run.scenario,
        "protocol": trial.protocol,
        **trial.scenario,
        "fault": planned_faults(trial) or None,
    }
    if not limit:
        return keys
    span = {f"search.{limit.range.key}": [limit.range.easy, limit.range.hard]}
    return {key: keys[key] for key in keys if not key.endswith((limit.range.key, "load.duration"))} | span


def _surroundings(subject: Subject) -> dict[str, Any]:
    run = subject.run
    return {
        **{f"version of {name}": version for name, version in run.versions.items()},
        **{f"machine's {name}": value for name, value in run.machine.items()},
        **{f"{name}'s {key}": own[key] for name, own in run.server_settings.items() for key in own},
    }


def _workload(subject: Subject) -> dict[str, Any]:
    saved = subject.first.inputs.workload or {}
    return {key: value for key, value in saved.items() if key.split(".")[0] not in ("name", "variant")}


def _differing(base: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Differing]:
    return (
        Differing(key, base.get(key), new.get(key))
        for key in {**base, **new}
        if base.get(key) != new.get(key)
    )

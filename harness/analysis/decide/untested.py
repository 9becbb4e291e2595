"""What a study did not try, and so cannot speak for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from coordinators.engines import traits
from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.safety import Safety
from harness.analysis.evidence import EVIDENCE
from harness.analysis.study import Study

DISTANCE_KEY = re.compile(r"network\.(local_)?rtt|server\..+\.rtt")


@dataclass(frozen=True)
class Untested:
    kind: Literal[
        "power-loss",
        "server-crash",
        "failover",
        "others-failover",  # of the servers that are `names`
        "async-failover",
        "lossy-failover",  # an asynchronous standby took over, and by chance had every write
        "faults",  # of any kind, under the designs that are `names`
        "fault-kinds",  # the `faults`
        "others-faults",  # the `faults`, which struck other designs than those that are `names`
        "crashes",  # at every point of the designs that are `names`
        "some-points",  # of `safety`'s design
        "where-broken",  # the designs that are `names`, at the settings of `trials`
        "distance",
        "speed",
        "not-modelled",  # the `names` are the user's own list
    ]
    names: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()  # by kind
    safety: Safety | None = None
    trials: tuple[AnalysedTrial, ...] = ()


def untested(study: Study, options: Sequence[Safety]) -> Iterator[Untested]:
    """Yields what was not tried under these designs."""
    ran = [each for each in options if each.trials]
    trials = [trial for each in ran for trial in each.trials]
    struck = [fault for each in trials for fault in each.trial.faults if fault.fired]
    yield Untested("power-loss")
    if struck and not any(map(EVIDENCE["server_crashes"].read, trials)):
        yield Untested("server-crash")
    standbys = {fault.standby for fault in struck if fault.standby}
    if not standbys:
        yield Untested("failover")
    elif standbys == {"sync"}:
        yield Untested("async-failover")
    elif not any(each.summary.lost_writes for each in trials if _failed_over_asynchronously(each)):
        yield Untested("lossy-failover")
    if standbys and (servers := _never_failed_over(trials)):
        yield Untested("others-failover", servers)
    if spared := [each.design for each in ran if not any(map(was_struck, each.trials))]:
        yield Untested("faults", tuple(spared))
    kinds = dict.fromkeys(kind for run in study.runs for kind in run.fault_kinds if kind != "failover")
    if struck and (others := [kind for kind in kinds if all(fault.kind != kind for fault in struck)]):
        yield Untested("fault-kinds", faults=tuple(others))
    yield from _others_faults({fault.kind for fault in struck}, ran)
    if never := [each.design for each in ran if not each.points and not each.crashed]:
        yield Untested("crashes", tuple(never))
    for each in ran:
        if each.design not in never and (each.points is None or each.crashed < each.points):
            yield Untested("some-points", safety=each)
    yield from _where_broken(study, ran)
    if not any(map(distances, trials)):
        yield Untested("distance")
    if trials and set(trials) <= set(study.crashes):
        yield Untested("speed")
    if missing := dict.fromkeys(text for run in study.runs for text in run.not_modelled):
        yield Untested("not-modelled", tuple(missing))


def _others_faults(kinds: set[str], options: Sequence[Safety]) -> list[Untested]:
    spared: dict[tuple[str, ...], list[str]] = {}
    for each in options:
        own = {fault.kind for trial in each.trials for fault in trial.trial.faults if fault.fired}
        if own and kinds - own:
            spared.setdefault(tuple(sorted(kinds - own)), []).append(each.design)
    return [Untested("others-faults", tuple(names), faults) for faults, names in spared.items()]


def _where_broken(study: Study, options: Sequence[Safety]) -> list[Untested]:
    """Returns the designs that may be safe only because they were not tried where another broke."""
    broken = [each for each in study.comparisons if any(own.verdict == "violated" for own in each.candidates)]
    absent: dict[tuple[AnalysedTrial, ...], list[str]] = {}
    for design in (each.design for each in options if each.verdict != "violated"):
        ran = [each for each in broken if design in each.repeats and each.repeats[design].ran]
        if missed := tuple(each.trials[0] for each in broken if each not in ran):
            absent.setdefault(missed, []).append(design)
    return [Untested("where-broken", tuple(names), trials=trials) for trials, names in absent.items()]


def distances(trial: AnalysedTrial) -> list[str]:
    """Returns the keys by which a network delay was added."""
    keys = trial.trial.scenario
    return [key for key in keys if DISTANCE_KEY.fullmatch(key) and re.search("[1-9]", str(keys[key]))]


def _never_failed_over(trials: Sequence[AnalysedTrial]) -> tuple[str, ...]:
    lost = {fault.target for each in trials for fault in each.trial.faults if fault.fired and fault.standby}
    servers = {name: engine for each in trials for name, engine in each.trial.servers.items()}
    return tuple(name for name, engine in servers.items() if traits(engine).has_standby and name not in lost)


def _failed_over_asynchronously(trial: AnalysedTrial) -> bool:
    return any(fault.fired and fault.standby == "async" for fault in trial.trial.faults)


def was_struck(trial: AnalysedTrial) -> bool:
    return any(fault.fired for fault in trial.trial.faults)

"""The load, the distance and the faults under which trials ran."""

from collections.abc import Collection, Sequence
from typing import Any

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.untested import DISTANCE_KEY, distances
from harness.analysis.study import Study
from harness.analysis.summary import Recovery
from harness.analysis.wording import as_written, counted, listed
from harness.report.words.keys import key_name, key_phrase, key_value, setting_name, size
from harness.report.words.numbers import brief, number

_LOADS = ("load.rate", "load.clients", "load.replay.speed")
_SHORTEST_FAULT_S = 0.05  # a shorter one has no length worth telling


def trial_setting(study: Study, trial: AnalysedTrial) -> str:
    labels = study.labels[trial]
    return setting_name(labels | {"point": trial.trial.crash_point} if "point" in labels else labels, trial)


def trial_name(study: Study, trial: AnalysedTrial) -> str:
    """Returns "trial 3", and in a join "trial 3 of run 2"."""
    run = f" of run {trial.run + 1}" if len(study.runs) > 1 else ""
    return f"trial {trial.trial.number}{run}"


def places_text(study: Study, trials: Sequence[AnalysedTrial], most: int = 3) -> str:
    """Returns the settings of these trials in quotes, or nothing if they have no names."""
    names = dict.fromkeys(trial_setting(study, trial) for trial in trials)
    return listed((f"“{name}”" for name in names if name), most)


def variants_text(trials: Sequence[AnalysedTrial]) -> str:
    """Returns the variants of these trials, in quotes."""
    return listed(dict.fromkeys(f"“{each.trial.scenario.get('variant') or 'none'}”" for each in trials))


def share_of_trials(some: int, every: int) -> str:
    if some < every:
        return f"{some:,} of {every:,} trials"
    return {1: "its one trial", 2: "both its trials"}.get(every, f"all {every:,} of its trials")


def load_text(trial: AnalysedTrial) -> str:
    keys, rate = trial.trial.scenario, trial.trial.rate_per_s
    if rate is None:
        return counted(keys["load.clients"], "client") if "load.clients" in keys else "a closed loop"
    if "load.replay.file" in keys:
        return f"a replay of {keys['load.replay.file']}, {number(rate)}/s on average"
    return f"{rate:,.6g} operation{'' if rate == 1 else 's'}/s"


def fault_text(fault: Recovery, with_length: bool = True) -> str:
    text = (fault.words or f"the {fault.kind} of {fault.target} struck") + fault.at_point
    if with_length and fault.down_s and fault.down_s >= _SHORTEST_FAULT_S:
        return f"{text}, for {brief(float(f'{fault.down_s * 1000:.2g}'))}"
    return text


def faults_text(trials: Sequence[AnalysedTrial]) -> str:
    """Returns the faults that struck, or nothing. A length is given where it was the same each time."""
    if chaos := next((each for each in trials if each.trial.scenario.get("chaos.every")), None):
        every = key_value("chaos.every", chaos.trial.scenario["chaos.every"], chaos)
        return f"random faults struck, one every {every}"
    alike: dict[str, set[str]] = {}
    for fault in (fault for trial in trials for fault in trial.summary.faults if fault.fired):
        alike.setdefault(fault_text(fault, with_length=False), set()).add(fault_text(fault))
    return "; ".join(texts.pop() if len(texts) == 1 else bare for bare, texts in alike.items())


def held_fixed(
    study: Study, trials: Sequence[AnalysedTrial], apart: Collection[str], *, with_faults: bool = True
) -> list[str]:
    """Returns a phrase for each condition of these trials that decides a result, but for the keys `apart`."""
    ran = [trial for trial in trials if trial.ran]
    if not ran:
        return []
    far = [key for trial in ran for key in distances(trial)]
    found = [] if set(apart) & set(_LOADS) else [" or ".join(dict.fromkeys(map(load_text, ran)))]
    if not far and not any(map(DISTANCE_KEY.fullmatch, apart)):
        found.append("no added distance")
    for key in dict.fromkeys([*far, *_telling_keys(study)]):
        values = [_value(trial, key) for trial in ran]
        if key in apart or key in _LOADS or all(value is None or size(value) == 0 for value in values):
            continue
        if len(set(map(as_written, values))) == 1:
            found.append(key_phrase(key, values[0], ran[0]))
        elif key in far:
            found.append(f"{key_name(key, ran[0])} as in each design")
    struck = faults_text(ran)
    return [*found, struck] if struck and with_faults else found


def _telling_keys(study: Study) -> list[str]:
    """Returns the keys that some case of the study varies, and the workload if cases differ in it."""
    timed = [each for each in study.trials if study.runs[each.run].command != "crash"]
    keys = dict.fromkeys(key for each in timed for key in each.trial.settings if key != "case")
    several = len({each.trial.workload for each in timed}) > 1
    return ["workload", *keys] if several else list(keys)


def _value(trial: AnalysedTrial, key: str) -> Any:
    return trial.trial.workload if key == "workload" else trial.trial.scenario.get(key)

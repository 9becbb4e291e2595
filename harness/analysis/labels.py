"""The labels that tell settings apart. Trials stand side by side only if their labels are the same."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.wording import as_written, listed
from harness.runfolder.records import Run, Trial

Labels = dict[str, Any]
Facts = Mapping[str, Any]

# These say which trials there are, not what any one of them was like.
PLAN_KEYS = ("seed", "repeat", "protocols", "about", "baselines", "expect_violation", "not_modelled")
_MOST_NAMED = 3


def label(runs: Sequence[Run], trials: Sequence[AnalysedTrial]) -> dict[AnalysedTrial, Labels]:
    """Each trial's case and swept keys, and whatever else differs between the runs that have those."""
    named = len({runs[each.run].scenario for each in trials}) > 1
    labels = {
        each: ({"scenario": runs[each.run].scenario} if named else {}) | each.trial.settings
        for each in trials
    }
    for same in _alike(labels):
        differing = _between_runs(same, lambda each: _conditions(each.trial))
        for each in same:
            labels[each] |= {key: by_run.get(each.run) for key, by_run in differing.items()}
    for same in _alike(labels):
        servers, workloads = _servers(runs, same), _workloads(runs, same)
        for each in same:
            labels[each] |= servers[each.run] | workloads[each]
    return labels


def identity(labels: Labels) -> str:
    return as_written(sorted(labels.items()))


def differing_workloads(trials: Sequence[AnalysedTrial]) -> dict[str, dict[int, Any]]:
    """The keys in which the runs of these trials saved different workloads, with each run's value."""
    saved = [each for each in trials if each.ran and each.inputs.workload is not None]
    return _between_runs(saved, lambda each: each.inputs.workload or {})


def planned_faults(trial: Trial) -> str:
    """The scenario's own faults, in the words of its file."""
    leads = {
        "kind": "",
        "target": "",
        "from": "from ",
        "by": "by ",
        "point": "at ",
        "at": "after ",
        "for": "for ",
    }
    return "; ".join(
        " ".join(f"{lead}{fault[key]}" for key, lead in leads.items() if key in fault)
        for fault in trial.scenario.get("fault") or []
    )


def _alike(labels: Mapping[AnalysedTrial, Labels]) -> list[list[AnalysedTrial]]:
    found = defaultdict(list)
    for trial, own in labels.items():
        found[identity(own)].append(trial)
    return list(found.values())


def _differing(records: Collection[Facts]) -> list[str]:
    keys = sorted({key for record in records for key in record})
    return [key for key in keys if len({as_written(record.get(key)) for record in records}) > 1]


def _between_runs(
    trials: Sequence[AnalysedTrial], facts_of: Callable[[AnalysedTrial], Facts]
) -> dict[str, dict[int, Any]]:
    """The facts in which runs differ, with each run's value. What only tells designs apart is left out."""
    if len({each.run for each in trials}) < 2:
        return {}
    firsts: dict[tuple[int, str], AnalysedTrial] = {}
    for each in trials:
        firsts.setdefault((each.run, each.design), each)
    facts = {place: facts_of(each) for place, each in firsts.items()}
    by_run = {run: [own for (index, _), own in facts.items() if index == run] for run, _ in facts}
    of_designs = {"protocol", *(key for each in firsts.values() for key in each.trial.design_keys)}
    of_designs.update(key for own in by_run.values() for key in _differing(own))
    found = {
        key: {run: own[0].get(key) for run, own in by_run.items()}
        for key in _differing([own[0] for own in by_run.values()])
        if key not in of_designs
    }
    for design in dict.fromkeys(name for _, name in facts):  # one name may stand for two things
        versions = {run: own for (run, name), own in facts.items() if name == design}
        for key in _differing(versions.values()):
            found.setdefault(key, {run: own.get(key) for run, own in versions.items()})
    return found


def _conditions(trial: Trial) -> Facts:
    keys = {key: value for key, value in trial.scenario.items() if key not in PLAN_KEYS}
    keys["fault"] = None if "point" in trial.settings else planned_faults(trial) or "none"
    slo = {f"slo.{name}": limit for name, limit in trial.slo.items()}
    return slo | keys | {"workload": trial.workload, "protocol": trial.protocol}


def _workloads(runs: Sequence[Run], trials: Sequence[AnalysedTrial]) -> dict[AnalysedTrial, Labels]:
    """Labels for workloads that differ. SQL is too long for one, so it names the first run that had it."""
    ran = [each for each in trials if each.ran]  # the others saved no workload, and have no figure to pool
    firsts: dict[tuple[int, str], AnalysedTrial] = {}
    for each in ran:
        if each.inputs.workload is not None:
            firsts.setdefault((each.run, each.design), each)
    saved = {run for run, _ in firsts}
    differing = differing_workloads(trials)
    parts, places = list(differing), {}
    for each in trials:
        first = firsts.get((each.run, each.design), each)
        own, usual = each.inputs.workload, first.inputs.workload
        if each.run not in saved:
            places[each] = f"not saved in run {each.run + 1}"
        elif own and usual and own != usual and runs[each.run].command != "crash":
            # It was copied in. Only a crash matrix shapes the workload to each trial.
            parts += _differing([own, usual])
            places[each] = f"as in trial {each.trial.number} of run {each.run + 1}"
        else:
            same = (r for r in saved if all(by.get(r) == by.get(each.run) for by in differing.values()))
            places[each] = f"as in run {min(same) + 1}"
    if len({places[each] for each in ran}) < 2:
        return {each: {} for each in trials}
    key = f"the workload's {listed(dict.fromkeys(parts), 3)}" if parts else "the workload"
    return {each: {key: place} for each, place in places.items()}


def _servers(runs: Sequence[Run], trials: Sequence[AnalysedTrial]) -> dict[int, Labels]:
    """Labels by run. Only runs that used a server or a library can differ in it: 2PC needs no broker."""
    facts: dict[str, dict[int, dict[str, str]]] = defaultdict(dict)
    for index in dict.fromkeys(each.run for each in trials):
        run = runs[index]
        facts["machine"][index] = run.machine
        addresses = {r: at for t in trials if t.run == index for r, at in t.inputs.addresses.items()}
        for name in run.versions | run.server_settings:
            settings = run.server_settings.get(name, {})
            # Only a server that indoubt started reports its file system.
            place = "indoubt" if "data_filesystem" in settings else "you"
            own = {"version": run.versions.get(name, "unknown"), "started by": place}
            facts[name][index] = own | ({"at": addresses[name]} if name in addresses else {}) | settings
    found: dict[int, Labels] = {each.run: {} for each in trials}
    for name, by_run in facts.items():
        differing = _differing(by_run.values())
        if not all("at" in own for own in by_run.values()):
            differing = [key for key in differing if key != "at"]
        if "started by" in differing and len({own.get("data_filesystem") for own in by_run.values()}) == 2:
            differing.remove("data_filesystem")
        differing.sort(key=lambda key: key not in ("version", "started by"))
        for index, own in by_run.items() if differing else ():
            words = [f"{key} {own[key]}" if key in own else f"no {key}" for key in differing[:_MOST_NAMED]]
            if len(differing) > _MOST_NAMED:
                model = next(i for i in by_run if all(by_run[i].get(k) == own.get(k) for k in differing))
                words.append(f"the rest as in run {model + 1}")
            found[index][name] = listed(words)
    return found

"""Which trials are repeats of each other."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from harness.analysis.judging.entry import Entry
from harness.analysis.wording import as_written, listed
from harness.runfolder.history import Run, Trial

# These say which trials there are, not what any one of them was like.
PLAN_KEYS = ("seed", "repeat", "protocols", "about", "baselines", "expect_violation")
_MOST_NAMED = 3


def label(runs: Sequence[Run], entries: Sequence[Entry]) -> dict[Entry, dict[str, Any]]:
    """Trials of joined runs are repeats of each other only if all that they ran with was the same."""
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
        for key in _differing(by_run.values()):
            for entry in same:
                labels[entry][key] = by_run[entry.run].get(key)
    alike.clear()
    for entry in entries:
        alike[identity(labels[entry])].append(entry)
    for same in alike.values():
        servers, workloads = _servers(runs, same), _workloads(runs, same)
        for entry in same:
            labels[entry] |= servers[entry.run] | workloads[entry]
    return labels


def _differing(records: Collection[Mapping[str, Any]]) -> list[str]:
    keys = sorted({key for record in records for key in record})
    return [key for key in keys if len({as_written(record.get(key)) for record in records}) > 1]


def _workloads(runs: Sequence[Run], entries: Sequence[Entry]) -> dict[Entry, dict[str, str]]:
    """SQL is too long for a label, so that names the parts that differ and the first run that had them so."""
    saved = {e.run: e.inputs.workload for e in reversed(entries) if e.inputs.workload is not None}
    parts: dict[Entry, dict[str, str] | None] = {}
    for entry in entries:
        # A crash matrix may shape the workload to each protocol's point.
        own = None if runs[entry.run].command == "crash" else entry.inputs.workload
        parts[entry] = saved.get(entry.run) if own is None else own
    differing = _differing([own for own in parts.values() if own is not None])
    key = f"the workload's {listed(differing, 3)}" if differing else "the workload"
    first: dict[str, Entry] = {}
    found = {}
    for entry, own in parts.items():
        model = first.setdefault(as_written(sorted(own.items()) if own is not None else entry.run), entry)
        copied = own is not None and own != saved[model.run]
        place = f"trial {model.trial.number} of " * copied + f"run {model.run + 1}"
        found[entry] = {key: f"as in {place}" if own is not None else f"not saved in {place}"}
    # A run in which nothing could be tried saved no workload, and has no figure to pool.
    ran = {found[entry][key] for entry in entries if entry.trial.not_applicable is None}
    return found if len(ran) > 1 else {entry: {} for entry in entries}


def _servers(runs: Sequence[Run], entries: Sequence[Entry]) -> dict[int, dict[str, str]]:
    """By run. Only runs that used a server or a library can differ in it: 2PC needs no broker."""
    facts: dict[str, dict[int, dict[str, str]]] = defaultdict(dict)
    for index in dict.fromkeys(entry.run for entry in entries):
        run = runs[index]
        facts["machine"][index] = run.machine
        addresses = {r: at for e in entries if e.run == index for r, at in e.inputs.addresses.items()}
        for name in run.versions | run.server_settings:
            settings = run.server_settings.get(name, {})
            # Only a server that indoubt started reports its file system.
            place = "indoubt" if "data_filesystem" in settings else "you"
            own = {"version": run.versions.get(name, "unknown"), "started by": place}
            facts[name][index] = own | ({"at": addresses[name]} if name in addresses else {}) | settings
    found: dict[int, dict[str, str]] = {entry.run: {} for entry in entries}
    for name, by_run in facts.items():
        differing = _differing(by_run.values())
        if not all("at" in own for own in by_run.values()):
            differing = [key for key in differing if key != "at"]
        if "started by" in differing and len({own.get("data_filesystem") for own in by_run.values()}) == 2:
            differing.remove("data_filesystem")
        differing.sort(key=lambda key: key not in ("version", "started by"))
        for index, own in by_run.items() if differing else ():
            words = [f"{key} {own[key]}" if key in own else f"no {key}" for key in differing]
            model = next(i for i in by_run if all(by_run[i].get(key) == own.get(key) for key in differing))
            rest = [f"the rest as in run {model + 1}"] * (len(words) > _MOST_NAMED)
            found[index][name] = listed(words[:_MOST_NAMED] + rest)
    return found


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

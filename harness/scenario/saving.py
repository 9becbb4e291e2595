"""Scenario documents for a run folder: each loads, and runs the same trials again."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from harness.scenario.changes import CYCLE, REPLAY, Change, apply, flatten, path_of, read_changes
from harness.scenario.designs import DESIGN_KEYS, design_table
from harness.scenario.faults import fault_table
from harness.scenario.grid import CASE_KEYS, MAX_SETTINGS, written
from harness.scenario.model import Design, Fault, Plan
from harness.scenario.setting import nested, setting_document
from workloads.reading import Table

_NOT_TWICE = ("remove", "before", "after", "setup_file")  # changes that a changed workload cannot take again


def with_command_line(
    file: Table,
    base: list[Change],
    given: list[Change],
    chosen: Collection[str],
    listed: Callable[[Table], Collection[str]],
) -> dict[str, Any]:
    """The file with the command line written into it. `listed` gives the designs in a case's `protocols`."""
    if not given and not chosen:
        return dict(file.values)
    document = {
        key: file.values[key] for key in ("about", "baselines", "budget", "not_modelled") if key in file
    }
    tables, overrides = apply([*base, *given], file.source)
    document |= tables | overrides | ({"protocols": list(chosen)} if chosen else {})
    document |= written(file, given)
    cases = []
    for name, case in file.named_tables("case", MAX_SETTINGS).items():
        own = read_changes(case, skip=CASE_KEYS)
        touched = {change.path[0] for change in own}
        kept = [change for change in own if not any(later.hides(change.path) for later in given)]
        kept += [change for change in given if change.path[0] == "fault" and "fault" in touched]
        if any(change.sets_pace for change in given) and any(change.path[:2] == REPLAY for change in kept):
            kept.append(Change(CYCLE, True))
        values = {"name": name, **{change.key: change.value for change in kept}, **written(case, given)}
        if chosen and "protocols" in values:
            values["protocols"] = [name for name in chosen if name in listed(Table(values, file.source))]
        if values.get("protocols") != []:
            cases.append(values)
    return document | ({"case": cases} if cases else {})


def plans_document(plans: Sequence[Plan], *, workload: str, replay: Mapping[str, Any] = {}) -> dict[str, Any]:
    """A scenario that runs these plans, which differ only by design.

    `workload` is the path of their workload file: its `Workload.document` if they `have_one_workload`, and
    else as it was written. `replay` has the keys of its saved rows.
    """
    documents = [
        setting_document(plan.setting, plan.design, workload=workload, replay=replay) for plan in plans
    ]
    in_force = [
        {change.key: change.value for change in flatten(document) if change.path[0] in DESIGN_KEYS}
        | _workload_changes(plan, applied=have_one_workload(plans))
        for plan, document in zip(plans, documents, strict=True)
    ]
    shared = _shared(plans, in_force)
    document = {key: value for key, value in documents[0].items() if key not in DESIGN_KEYS}
    document |= nested({key: value for key, value in shared.items() if path_of(key)[0] in documents[0]})
    document |= {key: value for key, value in shared.items() if path_of(key)[0] not in documents[0]}
    faults = [fault_table(fault) for fault in _shared_faults(plans)]
    document |= {"fault": faults} if faults else {}
    document["protocols"] = [plan.design for plan in plans]
    for plan, keys in zip(plans, in_force, strict=True):
        own = {key: value for key, value in plan.design_keys.items() if key in shared}
        own |= {key: value for key, value in keys.items() if key not in shared}
        design = Design(plan.design, plan.protocol, plan.design_about, own)
        if design != Design(plan.protocol, plan.protocol):
            document.setdefault("design", {})[design.name] = design_table(design)
    return document


def have_one_workload(plans: Sequence[Plan]) -> bool:
    return all(plan.setting.workload.document is plans[0].setting.workload.document for plan in plans)


def _shared(plans: Sequence[Plan], in_force: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The keys that have one value in all the plans whose designs do not set them."""
    shared = {}
    for key in dict.fromkeys(key for keys in in_force for key in keys):
        pairs = zip(plans, in_force, strict=True)
        values = [keys.get(key) for plan, keys in pairs if key not in plan.design_keys]
        if values and values[0] is not None and values.count(values[0]) == len(values):
            shared[key] = values[0]
    return shared


def _shared_faults(plans: Sequence[Plan]) -> list[Fault]:
    """Without those whose target none of the plans has."""
    by_fault = zip(*(plan.setting.faults for plan in plans), strict=True)
    return [same[0] for same in by_fault if not all(fault.for_others for fault in same)]


def _workload_changes(plan: Plan, *, applied: bool) -> dict[str, Any]:
    """If they are `applied` already, only those that say what the design is, and can be made again."""
    changes = plan.setting.workload.overrides
    if not applied:
        return dict(changes)
    own = (key for key in plan.design_keys if key in changes and path_of(key)[-1] not in _NOT_TWICE)
    return {key: changes[key] for key in own if not isinstance(changes[key], list) or len(path_of(key)) > 2}

"""Resolving `when`, once: each combination of steps that can run becomes a kind of operation of its own.

An operation is given its kind as it is drawn. So protocols, recovery and the audit see plain transactions,
and each knows from the kind which steps were to run.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workloads.conditions import (
    Condition,
    Situation,
    When,
    comparable,
    read_condition,
    requirements,
    situations,
    telling_values,
)
from workloads.errors import InputError, one_error
from workloads.model import Kind, Workload
from workloads.reading import Table, fold, shown
from workloads.replay.recording import Recording
from workloads.steps import MAX_STEPS

MAX_BRANCHES = 128  # of one transaction

Params = Mapping[str, Mapping[str, Any]]


def read_branches(
    table: Table, params: Params, compile_kind: Callable[[Table, int], Kind], first_index: int
) -> tuple[list[Kind], dict[When, str]]:
    """A transaction's kinds, and for each branch that cannot be compiled its error.

    That is raised only once some operation is seen to take the branch. The kinds do not depend on what is
    drawn or replayed, so a saved workload always gives the same ones.
    """
    steps = table.named_tables("step", MAX_STEPS)
    own = read_condition(table, params)
    of_steps = {name: read_condition(step, params) for name, step in steps.items()}
    if not own and not any(of_steps.values()):
        return [compile_kind(table, first_index)], {}
    kinds, errors = list[Kind](), dict[When, str]()
    for when in _branches(table, own, of_steps):
        running = [step for name, step in steps.items() if name not in when.skipped]
        if steps and when.skipped and all(step.flag("after_commit") for step in running):
            continue  # nothing is left to commit, so the transaction is not for these operations
        only_those = replace(table, values={**table.values, "step": [step.values for step in running]})
        try:
            with one_error():
                kinds.append(replace(compile_kind(only_those, first_index + len(kinds)), when=when))
        except InputError as error:
            errors[when] = f"{error} ({when.text})"
    compiled = {step.name for kind in kinds for step in kind.transaction.all_steps}
    for name in (name for name in steps if name not in compiled):
        never = f"{steps[name].place('when')}: no operation can run this step"
        raise InputError(next((error for when, error in errors.items() if name not in when.skipped), never))
    return kinds, errors


def _branches(table: Table, own: Condition | None, of_steps: Mapping[str, Condition | None]) -> list[When]:
    """Those with more steps come first."""
    conditions = list(dict.fromkeys(filter(None, (own, *of_steps.values()))))
    sources = (_source(name, telling_values(asked, {})) for name, asked in requirements(conditions).items())
    try:
        found = [each.values for each in situations(conditions, sources) if not own or own.holds(each.values)]
    except ValueError as error:
        raise table.error("step", str(error)) from None
    if len(found) > MAX_BRANCHES:
        raise table.error("step", f"when gives {len(found):,} branches; the limit is {MAX_BRANCHES}")
    found.sort(key=lambda values: [not condition.holds(values) for condition in conditions])
    return [
        When(
            holding=tuple(condition for condition in conditions if condition.holds(values)),
            failing=_worth_saying(conditions, values, found),
            skipped=tuple(name for name, each in of_steps.items() if each and not each.holds(values)),
        )
        for values in found
    ]


def _worth_saying(
    conditions: Sequence[Condition], values: Mapping[str, Any], every: Sequence[Mapping[str, Any]]
) -> tuple[Condition, ...]:
    """The conditions that fail here, but for those that could not hold anyway."""
    when = When(
        tuple(condition for condition in conditions if condition.holds(values)),
        tuple(condition for condition in conditions if not condition.holds(values)),
    )
    for condition in reversed(when.failing):
        shorter = replace(when, failing=tuple(other for other in when.failing if other != condition))
        if sum(map(shorter.takes, every)) == 1:
            when = shorter
    return when.failing


def _source(name: str, values: Sequence[Any]) -> list[Situation]:
    return [Situation({name: value}) for value in values]


def with_reachable_branches(workload: Workload) -> Workload:
    """The workload with no weight on a branch that no operation takes. Each must have one that it can take.

    If a condition names a column, that can be told only once the workload has its recording.
    """
    every = (*(kind.when for kind in workload.kinds), *workload.bad_branches)
    conditions = list(dict.fromkeys(condition for when in every for condition in when.conditions))
    asked = requirements(conditions)
    columns = {
        name: fold(workload.params[name]["column"]) for name in asked if "column" in workload.params[name]
    }
    if not conditions or (columns and not workload.recording):
        return workload
    drawn = [_source(n, telling_values(asked[n], workload.params[n])) for n in asked if n not in columns]
    bounded = [name for name in columns if not all(each.among for each in asked[name])]
    recorded = [_recorded(workload.recording, columns, bounded)] if workload.recording and columns else []
    try:
        found = situations(conditions, [*recorded, *drawn])
    except ValueError as error:
        raise InputError(f"{workload.source}: when: {error}") from None
    for situation in found:
        _check(workload, situation)
    return replace(workload, kinds=tuple(_with_example(kind, found) for kind in workload.kinds))


def _recorded(
    recording: Recording, columns: Mapping[str, str], bounded: Sequence[str]
) -> Iterator[Situation]:
    """`columns` are by parameter, and those in `bounded` must be numbers."""
    seen = set()
    for operation in range(len(recording)):
        cells = tuple(recording.value(column, operation) for column in columns.values())
        if cells not in seen:
            seen.add(cells)
            values = dict(zip(columns, cells, strict=True))
            for name in (
                name for name in bounded if values[name] and isinstance(comparable(values[name]), str)
            ):
                place = f"{recording.place(operation)}, column {shown(columns[name])}"
                raise InputError(
                    f"{place}: {shown(values[name])} is no number, so neither over nor under one"
                )
            yield Situation(values, operation)


def _check(workload: Workload, situation: Situation) -> None:
    row = ""
    if workload.recording and situation.operation is not None:
        row = f"; see {workload.recording.place(situation.operation)}"
    for when, error in workload.bad_branches.items():
        if when.takes(situation.values):
            raise InputError(error + row)
    for bystander in sorted({kind.bystander for kind in workload.kinds if kind.weight}):
        kinds = (kind for kind in workload.kinds if kind.weight and kind.bystander == bystander)
        if not any(kind.when.takes(situation.values) for kind in kinds):
            values = " and ".join(
                f"{n} is {shown(v) if v is not None else 'empty'}" for n, v in situation.values.items()
            )
            what = "bystander" if bystander else "transaction"
            raise InputError(f"{workload.source}: when: no {what} has a step to run where {values}{row}")


def _with_example(kind: Kind, found: Sequence[Situation]) -> Kind:
    example = next((situation for situation in found if kind.when.takes(situation.values)), None)
    return replace(kind, when=replace(kind.when, example=example), weight=kind.weight if example else 0)

"""Why a system cannot run a workload that has API stores."""

from collections.abc import Iterable

from coordinators.model import Action, Step, Transaction
from coordinators.twophase.steps import first_calls
from harness.systems.system import Layout
from workloads.dialects import DIALECTS
from workloads.model import Workload
from workloads.sql_compile import Scope, compile_sql


def no_calling_store(layout: Layout) -> str | None:
    if layout.providers and (layout.inbox or layout.messages) and not layout.calling_store:
        return "it records its calls to an API store in a PostgreSQL or MySQL store, and there is no other"
    return None


def no_last_resource(workload: Workload) -> str | None:
    """Two-phase commit makes one call besides those that go first, after everything else has prepared."""
    for transaction in (kind.transaction for kind in workload.kinds if kind.weight > 0):
        calls = [step for step in transaction.steps[len(first_calls(transaction)) :] if step.api]
        if len(calls) > 1:
            return (
                f'steps "{calls[0].name}" and "{calls[1].name}" both call an API store, which cannot prepare,'
                " and only one step can go last. A call goes first if it has an undo and precedes every"
                " database step"
            )
        if calls and (needed := _needs_result(workload, transaction, calls[0])):
            return (
                f'step "{needed[0].name}" needs :{needed[1]} from step "{calls[0].name}", which calls an'
                " API store and so must go last"
            )
    return None


def _needs_result(workload: Workload, transaction: Transaction, call: Step) -> tuple[Step, str] | None:
    """A step that uses a column which the call returns, with that column."""
    result = _returned(workload, [call])
    others = [step for step in transaction.all_steps if step is not call]
    items = (name for param in workload.params.values() for name in param.get("each", ()))
    elsewhere = {*workload.params, *items, *_returned(workload, others).names}
    for step in others:
        confirm = None if step.api else step.confirm  # a call is confirmed after the commit
        for name in _used(confirm) + _used(step.do if step.index > call.index else None):
            if name != "op_id" and (name in result.names or (result.anything and name not in elsewhere)):
                return step, name
    return None


def _used(action: Action | None) -> list[str]:
    return [name for statement in action.statements for name in statement.names] if action else []


def _returned(workload: Workload, steps: Iterable[Step]) -> Scope:
    scope = Scope()
    for step in steps:
        dialect = DIALECTS[workload.stores[step.store].engine]
        for statement in (each for each in step.do.statements if each.returns):
            scope |= compile_sql("NULL".join(statement.texts), dialect, Scope())[1]
    return scope

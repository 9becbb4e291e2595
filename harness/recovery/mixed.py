"""Which operations of two-phase commit stand in some stores and not in others.

A branch commits its witnesses. Unlike its marker they are never pruned, and an API store has them too.
"""

from collections.abc import Container, Iterator, Mapping, Set
from typing import NamedTuple

from coordinators.model import Transaction, Verb
from coordinators.twophase.steps import first_calls
from harness.recovery.sagas import Done, stands
from workloads.errors import InputError
from workloads.model import Workload


class Gap(NamedTuple):
    """A store that lacks its part of an operation."""

    op_id: str
    store: str


def has_committed(transaction: Transaction, done: Done) -> bool:
    """Whether its witnesses show that an operation is to stand. A first call shows nothing."""
    decisive = transaction.all_steps[len(first_calls(transaction)) :]
    return any(stands(step, done) for step in decisive) or any(verb == Verb.CONFIRM for _, verb in done)


def owed(
    workload: Workload, witnessed: Mapping[str, tuple[int, Done]], logged: Container[str] = ()
) -> dict[str, set[str]]:
    """By operation that has committed, in a store or as `logged`, the stores that lack any of its actions.

    A call's confirm is left out, since it can still be made.
    """
    found = {}
    for op_id, (kind, done) in witnessed.items():
        if kind >= len(workload.kinds):
            raise InputError(f"{workload.source} is not the workload that made operation {op_id}")
        transaction = workload.kinds[kind].transaction
        if not workload.kinds[kind].bystander and (op_id in logged or has_committed(transaction, done)):
            due = ((step, verb) for step, verb in transaction.path if verb is Verb.DO or not step.api)
            found[op_id] = {step.store for step, verb in due if (step.index, verb) not in done}
    return {op_id: stores for op_id, stores in found.items() if stores}


def gaps(owed: Mapping[str, Set[str]], may_commit: Set[Gap]) -> Iterator[Gap]:
    """What is owed, and no prepared branch can bring. In `may_commit`, "" stands for any operation."""
    for op_id, stores in sorted(owed.items()):
        for store in sorted(stores):
            if may_commit.isdisjoint({Gap(op_id, store), Gap("", store)}):
                yield Gap(op_id, store)

"""What an outcome asks of the API stores: confirms after a commit, and otherwise undos.

It does no I/O but the calls, each of which is safe to repeat. So a coordinator, its successor and
`indoubt recover` all settle in this one way. A refusal is raised, and parks the operation.
"""

from collections.abc import Sequence
from contextlib import suppress

from coordinators.model import Invalid, Refused, Reply, Step, Transaction, Verb
from coordinators.twophase.intents import Call, Request
from coordinators.twophase.steps import first_calls


async def undo_calls(request: Request, called: int, call: Call) -> None:
    """Undo, last first, those of the first `called` steps that took effect."""
    steps = request.operation.transaction.steps[:called]
    operation, returned = await _recall(request, steps, call, (Refused, Invalid))
    for step in reversed(steps[: len(returned)]):
        await call(operation.at(step, returned), step, Verb.UNDO)


async def confirm_calls(request: Request, commit: Reply, call: Call) -> Request:
    """Returns the request with the columns of every step."""
    steps = request.operation.transaction.steps
    if commit.reason:
        request = request.as_committed(commit)
    elif _needs_columns(request.operation.transaction):
        raise Refused("it has committed, but the log has lost the columns that its steps returned")
    operation, returned = request = await _recall(request, steps, call, (Refused,))
    for step in steps:
        if step.api and step.confirm:
            await call(operation.at(step, returned), step, Verb.CONFIRM)
    return request


def _needs_columns(transaction: Transaction) -> bool:
    """Whether what follows the commit may use a column that a database step returned."""
    steps = transaction.steps
    actions = [step.confirm for step in steps if step.api and step.confirm]
    actions += (step.do for step in steps[len(first_calls(transaction)) :] if step.api)  # it is asked again
    actions += (step.do for step in transaction.follow_ups)
    used = {name for action in actions for each in action.statements for name in each.names}
    used |= {name for action in actions if action.program for name in action.program.names}
    statements = [each for step in steps if not step.api for each in step.do.statements]
    return any(each.may_return(name) for each in statements for name in used - {"op_id"})


async def _recall(
    request: Request, steps: Sequence[Step], call: Call, unserved: tuple[type[Exception], ...]
) -> Request:
    """Ask again for the answers that `request` lacks, up to a call that raises one of `unserved`.

    An undo must never overtake its call, which may still be on its way. Once answered, that is a repeat.
    """
    operation, returned = request.operation, list(request.returned)
    with suppress(*unserved):
        for step in steps[len(returned) :]:
            returned.append(await call(operation.at(step, returned), step, Verb.DO) if step.api else {})
    return Request(operation, returned)

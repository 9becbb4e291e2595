"""What an outcome asks of the API stores: confirms after a commit, and otherwise undos.

It does no I/O but the calls, each of which is safe to repeat. So a coordinator, its successor and
`indoubt recover` all settle in this one way. A refusal is raised, and parks the operation.
"""

from collections.abc import Sequence
from contextlib import suppress

from coordinators.model import Refused, Reply, Step, Verb
from coordinators.twophase.intents import Call, Request


async def undo_calls(request: Request, called: int, call: Call) -> None:
    """Undo, last first, those of the first `called` steps that took effect."""
    steps = request.operation.transaction.steps[:called]
    operation, returned = await _recall(request, steps, call)
    for step in reversed(steps[: len(returned)]):
        await call(operation.at(step, returned), step, Verb.UNDO)


async def confirm_calls(request: Request, commit: Reply, call: Call) -> Request:
    """Returns the request with the columns of every step."""
    steps = request.operation.transaction.steps
    if commit.reason:
        request = request.as_committed(commit)
    elif any(each.returns for step in steps if not step.api for each in step.do.statements):
        raise Refused("it has committed, but the log has lost the columns that its steps returned")
    operation, returned = request = await _recall(request, steps, call)
    for step in steps:
        if step.api and step.confirm:
            await call(operation.at(step, returned), step, Verb.CONFIRM)
    return request


async def _recall(request: Request, steps: Sequence[Step], call: Call) -> Request:
    """Ask again for the answers that `request` lacks, up to a refusal.

    An undo must never overtake its call, which may still be on its way. Once answered, that is a repeat.
    """
    operation, returned = request.operation, list(request.returned)
    with suppress(Refused):
        for step in steps[len(returned) :]:
            returned.append(await call(operation.at(step, returned), step, Verb.DO) if step.api else {})
    return Request(operation, returned)

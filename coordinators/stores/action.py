"""Runs a workload's action on an open connection, in as few round trips as its data allows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from coordinators.marks import Mark
from coordinators.model import Action, Invalid, Params, Refused, Step, Value
from coordinators.points import Points, Subject
from coordinators.stores.connection import ENDS_TRANSACTION, Connection, Result


async def run_action(
    connection: Connection, opening: Sequence[str], action: Action, params: Params
) -> tuple[list[Result], dict[str, Value]]:
    """Send `opening` and the witness with the first statements.

    Returns the results of `opening`, and the columns that the action returned.
    """
    opened: list[Result] = []
    returned: dict[str, Value] = {}
    batch = [*opening, connection.bind(action.witness, params)]
    ours = len(batch)
    if not action.statements:  # as with `undo = []`
        opened = (await connection.call(*batch))[: len(opening)]
    for index, statement in enumerate(action.statements):
        batch.append(connection.bind(statement, params))
        # A guard that matched nothing is no error to the server, so nothing is sent behind it unchecked.
        guard = index == 0 and action.rows is not None
        if not (guard or statement.returns or index == len(action.statements) - 1):
            continue
        results = await connection.call(*batch)
        if not connection.in_transaction:  # a MySQL procedure can end it without an error
            raise Invalid(ENDS_TRANSACTION)
        if ours:
            opened, results = results[: len(opening)], results[ours:]
        if guard and results[0].matched != action.rows:
            raise Refused(f"matched {results[0].matched} rows, not {action.rows}")
        for result in results:
            row = result.rows[0] if result.rows else [None] * len(result.columns)
            returned.update(
                (n.lower(), v) for n, v in zip(result.columns, row, strict=True) if n.isidentifier()
            )
        returned.pop("op_id", None)  # witnesses are bound to it, so no column replaces it
        params = {**params, **returned} if returned else params
        batch, ours = [], 0
    return opened, returned


@contextmanager
def naming(step: Step, subject: Subject, points: Points) -> Iterator[None]:
    """Say which step a refusal or a mistake in SQL came from."""
    try:
        yield
    except Refused as refusal:
        points.note("refused", subject, Mark.REFUSED, str(refusal))
        raise Refused(f"{step.name}: {refusal}") from None
    except Invalid as mistake:
        raise Invalid(f'step "{step.name}", {subject.verb}: {mistake}') from None

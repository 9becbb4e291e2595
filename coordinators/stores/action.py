"""Runs a workload's action on an open connection, in as few round trips as its data allows."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from coordinators.marks import Mark
from coordinators.model import (
    Action,
    Failed,
    Invalid,
    LockTimeout,
    Params,
    Refused,
    Step,
    Unknown,
    Value,
)
from coordinators.points import NOBODY, Points, Subject
from coordinators.retry import Expired
from coordinators.stores.connection import ENDS_TRANSACTION, Connection, Result
from coordinators.stores.items import handed_on, items


class Unsent(NamedTuple):
    """An action's last statements, which go with its commit or prepare. The server stops at a failure."""

    statements: Sequence[str]  # the last one gives the server's time
    subject: Subject
    mark: Mark

    async def send_with(self, closing: Sequence[str], connection: Connection, points: Points) -> list[Result]:
        """Returns the results up to the last of `closing`.

        No client sees when these statements took their locks, so the server's clock is asked.
        """
        work, sent_ns = len(self.statements), time.monotonic_ns()
        try:
            results: Any = await connection.write(
                *self.statements, *closing, connection.dialect.clock, op_ids=(self.subject.op_id,), work=work
            )
        except Unknown:
            if not self.subject.attempt:  # its time is the commit's, since nothing shows a wait for a lock
                points.note("unanswered", self.subject, Mark.APPLY_SENT, t_ns=sent_ns)
            raise
        closing_s = max(0, results[-1].rows[0][0] - results[work - 1].rows[0][0])
        ran_ns = max(sent_ns, time.monotonic_ns() - round(1e9 * closing_s))
        points.note(self.mark, self.subject, self.mark, t_ns=ran_ns)
        return list(results[:-1])


class Ran(NamedTuple):
    opened: list[Result]  # the results of the opening, unless that is unsent
    returned: Params
    unsent: Unsent | None = None


async def run_action(
    connection: Connection,
    opening: Sequence[str],
    action: Action,
    params: Params,
    subject: Subject = NOBODY,
    *,
    keep_last: bool = False,
) -> Ran:
    """Send `opening` and the witness with the first statements.

    With `keep_last`, the last batch stays unsent unless we must see its answer before we commit.
    """
    opened: list[Result] = []
    runs = items(action, params)
    returned: list[dict[str, Value]] = [{} for _ in runs]
    batch = [*opening, connection.bind(action.witness, params)]
    clock = connection.dialect.clock
    ours, locks, left = len(batch), False, len(runs) * len(action.statements)
    if not left:  # as with `undo = []`, or an empty list
        if keep_last:
            return Ran([], handed_on(action, returned), Unsent([*batch, clock], subject, Mark.READ))
        opened = (await connection.call(*batch))[: len(opening)]
        connection.note(subject, Mark.READ)
    for item, columns in zip(runs, returned, strict=True):
        seen = {**params, **item} if item else params
        for index, statement in enumerate(action.statements):
            batch.append(connection.bind(statement, seen))
            locks, left = locks or statement.locks, left - 1
            # A guard that matched nothing is no error to the server, so nothing is sent behind it unchecked.
            guard = index == 0 and action.rows is not None
            if left and not (guard or statement.returns):
                continue
            mark = Mark.WROTE if locks else Mark.READ
            if keep_last and not left and not statement.returns:
                rows = action.rows if guard else None
                if last := (batch[-1], clock) if rows is None else connection.checked(batch[-1], rows):
                    unsent = Unsent([*batch[:-1], *last], subject, mark)
                    return Ran(opened, handed_on(action, returned), unsent)
            results = await connection.call(*batch)
            if not connection.in_transaction:  # a MySQL procedure can end it without an error
                raise Invalid(ENDS_TRANSACTION)
            if guard and (matched := results[len(batch) - 1].matched) != action.rows:
                raise Refused(f"matched {matched} rows, not {action.rows}")
            if ours:
                opened, results = results[: len(opening)], results[ours:]
            connection.note(subject, mark)
            columns.update(_first_rows(results))
            seen = {**seen, **columns} if columns else seen
            batch, ours, locks = [], 0, False
    return Ran(opened, handed_on(action, returned))


def _first_rows(results: Sequence[Result]) -> Iterator[tuple[str, Value]]:
    for result in results:
        row = result.rows[0] if result.rows else [None] * len(result.columns)
        for name, value in zip(result.columns, row, strict=True):
            if name.isidentifier() and name.lower() != "op_id":  # witnesses are bound to that one
                yield name.lower(), value


@contextmanager
def naming(step: Step, subject: Subject, points: Points) -> Iterator[None]:
    """Say which step a refusal or a mistake in SQL came from, and record a try that failed."""
    try:
        yield
    except Refused as refusal:
        points.note("refused", subject, Mark.REFUSED, str(refusal))
        raise Refused(f"{step.name}: {refusal}") from None
    except (Failed, Expired) as failure:
        note_failure(failure, subject, points)
        raise
    except Invalid as mistake:
        raise Invalid(f'step "{step.name}", {subject.verb}: {mistake}') from None


def note_failure(failure: BaseException, subject: Subject, points: Points) -> None:
    mark = Mark.LOCK_TIMEOUT if isinstance(failure, LockTimeout) else Mark.FAILED
    points.note(mark, subject, mark)

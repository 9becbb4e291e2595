"""Runs a workload's action on an open connection, in as few round trips as its data allows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from coordinators.marks import Mark
from coordinators.model import Action, Failed, Invalid, LockTimeout, Params, Refused, Step, Value
from coordinators.points import NOBODY, Points, Subject
from coordinators.retry import Expired
from coordinators.stores.connection import ENDS_TRANSACTION, Connection, Result
from coordinators.stores.items import handed_on, items

_QUERY = re.compile(r"\s*(SELECT|WITH|SHOW|VALUES)\b", re.IGNORECASE)
_LOCKING = re.compile(r"\b(INSERT|UPDATE|DELETE|MERGE|SHARE)\b|\bFROM\s+[\w.]+\s*\(", re.IGNORECASE)
_FROM = re.compile(r"\bFROM\b", re.IGNORECASE)


@cache
def takes_locks(texts: tuple[str, ...]) -> bool:
    """False for a plain query. One that selects from no table, but calls a function, may write."""
    sql = "?".join(texts)
    return not _QUERY.match(sql) or bool(_LOCKING.search(sql)) or ("(" in sql and not _FROM.search(sql))


async def run_action(
    connection: Connection, opening: Sequence[str], action: Action, params: Params, subject: Subject = NOBODY
) -> tuple[list[Result], dict[str, Value]]:
    """Send `opening` and the witness with the first statements.

    Returns the results of `opening`, and the columns that the action returned.
    """


BODY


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

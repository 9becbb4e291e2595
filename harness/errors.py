"""The errors of a run that could not be carried out."""

import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from workloads.errors import InputError


class RunError(Exception):
    """Its text says what failed and what to do. The command exits with status 3."""


class ProtocolError(RunError):
    """The system under test cannot carry out the workload."""


class OutputError(RunError):
    """Nobody reads the command's output any more."""


def in_words(error: BaseException) -> str:
    """Any error, for a person who is shown no traceback."""
    error = first_cause(error)
    if isinstance(error, RunError | InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    where = "".join(f" at {at.filename}:{at.lineno}" for at in traceback.extract_tb(error.__traceback__)[-1:])
    return f"unexpected {type(error).__name__}{where}: {error}"


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@asynccontextmanager
async def ungrouped() -> AsyncIterator[None]:
    """Around a task group: raise the error that stopped it, as itself."""
    try:
        yield
    except ExceptionGroup as errors:
        raise first_cause(errors) from None

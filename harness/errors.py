"""The one error for a run that could not be carried out."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class RunError(Exception):
    """Its text says what failed and what to do. The command exits with status 3."""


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

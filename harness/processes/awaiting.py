"""Two ways of awaiting that leave nothing half made on a user's server."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def together(works: Iterable[Awaitable[T]]) -> list[T]:
    """None is cancelled for another's error: a database could then appear after the clean-up."""
    results: list[T] = []
    for result in await asyncio.gather(*works, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """A first cancellation takes effect once the work has ended. A second does not wait."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise

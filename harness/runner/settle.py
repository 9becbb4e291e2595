"""Waiting for a deployment to finish its work."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from coordinators.model import Failed
from harness.errors import RunError
from harness.runner.deployment import Deployment

T = TypeVar("T")

POLL_S = 0.05
PAGE = 50_000
READ_TRIES = 5  # a pooled connection may have died with its server
PATIENCE_S = 10.0  # after which no further try or look begins


@dataclass(frozen=True)
class Leftovers:
    prepared: list[tuple[str, str]]  # store and attempt
    unfinished: set[str]
    progress: list[int]

    def __bool__(self) -> bool:
        return bool(self.prepared or self.unfinished)


async def leftovers(deployment: Deployment) -> Leftovers:
    unfinished = await deployment.log.unfinished() if deployment.log else set()
    work = {name: await store.work() for name, store in deployment.stores.items()}
    return Leftovers(
        [(name, attempt) for name, each in work.items() for attempt in each.prepared],
        unfinished.union(*(each.unfinished for each in work.values())),
        [each.progress for each in work.values()],
    )


async def settle(deployment: Deployment, timeout_s: float) -> bool:
    """Wait until nothing is left to do. False if the deadline came first.

    Work moves between stores while we look, but only by committing, so two looks in a row must agree.
    """
    deadline, quiet = time.monotonic() + timeout_s, None
    while True:
        statuses = await asyncio.gather(*(node.status() for node in deployment.nodes.values()))
        try:
            look = await leftovers(deployment) if all(s and not s.in_flight for s in statuses) else None
        except Failed:
            look = None
        idle = look is not None and not look
        if idle and look == quiet:
            return True
        if time.monotonic() > deadline + PATIENCE_S * idle:
            return False
        quiet = look
        await asyncio.sleep(POLL_S)


async def read_with_retries(read: Callable[[], Awaitable[T]], what: str = "the stores") -> T:
    """Evidence that cannot be read is an error, never an empty result."""
    failed_s = []
    while True:
        try:
            return await read()
        except Failed as failure:
            failed_s.append(time.monotonic())
            if len(failed_s) == READ_TRIES or failed_s[-1] - failed_s[0] > PATIENCE_S:
                raise RunError(f"could not read {what}: {failure}") from None

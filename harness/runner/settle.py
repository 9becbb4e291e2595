"""Waiting for a deployment to finish its work."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from coordinators.model import Failed, Invalid
from harness.engines.reading import PATIENCE_S
from harness.runner.deployment import Deployment
from harness.runner.evidence import Effects
from harness.systems.databases import Databases

POLL_S = 0.05
LOOKS_A_QUIET = 10


@dataclass(frozen=True)
class Leftovers:
    prepared: list[tuple[str, str]]  # store and attempt
    unfinished: set[str]
    progress: list[int]

    def __bool__(self) -> bool:
        return bool(self.prepared or self.unfinished)


async def leftovers(databases: Databases) -> Leftovers:
    unfinished = await databases.log.unfinished() if databases.log else set()
    work = {name: await store.work() for name, store in databases.stores.items()}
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
            look = (
                await leftovers(deployment.databases)
                if all(s and not s.in_flight for s in statuses)
                else None
            )
        except Failed:
            look = None
        idle = look is not None and not look
        if idle and look == quiet:
            return True
        if time.monotonic() > deadline + PATIENCE_S * idle:
            return False
        quiet = look
        await asyncio.sleep(POLL_S)


async def settle_service(
    deployment: Deployment, timeout_s: float, effects: Effects, is_half_done: Callable[[pa.Table], bool]
) -> bool:
    """The same for the user's own service, which cannot be asked what it still has to do.

    It has settled once nothing is prepared or half done, and nothing has changed for its quiet time.
    """
    assert deployment.layout.service
    quiet_s, stores = deployment.layout.service.quiet_s, deployment.databases.stores.values()
    deadline, since_s, before = time.monotonic() + timeout_s, time.monotonic(), None
    while True:
        began_s, look = time.monotonic(), None
        with suppress(Failed, Invalid):
            if not any([await store.prepared() for store in stores]):
                look = pa.concat_tables([await effects.read(store) for store in stores])
        if look is None or before is None or not look.equals(before):
            since_s = time.monotonic()
        elif began_s - since_s >= quiet_s and not is_half_done(look):
            return True
        if time.monotonic() > deadline:
            return False
        before = look
        await asyncio.sleep(max(quiet_s / LOOKS_A_QUIET, POLL_S))

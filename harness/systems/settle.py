"""Waiting for a built-in protocol to finish its work."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass

from coordinators.model import Failed
from harness.engines.engine import StoreDatabase
from harness.engines.reading import PATIENCE_S
from harness.processes.nodes import Nodes
from harness.systems.log_database import LogDatabase

POLL_S = 0.05


@dataclass(frozen=True)
class Leftovers:
    prepared: list[tuple[str, str]]  # store and attempt
    unfinished: set[str]
    progress: list[int]

    def __bool__(self) -> bool:
        return bool(self.prepared or self.unfinished)


async def leftovers(stores: Mapping[str, StoreDatabase], log: LogDatabase | None) -> Leftovers:
    unfinished = await log.unfinished() if log else set()
    work = {name: await store.work() for name, store in stores.items()}
    return Leftovers(
        [(name, attempt) for name, each in work.items() for attempt in each.prepared],
        unfinished.union(*(each.unfinished for each in work.values())),
        [each.progress for each in work.values()],
    )


async def settle(
    nodes: Nodes, stores: Mapping[str, StoreDatabase], log: LogDatabase | None, timeout_s: float
) -> bool:
    """Wait until nothing is left to do. False if the deadline came first.

    Work moves between stores while we look, but only by committing, so two looks in a row must agree.
    """
    deadline, quiet = time.monotonic() + timeout_s, None
    while True:
        statuses = await asyncio.gather(*(node.status() for node in nodes.values()))
        try:
            look = await leftovers(stores, log) if all(s and not s.in_flight for s in statuses) else None
        except Failed:
            look = None
        idle = look is not None and not look
        if idle and look == quiet:
            return True
        if time.monotonic() > deadline + PATIENCE_S * idle:
            return False
        quiet = look
        await asyncio.sleep(POLL_S)

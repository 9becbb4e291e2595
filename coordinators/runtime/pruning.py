"""Forgets finished work without letting a late duplicate run twice.

Each database has a durable watermark in two parts. Work created before `closed_ms` is no longer
admitted; work created before `pruned_ms` is finished everywhere, and its rows may be gone. The
transaction that would decide such work reads the watermark and refuses.

Unfinished work always shows somewhere: as open saga state, a prepared branch, an undelivered message
or a parked step. It can move while we look, but only by adding an inbox row. So after closing, two
rounds that count the same inbox rows, above the same watermark, have together seen all of it.

A request that a coordinator is still working on may show nowhere yet, so nothing is closed past it.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from coordinators.model import Coordinator, Operation, Reply, Tuning, now_ms
from coordinators.points import Need, Points, around
from coordinators.retry import every
from coordinators.stores.census import Census
from coordinators.stores.database import Database

SCHEMA = (
    "CREATE TABLE indoubt_watermark"
    " (id int PRIMARY KEY, closed_ms bigint NOT NULL, pruned_ms bigint NOT NULL)",
    "INSERT INTO indoubt_watermark VALUES (1, 0, 0)",
)
POINTS = tuple(
    point
    for name in ("close", "watermark", "prune")
    for point in around(name, needs=Need.PRUNING, chore=True)
)
ROUNDS_PER_RETENTION = 6


class Memory(Protocol):
    async def raise_watermark(self, part: str, to_ms: int) -> None: ...
    async def census(self, cutoff_ms: int) -> Census: ...
    async def forget(self, before_ms: int) -> None: ...


@dataclass(frozen=True)
class SqlMemory:
    """One table of finished work, whose rows have `born_ms`."""

    database: Database
    table: str
    unfinished: Sequence[str]  # each a table and a condition
    counted: bool = False

    async def raise_watermark(self, part: str, to_ms: int) -> None:
        await self.database.write(f"UPDATE indoubt_watermark SET {part} = {to_ms} WHERE {part} < {to_ms}")

    async def census(self, cutoff_ms: int) -> Census:
        old = f"born_ms < {cutoff_ms}"
        kept = f"{old} AND born_ms >= pruned_ms"
        count = f"(SELECT count(*) FROM {self.table} WHERE {kept})" if self.counted else "0"
        oldest = (f"(SELECT min(born_ms) FROM {source} AND {old})" for source in self.unfinished)
        query = f"SELECT {', '.join(('pruned_ms', count, *oldest))} FROM indoubt_watermark"  # one snapshot
        [(pruned_ms, rows, *born)] = await self.database.rows(query)
        return Census(min((ms for ms in born if ms is not None), default=cutoff_ms), rows, pruned_ms)

    async def forget(self, before_ms: int) -> None:
        await self.database.write(f"DELETE FROM {self.table} WHERE born_ms < {before_ms}")


def inbox_memory(database: Database) -> SqlMemory:
    unfinished = ("indoubt_outbox WHERE TRUE", "indoubt_inbox WHERE status = 'parked'")
    return SqlMemory(database, "indoubt_inbox", unfinished, counted=True)


class Requests:
    """A coordinator, with a record of the requests that it is working on."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._open = Counter[int]()  # by creation time

    async def execute(self, operation: Operation) -> Reply:
        self._open[operation.created_ms] += 1
        try:
            return await self._coordinator.execute(operation)
        finally:
            self._open[operation.created_ms] -= 1
            if not self._open[operation.created_ms]:
                del self._open[operation.created_ms]

    def cutoff_ms(self, retention_s: float) -> int:
        """Work created before this is past the retention, and older than every open request."""
        return min([now_ms() - round(1000 * retention_s), *self._open])


@dataclass(frozen=True)
class Pruner:
    memories: Sequence[Memory]
    tuning: Tuning
    points: Points
    prepared_ms: Callable[[], Awaitable[list[int]]] | None = None  # when each prepared branch was created
    lag_s: float = 0.0  # for this long, a failover can make finished work unfinished again

    async def run(self, cutoff_ms: Callable[[], Awaitable[int]]) -> None:
        async def one_round() -> None:
            await self.prune(await cutoff_ms())

        await every(self.tuning.retention_s / ROUNDS_PER_RETENTION, one_round, self.points)

    async def prune(self, cutoff_ms: int) -> None:
        await self._each("close", lambda memory: memory.raise_watermark("closed_ms", cutoff_ms))
        finished_ms = await self._finished_ms(cutoff_ms)
        if finished_ms is not None and self.lag_s:
            await asyncio.sleep(self.lag_s)
            finished_ms = await self._finished_ms(finished_ms)
        if finished_ms is not None:
            await self._forget(finished_ms)

    async def _finished_ms(self, cutoff_ms: int) -> int | None:
        """All work that was created before this has finished. None if work moved while we looked."""
        prepared = await self.prepared_ms() if self.prepared_ms else []
        first = [await memory.census(cutoff_ms) for memory in self.memories]
        second = [await memory.census(cutoff_ms) for memory in self.memories]
        counts = [[(each.inbox_rows, each.pruned_ms) for each in round_] for round_ in (first, second)]
        if counts[0] != counts[1]:
            return None
        return min([*prepared, *(census.oldest_ms for census in first + second)])

    async def _forget(self, finished_ms: int) -> None:
        await self._each("watermark", lambda memory: memory.raise_watermark("pruned_ms", finished_ms))
        await self._each("prune", lambda memory: memory.forget(finished_ms))

    async def _each(self, point: str, change: Callable[[Memory], Awaitable[None]]) -> None:
        for memory in self.memories:
            await self.points.pass_by(f"before-{point}")
            await change(memory)
            await self.points.pass_by(f"after-{point}")

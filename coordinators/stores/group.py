"""Group commit on the log server: writes that wait together share one transaction and one fsync."""

import asyncio
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from coordinators.model import Value
from coordinators.retry import GATHER_S, until_done
from coordinators.stores.connection import Connection
from coordinators.stores.database import Database

LARGEST_GROUP = 256


class _Write(NamedTuple):
    op_id: str
    function: str
    arguments: Sequence[Value]
    done: asyncio.Future[Any]


class GroupCommit:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[_Write] = []  # bounded by the operations in flight
        self._wanted = asyncio.Event()
        self._crowded = False

    async def write(self, op_id: str, function: str, *arguments: Value) -> Sequence[Any]:
        """Call one of the log's functions, which must be safe to repeat, and return its row once durable.

        While the log is away this waits: without an answer, nobody knows what was written.
        """
        done = asyncio.get_running_loop().create_future()
        self._waiting.append(_Write(op_id, function, arguments, done))
        self._wanted.set()
        row: Sequence[Any] = await done
        return row

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            await until_done(self._flush, self._database.points)
            if self._waiting or self._crowded:
                await asyncio.sleep(GATHER_S)
            if not self._waiting:
                self._wanted.clear()

    async def _flush(self) -> None:
        async with self._database.session() as connection:
            # One order for every coordinator, so that two groups rarely deadlock.
            group = sorted(self._waiting[:LARGEST_GROUP], key=lambda write: write.op_id)
            runs = [list(run) for _, run in groupby(group, lambda write: write.function)]
            # The statements of one query are one transaction.
            results = await connection.write(
                *(_calls(connection, run) for run in runs),
                *self._database.standby.barrier(connection),  # a repeated write only reads its row
                op_ids=[write.op_id for write in group],
            )
        del self._waiting[: len(group)]
        self._crowded = len(group) > 1
        for write, row in zip(group, (row for result in results for row in result.rows), strict=True):
            if not write.done.cancelled():
                write.done.set_result(row)


def _calls(connection: Connection, writes: Sequence[_Write]) -> str:
    """One statement that calls one function for each write, and gives the rows in the same order."""
    function, arguments = writes[0].function, writes[0].arguments
    if len(writes) == 1:
        return f"SELECT * FROM {function}{connection.values(*arguments)}"
    rows = ",".join(connection.values(n, *write.arguments) for n, write in enumerate(writes))
    columns = ",".join(f"column{n + 2}" for n in range(len(arguments)))
    return f"SELECT answer.* FROM (VALUES {rows}) AS asked, {function}({columns}) AS answer ORDER BY column1"

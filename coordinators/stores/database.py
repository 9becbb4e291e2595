"""A pool of connections to one database, the same for every engine and protocol."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from coordinators.model import Address, Engine, Failed, Invalid, Tuning
from coordinators.points import Points
from coordinators.retry import Expired
from coordinators.stores.connection import Connection, Lost
from coordinators.stores.mysql.driver import MysqlConnection
from coordinators.stores.postgres.driver import PostgresConnection

ENGINES: Mapping[Engine, type[Connection]] = {"postgres": PostgresConnection, "mysql": MysqlConnection}
CHORE_CONNECTIONS = 4

C = TypeVar("C", bound=Connection)


class Database:
    def __init__(
        self,
        engine: Engine,
        address: Address,
        tuning: Tuning,
        points: Points,
        *,
        site: str = "",
        longest_delay_s: float = 0,
    ) -> None:
        self.engine = engine
        self.address = address
        self.dialect = ENGINES[engine].dialect
        self.points = points
        self.site = site or engine
        self.tuning = tuning
        # A branch idles while another store runs a step, which may begin as the budget ends.
        self.idle_s = math.ceil(tuning.retry_budget_s + longest_delay_s + max(2, tuning.call_timeout_s))
        self._free: list[Connection] = []
        self._work = asyncio.Semaphore(tuning.pool_size)
        self._chores = asyncio.Semaphore(CHORE_CONNECTIONS)
        self._ending: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def session(self, *, chore: bool = False) -> AsyncIterator[Connection]:
        """A connection with no open transaction, and none left open afterwards.

        Chores (recovery, relays, pruning) have their own share of the pool: work may fill the rest
        while it waits for the very locks that a chore would release.
        """
        slots = self._chores if chore else self._work
        connection = await self._take(slots)
        try:
            yield connection
        except asyncio.CancelledError:
            connection.close()
            raise
        except Expired:
            if connection.closed and connection.abandon:  # it was stopped in the middle of a statement
                self._end(connection.session_id)
            raise
        finally:
            try:
                if connection.abandon:
                    await connection.end_transaction()
            finally:
                slots.release()
                if not connection.closed:
                    self._free.append(connection)
                elif connection.fell_silent:
                    self.close()  # the idle ones may be half open too, and each would cost a timeout

    async def rows(self, statement: str) -> Sequence[Sequence[Any]]:
        async with self.session(chore=True) as connection:
            return (await connection.call(statement))[-1].rows

    async def write(self, statement: str) -> None:
        async with self.session(chore=True) as connection:
            await connection.write(statement)

    def _end(self, session_id: int) -> None:
        """A server runs a statement to its end, with its locks, though the connection has closed."""
        task = asyncio.create_task(self._end_session(session_id))
        self._ending.add(task)
        task.add_done_callback(self._ending.remove)

    async def _end_session(self, id: int) -> None:
        # After a restart, or behind a pooler, the number may be another's: only our database is touched.
        with suppress(Failed, Invalid):
            if self.engine == "postgres":
                ours = f"pid = {id} AND datname = current_database()"
                await self.rows(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {ours}")
            elif await self.rows(
                f"SELECT 1 FROM information_schema.processlist WHERE id = {id} AND db = DATABASE()"
            ):
                await self.rows(f"KILL {id}")

    def close(self) -> None:
        while self._free:
            self._free.pop().close()

    async def _take(self, slots: asyncio.Semaphore) -> Connection:
        if slots.locked():
            try:
                async with asyncio.timeout(self.tuning.call_timeout_s):
                    await slots.acquire()
            except TimeoutError:
                raise Failed(f"no free connection to {self.site}") from None
        else:
            await slots.acquire()
        try:
            return self._reuse() or await self.connect(ENGINES[self.engine])
        except BaseException:
            slots.release()
            raise

    def _reuse(self) -> Connection | None:
        while self._free:
            connection = self._free.pop()
            if not connection.closed and time.monotonic() - connection.used_s < connection.reusable_s:
                return connection
            connection.close()
        return None

    async def connect(self, kind: type[C]) -> C:
        """A new connection, which the pool does not count."""
        try:
            async with asyncio.timeout(self.tuning.call_timeout_s):
                return await kind.open(self.address, self.site, self.tuning, self.idle_s, self.points)
        except TimeoutError:
            raise Lost(f"no answer from {self.site}") from None

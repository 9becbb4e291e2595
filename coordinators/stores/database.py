"""A pool of connections to one database, the same for every engine and protocol."""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from coordinators.marks import Mark
from coordinators.model import Address, Engine, Failed, Invalid, Tuning, Unknown
from coordinators.points import Points, Subject
from coordinators.retry import Expired
from coordinators.stores.connection import Connection, Lost
from coordinators.stores.mysql.driver import MysqlConnection
from coordinators.stores.pool import Pool
from coordinators.stores.postgres.driver import PostgresConnection
from coordinators.stores.standby import Standby

ENGINES: Mapping[Engine, type[Connection]] = {"postgres": PostgresConnection, "mysql": MysqlConnection}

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
        synchronous: bool = False,
    ) -> None:
        self.engine = engine
        self.address = address
        self.dialect = ENGINES[engine].dialect
        self.points = points
        self.site = site or engine
        self.tuning = tuning
        self.standby = Standby(synchronous)
        # A branch idles while another store runs a step, which may begin as the budget ends.
        self.idle_s = math.ceil(tuning.retry_budget_s + longest_delay_s + max(2, tuning.call_timeout_s))
        self._pool = Pool(lambda: self.connect(ENGINES[engine]), self.site, tuning)
        self._ending: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def session(
        self, subject: Subject | None = None, *, chore: bool = False
    ) -> AsyncIterator[Connection]:
        """A connection with no open transaction, and none left open afterwards.

        With a `subject`, a rollback is recorded as the end of its locks.
        """
        connection = await self._pool.take(chore)
        connection.round_trips = 0
        try:
            yield connection
        except asyncio.CancelledError:
            connection.close()
            raise
        except (Expired, Lost, Unknown):
            if connection.cut_short and connection.abandon:
                self._end(connection.session_id)
            raise
        finally:
            try:
                if connection.abandon:
                    await connection.end_transaction()
                    if subject:
                        connection.note(subject, Mark.RELEASED)
            finally:
                self._pool.give_back(connection, chore)
                if connection.fell_silent or connection.found_read_only:
                    self.close()  # the idle ones may be no better, and each would cost a try

    async def rows(self, statement: str) -> Sequence[Sequence[Any]]:
        async with self.session(chore=True) as connection:
            return (await connection.call(statement))[-1].rows

    async def lasting_rows(self, statement: str) -> Sequence[Sequence[Any]]:
        """Rows that no failover can take back."""
        async with self.session(chore=True) as connection:
            if rows := (await connection.call(statement))[-1].rows:
                await self.standby.catch_up(connection)
        return rows

    async def write(self, statement: str) -> None:
        async with self.session(chore=True) as connection:
            await connection.write(statement)

    def _end(self, session_id: int) -> None:
        """A server runs a statement to its end, with its locks, though the connection has closed."""
        task = asyncio.create_task(self._end_session(session_id))
        self._ending.add(task)
        task.add_done_callback(self._ending.remove)

    async def _end_session(self, id: int) -> None:
        with suppress(Failed, Invalid):
            for statement in self.dialect.end_session:
                if not await self.rows(statement.format(id)):
                    break

    def close(self) -> None:
        self._pool.close_idle()

    async def connect(self, kind: type[C]) -> C:
        """A new connection, which the pool does not count."""
        try:
            async with asyncio.timeout(self.tuning.call_timeout_s):
                return await kind.open(self.address, self.site, self.tuning, self.idle_s, self.points)
        except TimeoutError:
            raise Lost(f"no answer from {self.site}") from None

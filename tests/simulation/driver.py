"""What takes the place of the two SQL drivers. Deadlines and all else in `Connection` are the real ones."""

import asyncio

from coordinators.stores.connection import Connection, Lost
from coordinators.stores.mysql.driver import MysqlConnection
from coordinators.stores.postgres.driver import PostgresConnection


class Driver(Connection):
    closed = False
    in_transaction = False

    def __init__(self, process, site, tuning, idle_s, points):
        super().__init__(site, 0, tuning, points)
        self._name = process.name
        self._loop = process.loop
        self._network = process.network
        self._answer = None
        self._arrives_s = 0.0  # of the last request: nothing on a connection overtakes it
        server = process.servers[site]
        self._session = server.connect(process.name, tuning.lock_timeout_s, idle_s, self._ended)
        self.session_id = self._session.id
        if server.engine == "mysql":
            self.reusable_s = idle_s - 1
        process.links.append(self)

    @classmethod
    async def open(cls, address, site, tuning, idle_s, points):
        process = asyncio.get_running_loop().process
        await asyncio.sleep(process.network.delay_s(process.name, site))
        server = process.servers[site]
        if not server.up or not server.writable:  # both real drivers refuse a read-only server
            raise Lost(f"cannot connect to {site}")
        return cls(process, site, tuning, idle_s, points)

    def close(self):
        if not self.closed:
            self.closed = True
            clock = self._network.clock
            delay_s = max(self._delay_s(), self._arrives_s - clock.now + 1e-5)
            clock.after(delay_s, self._session.hang_up)
            if self._answer and not self._answer.done():
                self._answer.set_result(None)

    def literal(self, value):
        if isinstance(value, str):
            return "'" + value.replace("'", "''") + "'"
        return "NULL" if value is None else str(value)

    async def _exchange(self, statements):
        self._answer = self._loop.create_future()
        if delays := self._network.carry("request", self._name, self._site):
            self._arrives_s = self._network.clock.now + delays[0]
            self._network.clock.after(delays[0], self._session.receive, statements, self._reply)
        else:
            self._break()
        if (answer := await self._answer) is None:
            raise Lost(f"lost the connection to {self._site}")
        results, failure, self.in_transaction = answer
        if failure:
            self.stopped_at = len(results)
            raise failure
        return results

    def _reply(self, *answer):
        if delays := self._network.carry("reply", self._name, self._site):
            self._loop.call_later(delays[0], self._hear, answer)
        else:
            self._break()

    def _hear(self, answer):
        if not self._answer.done():
            self._answer.set_result(answer)

    def _break(self):
        """The connection is reset, or only falls silent."""
        if self._network.dice.random() < 0.6:
            self._ended()

    def _ended(self):
        if not self.closed:
            self._loop.call_later(self._delay_s(), self.close)

    def _delay_s(self):
        return self._network.delay_s(self._name, self._site)


class Postgres(Driver):
    dialect = PostgresConnection.dialect
    checked = PostgresConnection.checked


class Mysql(Driver):
    dialect = MysqlConnection.dialect
    checked = MysqlConnection.checked


DRIVERS = {"postgres": Postgres, "mysql": Mysql}

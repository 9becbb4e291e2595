"""MySQL: databases and plain queries, outside any protocol."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiomysql
from pymysql.constants import COMMAND
from pymysql.err import MySQLError

from coordinators.model import Address
from coordinators.stores.mysql.internals import QuietCursor, read_packet, send_command
from coordinators.stores.mysql.options import mysql_options
from harness.engines.model import NoAnswer, QueryError

# Disk full, shutting down, table full, killed; then the client's own: gone away, lost, lost.
SERVER_FAULTS = {1021, 1053, 1114, 1317, 2006, 2013, 2055}
_PLAIN_COMMITS = "SET completion_type = 'NO_CHAIN'"  # or a COMMIT may begin a transaction, or hang up


class MysqlAdmin:
    def __init__(self, connection: aiomysql.Connection) -> None:
        self._connection = connection

    async def run(self, sql: str, copy_data: str | None = None) -> list[tuple[Any, ...]]:
        if copy_data is not None:
            raise QueryError("MySQL has no COPY")
        try:
            cursor = await self._connection.cursor(QuietCursor)
            await cursor.execute(sql)
            rows = list(await cursor.fetchall())
            await cursor.close()  # reads any further results, and so their errors
        except (MySQLError, OSError) as error:
            lost = self._connection.closed or isinstance(error, OSError) or error.args[0] in SERVER_FAULTS
            raise (NoAnswer if lost else QueryError)(_text(error)) from None
        return rows

    async def query(self, sql: str) -> list[tuple[Any, ...]]:
        return await self.run(sql)

    async def binary_log(self, request: bytes) -> AsyncIterator[Any]:
        """The packets that answer COM_BINLOG_DUMP. The connection is then of no further use."""
        try:
            await send_command(self._connection, COMMAND.COM_BINLOG_DUMP, request)
            while not (packet := await read_packet(self._connection)).is_eof_packet():
                yield packet
        except (MySQLError, OSError) as error:
            raise QueryError(_text(error)) from None

    async def commit(self) -> None:
        await self.run("COMMIT")

    async def create_database(self, name: str) -> None:
        await self.run(f"CREATE DATABASE `{name}` CHARACTER SET utf8mb4")

    async def existing(self, names: Collection[str]) -> set[str]:
        return {name for (name,) in await self.run("SHOW DATABASES") if name in names}

    async def end_sessions(self, name: str) -> bool:
        told = False
        for session_id, _, _, database, *_ in await self.run("SHOW PROCESSLIST"):
            if database == name:
                with suppress(QueryError):  # it has ended by itself; if not, the drop fails and says so
                    await self.run(f"KILL {session_id}")
                    told = True
        return told

    async def drop_database(self, name: str, timeout_s: int) -> None:
        await self.run(f"SET lock_wait_timeout = {timeout_s}, innodb_lock_wait_timeout = {timeout_s}")
        await self.end_sessions(name)
        await self.run(f"DROP DATABASE IF EXISTS `{name}`")

    async def fsyncs(self) -> int | None:
        [(_, redo)] = await self.run("SHOW GLOBAL STATUS LIKE 'Innodb_os_log_fsyncs'")
        [(binlog_on,)] = await self.run("SELECT @@log_bin")
        if not binlog_on:
            return int(redo)
        # Syncs are counted with the other calls that neither read nor write, which are rare.
        binlog = await self.run(
            "SELECT count_misc FROM performance_schema.file_summary_by_event_name"
            " JOIN performance_schema.setup_instruments ON name = event_name"
            " WHERE name = 'wait/io/file/sql/binlog' AND enabled = 'YES'"
        )
        return int(redo) + int(binlog[0][0]) if binlog else None


@asynccontextmanager
async def connect(address: Address) -> AsyncIterator[MysqlAdmin]:
    try:
        connection = await aiomysql.connect(**mysql_options(address), init_command=_PLAIN_COMMITS)
    except (MySQLError, OSError) as error:
        raise NoAnswer(_text(error) + (f": {error.__cause__}" if error.__cause__ else "")) from None
    try:
        yield MysqlAdmin(connection)
        with suppress(OSError):
            await connection.ensure_closed()
    finally:
        connection.close()


def _text(error: Exception) -> str:
    match error.args:
        case (int(code), str(message)) if isinstance(error, MySQLError):
            return f"{message} (error {code})"
    return str(error)

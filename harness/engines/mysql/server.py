"""MySQL: how to run it, and how to administer it."""

import re
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiomysql
from pymysql.err import MySQLError

from coordinators.model import Address
from coordinators.stores.connect import mysql_options
from harness.engines.model import LOOPBACK, USER, Command, Description, Home, NoAnswer, QueryError, ServerKind

OLDEST = (8, 4)
SETTINGS = {
    "log_bin": "binlog",
    "sync_binlog": "1",
    "innodb_flush_log_at_trx_commit": "1",
    "binlog_row_metadata": "FULL",
    "xa_detach_on_prepare": "ON",
    "max_connections": "600",
    "performance_schema": "ON",
    "mysqlx": "OFF",
}
REPORTED = (
    *SETTINGS,
    "binlog_format",
    "gtid_mode",
    "innodb_doublewrite",
    "innodb_flush_method",
    "innodb_buffer_pool_size",
    "character_set_server",
)
# Disk full, shutting down, table full, killed; then the client's own: gone away, lost, lost.
SERVER_FAULTS = {1021, 1053, 1114, 1317, 2006, 2013, 2055}


class _Cursor(aiomysql.Cursor):  # type: ignore[misc]
    async def _show_warnings(self, connection: object) -> None:
        """aiomysql would print each of the server's notes as a Python warning."""


class MysqlAdmin:
    def __init__(self, connection: aiomysql.Connection) -> None:
        self._connection = connection

    async def run(self, sql: str, copy_data: str | None = None) -> list[tuple[Any, ...]]:
        if copy_data is not None:
            raise QueryError("MySQL has no COPY")
        try:
            cursor = await self._connection.cursor(_Cursor)
            await cursor.execute(sql)
            rows = list(await cursor.fetchall())
            await cursor.close()  # reads any further results, and so their errors
        except (MySQLError, OSError) as error:
            lost = self._connection.closed or isinstance(error, OSError) or error.args[0] in SERVER_FAULTS
            raise (NoAnswer if lost else QueryError)(_text(error)) from None
        return rows

    async def commit(self) -> None:
        await self.run("COMMIT")

    async def create_database(self, name: str) -> None:
        await self.run(f"CREATE DATABASE `{name}` CHARACTER SET utf8mb4")

    async def existing(self, names: Collection[str]) -> set[str]:
        return {name for (name,) in await self.run("SHOW DATABASES") if name in names}

    async def end_sessions(self, name: str) -> bool:
        """Tell the database's sessions to end. False if there is none that we may end."""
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
        connection = await aiomysql.connect(**mysql_options(address))
    except (MySQLError, OSError) as error:
        raise NoAnswer(_text(error) + (f": {error.__cause__}" if error.__cause__ else "")) from None
    try:
        yield MysqlAdmin(connection)
        with suppress(OSError):
            await connection.ensure_closed()
    finally:
        connection.close()


def refusal(variables: Mapping[str, str]) -> str | None:
    version = variables["version"]
    attached = "keeps a prepared XA branch on its connection, where recovery cannot finish it"
    if "mariadb" in f"{version} {variables.get('version_comment')}".lower():
        return f"MariaDB ({version}) {attached}; use MySQL 8.4 or later"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
        return (
            f"MySQL {version} is too old: earlier releases keep a prepared XA branch on its connection,"
            " or can lose it in a crash; use 8.4 or later"
        )
    if variables.get("xa_detach_on_prepare") != "ON":
        return f"MySQL {version} with xa_detach_on_prepare off {attached}; turn that setting on"
    return None


def _text(error: Exception) -> str:
    match error.args:
        case (int(code), str(message)) if isinstance(error, MySQLError):
            return f"{message} (error {code})"
    return str(error)


def _mysqld(home: Home) -> Command:
    # Unused certificates would cost three RSA keys at the first start.
    return [home.programs["mysqld"], "--no-defaults", f"--datadir={home.data}", "--auto-generate-certs=OFF"]


def _prepare(home: Home, password: str) -> Command:
    accounts = (
        f"CREATE USER {USER}@'%' IDENTIFIED BY '{password}';\n"
        f"GRANT ALL ON *.* TO {USER}@'%' WITH GRANT OPTION;\n"
        "ALTER USER root@localhost ACCOUNT LOCK;\n"
    )
    return [
        *_mysqld(home),
        "--initialize-insecure",
        f"--init-file={home.write('accounts.sql', accounts)}",
        f"--tmpdir={home.folder}",
        # For making the empty data folder only, which need not survive a power cut.
        "--innodb-flush-method=nosync",
        "--innodb-flush-log-at-trx-commit=0",
        "--innodb-doublewrite=OFF",
        "--innodb-redo-log-capacity=32M",
        "--innodb-log-writer-threads=OFF",
    ]


def _command(home: Home, port: int) -> Command:
    settings = {
        **SETTINGS,
        "bind_address": LOOPBACK,
        "port": port,
        "socket": home.folder / "socket",
        "tmpdir": home.folder,
        "skip_name_resolve": "ON",
        "secure_file_priv": "NULL",
    }
    return [*_mysqld(home), *(f"--{key}={value}" for key, value in settings.items())]


async def _ping(address: Address) -> None:
    async with connect(address) as session:
        await session.run("SELECT 1")


async def _describe(address: Address) -> Description:
    async with connect(address) as session:
        variables = {row[0]: row[1] for row in await session.run("SHOW GLOBAL VARIABLES")}
        cipher = await session.run("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
    settings = {key: variables[key] for key in REPORTED if key in variables}
    if address.tls and not cipher[0][1]:  # aiomysql goes on without it
        return Description(variables["version"], settings, "the URL asks for TLS and the server offers none")
    return Description(variables["version"], settings, refusal(variables))


KIND = ServerKind(
    name="mysql",
    title="MySQL",
    ports={"mysql": 3306},
    database="",
    package="mysql-server",
    version="9",
    programs=("mysqld",),
    settings=SETTINGS,
    prepare=_prepare,
    command=_command,
    ping=_ping,
    describe=_describe,
)

"""What committed in a PostgreSQL database, by logical decoding with the test_decoding plug-in.

The slot is temporary, so it ends with its session and never holds WAL back after a run.
"""

import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from coordinators.model import Address
from harness.engines.commit_log import Logged, LogUnreadable, TooManyRows, table_keys
from harness.engines.model import NoAnswer, QueryError
from harness.engines.postgres.admin import PostgresAdmin, connect
from harness.engines.postgres.wire import WIRE
from harness.runfolder.rows import Change, TableKeys, Values, Verb

SLOT_TIMEOUT_S = 60

_QUOTED = r'"(?:[^"]|"")*"'
_NAME = rf'(?:{_QUOTED}|[^\s".,:\[]+)'
_TABLE = re.compile(rf"({_NAME})\.({_NAME})")
_CHANGE = re.compile(rf"table ((?:{_NAME}\.{_NAME}(?:, )?)+): ([A-Z]+):(.*)", re.DOTALL)
_COLUMN = re.compile(rf"""(old-key|new-tuple):|({_NAME})\[(?:{_QUOTED}|[^"])*?\]:(B?'(?:[^']+|'')*+'|\S+)""")
_BRANCH = re.compile(r"(PREPARE|COMMIT|ROLLBACK) (?:TRANSACTION|PREPARED) E?'(.*)'", re.DOTALL)
_VERBS: Mapping[str, Verb] = {"PREPARE": "prepare", "COMMIT": "commit", "ROLLBACK": "rollback"}
_UNCHANGED = "unchanged-toast-datum"

_TABLES = """
    WITH tables AS (
        SELECT c.*, CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END || relname AS name
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p') AND nspname <> 'information_schema' AND nspname NOT LIKE 'pg\\_%')"""
_ROOTS = f"{_TABLES} SELECT t.name, r.name FROM tables t JOIN tables r ON r.oid = pg_partition_root(t.oid)"
_UNSEEN = f"""{_TABLES} SELECT oid::regclass::text, relpersistence = 'u' FROM tables
    WHERE relkind = 'r' AND (relreplident <> 'f' OR relpersistence = 'u')"""
_KEYS = f"""{_TABLES}, columns AS (
        SELECT a.*, name FROM pg_attribute a JOIN tables t ON t.oid = attrelid WHERE NOT relispartition)
    SELECT name, attname::text, 'primary', '', '' FROM columns
        JOIN pg_index ON indrelid = attrelid AND attnum = ANY (indkey) AND indisprimary
    UNION SELECT name, attname, 'unique', '', '' FROM columns
        JOIN pg_index ON indrelid = attrelid AND attnum = indkey[0] AND indisunique AND indnkeyatts = 1
    UNION SELECT name, attname, 'generated', '', '' FROM columns
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE '%nextval(%'
    UNION SELECT child.name, child.attname, 'parent', parent.name, parent.attname
        FROM pg_constraint CROSS JOIN unnest(conkey, confkey) AS pair (own, other)
        JOIN columns child ON (child.attrelid, child.attnum) = (conrelid, own)
        JOIN columns parent ON (parent.attrelid, parent.attnum) = (confrelid, other)
    ORDER BY 1, 2"""
_LACKS = """
    SELECT current_setting('wal_level') <> 'logical', NOT (rolsuper OR rolreplication), quote_ident(rolname),
        (SELECT count(*) FROM pg_replication_slots) >= current_setting('max_replication_slots')::int
    FROM pg_roles WHERE rolname = current_user"""


class PostgresLog:
    def __init__(self, session: PostgresAdmin, address: Address, slot: str) -> None:
        self._session = session
        self._address = address
        self._slot = slot
        self._position = ""  # the end of the WAL when it was last read
        self._roots: dict[str, str] = {}  # of partitions
        self._prepared: dict[str, list[Change]] = {}

    async def read(self, limit: int | None = None) -> list[Logged]:
        [(position, unflushed)] = await self._run(
            "SELECT pg_current_wal_insert_lsn()::text,"
            " pg_current_wal_insert_lsn() > pg_current_wal_flush_lsn()"
        )
        if position == self._position:
            return []
        if unflushed:  # only flushed WAL is decoded, and a commit of ours flushes what came before it
            await self._run("SELECT pg_logical_emit_message(true, 'indoubt', '')")
        lines = await self._run(
            f"SELECT data FROM pg_logical_slot_get_changes('{self._slot}', NULL, NULL, 'include-xids', '0',"
            " 'skip-empty-xacts', '1') WHERE data <> 'BEGIN' AND data NOT LIKE 'message:%'"
            f" LIMIT {2 * limit + 1 if limit else 'ALL'}"  # each row may have a COMMIT to itself
        )
        self._position = position
        found = self._transactions([line for (line,) in lines])
        if limit and (len(lines) > 2 * limit or sum(len(each.changes) for each in found) > limit):
            raise TooManyRows(limit)
        return found

    async def keep_old_values(self) -> list[str]:
        """An unlogged table becomes logged, which only a crash of the server could tell."""
        self._roots = dict(await self._run(_ROOTS))
        left = await self._run(_UNSEEN)
        async with _session(self._address) as session:  # an error in the slot's own session would drop it
            await session.run("SET lock_timeout = '1s'; SET synchronous_commit = off")
            while left:
                for table, unlogged in left:
                    logged = ", SET LOGGED" if unlogged else ""
                    with suppress(QueryError):  # it is locked, or its parent is still unlogged
                        await session.run(f"ALTER TABLE {table} REPLICA IDENTITY FULL{logged}")
                tried, left = left, await self._run(_UNSEEN)
                if len(left) >= len(tried):
                    break
        return [table for table, _ in left]

    async def keys(self) -> dict[str, TableKeys]:
        return table_keys(await self._run(_KEYS))

    async def _run(self, sql: str) -> list[Any]:
        try:
            return await self._session.run(sql)
        except QueryError as error:
            raise LogUnreadable(f"lost the log of {self._address.database}: {error}") from None

    def _transactions(self, lines: list[str]) -> list[Logged]:
        found, changes = [], list[Change]()
        for line in lines:
            if line.startswith("table "):
                changes += read_changes(line, self._roots)
                continue
            if branch := _BRANCH.fullmatch(line):
                verb, xid = _VERBS[branch[1]], WIRE.listed([re.sub(r"(['\\])\1", r"\1", branch[2])])
                if verb == "prepare":
                    self._prepared[xid] = changes
                found.append(Logged(verb, changes or self._prepared.pop(xid, []), xid))
            else:
                found.append(Logged("commit", changes))
            changes = []
        return [each for each in found if each.changes]


def read_changes(line: str, roots: Mapping[str, str]) -> list[Change]:
    """The changes in one line of test_decoding's output. Only a truncation has more than one."""
    parts = _CHANGE.fullmatch(line)
    if not parts:
        raise LogUnreadable(f"test_decoding wrote a line that cannot be read, which begins {line[:40]!r}")
    sides: dict[str, Values] = {}
    side = "old-key" if parts[2] == "DELETE" else "new-tuple"
    for marker, column, text in _COLUMN.findall(parts[3]):
        if marker:
            side = marker
        else:
            name = _unquoted(column)
            value = sides.get("old-key", {}).get(name) if text == _UNCHANGED else _value(text)
            sides.setdefault(side, {})[name] = value
    new = sides.get("new-tuple", {}) if parts[2] in ("INSERT", "UPDATE") else None
    old = sides.get("old-key", {}) if parts[2] in ("UPDATE", "DELETE") else None
    if old and new:
        old = dict.fromkeys(new) | old  # it leaves out its NULLs
    names = (
        _unquoted(table) if schema == "public" else f"{_unquoted(schema)}.{_unquoted(table)}"
        for schema, table in _TABLE.findall(parts[1])
    )
    return [Change(table=roots.get(name, name), old=old, new=new) for name in names]


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def _value(text: str) -> str | None:
    if text.endswith("'"):
        return text.removeprefix("B")[1:-1].replace("''", "'")
    return None if text == "null" else text


@asynccontextmanager
async def open_log(address: Address) -> AsyncIterator[PostgresLog]:
    slot = f"indoubt_{secrets.token_hex(8)}"
    async with _session(address) as session:
        try:
            await session.run(
                f"SET statement_timeout = '{SLOT_TIMEOUT_S}s'; SET idle_session_timeout = 0;"
                " SET synchronous_commit = local; SET DateStyle = ISO; SET TimeZone = UTC"
            )
            # This waits for every transaction on the server that has written, or is prepared.
            await session.run(
                f"SELECT pg_create_logical_replication_slot('{slot}', 'test_decoding', true, true)"
            )
        except NoAnswer as error:
            raise LogUnreadable(f"cannot read the log of {address.database}: {error}") from None
        except QueryError as error:
            cause = await _lack(session, error)
            raise LogUnreadable(f"cannot read the log of {address.host}:{address.port}: {cause}") from None
        try:
            yield PostgresLog(session, address, slot)
        finally:
            with suppress(QueryError):  # now, since a database with a slot in use cannot be dropped
                await session.run(f"SELECT pg_drop_replication_slot('{slot}')")


@asynccontextmanager
async def _session(address: Address) -> AsyncIterator[PostgresAdmin]:
    async with AsyncExitStack() as stack:
        try:
            session = await stack.enter_async_context(connect(address))
        except QueryError as error:
            raise LogUnreadable(f"cannot read the log of {address.database}: {error}") from None
        yield session


async def _lack(session: PostgresAdmin, refusal: QueryError) -> str:
    [(level, right, role, slots)] = await session.run(_LACKS)
    fixes = {
        "ALTER SYSTEM SET wal_level = logical; restart the server": level,
        f"ALTER ROLE {role} REPLICATION": right,
        "raise max_replication_slots; restart the server": slots,
    }
    fix = "; ".join(text for text, lacking in fixes.items() if lacking) or (
        "install PostgreSQL's test_decoding module, and end any transaction that stays open or prepared there"
    )
    return f"{str(refusal).splitlines()[0]}. Fix: {fix}"

"""What committed in a MySQL database, from the binary log.

Each read asks for the log from where the last one ended, and the server hangs up at its end.
An XA branch's rows are logged when it is prepared, and its end is a statement that names only its xid.
"""

import asyncio
import json
import re
import secrets
import struct
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from pymysqlreplication.event import QueryEvent, RotateEvent, XAPrepareEvent, XidEvent
from pymysqlreplication.row_event import DeleteRowsEvent, RowsEvent, UpdateRowsEvent

from coordinators.model import Address
from coordinators.stores.mysql.binlog import Decoder
from harness.engines.commit_log import Logged, LogUnreadable, TooManyRows, table_keys
from harness.engines.model import NoAnswer, QueryError
from harness.engines.mysql.admin import MysqlAdmin, connect
from harness.engines.mysql.wire import WIRE
from harness.runfolder.rows import Change, TableKeys, Values, Verb

_NEEDED = {
    "log_bin": "ON",
    "binlog_format": "ROW",
    "binlog_row_image": "FULL",
    "binlog_row_metadata": "FULL",
    "binlog_row_value_options": "",
    "binlog_transaction_compression": "OFF",
}
_UNTIL_ITS_END = 1  # a flag of the request
_XA_END = re.compile(r"XA (COMMIT|ROLLBACK) X'(\w*)',X'(\w*)',(\d+)")
_TRUNCATE = re.compile(r"\s*TRUNCATE\s+(?:TABLE\s+)?(?:`?([^`.\s]+)`?\.)?`?([^`\s;]+)", re.IGNORECASE)
_KEYS = """
    SELECT table_name, column_name, 'primary', '', '' FROM information_schema.statistics
        WHERE table_schema = database() AND index_name = 'PRIMARY'
    UNION SELECT table_name, min(column_name), 'unique', '', '' FROM information_schema.statistics
        WHERE table_schema = database() AND NOT non_unique GROUP BY table_name, index_name
        HAVING count(*) = 1 AND count(column_name) = 1
    UNION SELECT table_name, column_name, 'generated', '', '' FROM information_schema.columns
        WHERE table_schema = database() AND extra LIKE '%auto_increment%'
    UNION SELECT table_name, column_name, 'parent', referenced_table_name, referenced_column_name
        FROM information_schema.key_column_usage
        WHERE table_schema = database() AND referenced_table_name IS NOT NULL
    ORDER BY 1, 2"""


class MysqlLog:
    def __init__(self, session: MysqlAdmin, address: Address) -> None:
        self._session = session
        self._in_use = asyncio.Lock()  # of the session
        self._address = address
        self._checksum = True
        self._position = "", 0  # the file, and the end of the last event that was read
        self._changes: list[Change] = []  # of the transaction that is being read
        self._prepared: dict[str, list[Change]] = {}

    async def begin(self) -> None:
        """Raises unless the log has all that is needed, and this account may read it."""
        settings: dict[str, str] = dict(await self._run("SHOW GLOBAL VARIABLES LIKE '%log%'"))
        for name, needed in _NEEDED.items():
            if settings[name] != needed:
                fix = "start it with --log-bin" if name == "log_bin" else f"SET PERSIST {name} = '{needed}'"
                raise self._unreadable(f"{name} is {settings[name]}. Fix: {fix}")
        self._checksum = settings["binlog_checksum"] != "NONE"
        [(file, offset, only, ignored, *_)] = await self._run("SHOW BINARY LOG STATUS")
        schema = self._address.database
        if schema in ignored.split(",") or (only and schema not in only.split(",")):
            raise self._unreadable(f"binlog-do-db or binlog-ignore-db leaves out the database {schema}")
        self._position = file, offset
        await self._follow(None)

    async def read(self, limit: int | None = None) -> list[Logged]:
        [(file, offset, *_)] = await self._run("SHOW BINARY LOG STATUS")
        return [] if (file, offset) == self._position else await self._follow(limit)

    async def keep_old_values(self) -> list[str]:
        """The server's settings see to that."""
        return []

    async def keys(self) -> dict[str, TableKeys]:
        return table_keys(await self._run(_KEYS))

    async def _follow(self, limit: int | None) -> list[Logged]:
        found, rows = [], 0
        decoder, (file, offset) = Decoder(self._address.database, self._checksum, None), self._position
        request = struct.pack("<IHI", offset, _UNTIL_ITS_END, 2**31 + secrets.randbits(31)) + file.encode()
        try:
            async with connect(self._address) as session:
                # With a uuid of its own, this reader can never displace one of the server's replicas.
                await session.run(
                    "SET @source_binlog_checksum = @@global.binlog_checksum, @replica_uuid = uuid()"
                )
                async for packet in session.binary_log(request):
                    event = decoder.decode(packet)
                    if isinstance(event, RotateEvent):
                        self._position = event.next_binlog, event.position
                    elif decoder.position > self._position[1]:
                        self._position = self._position[0], decoder.position
                    if isinstance(event, RowsEvent):
                        self._changes += _changes(event)
                    elif (logged := self._ending(event)) and logged.changes:
                        found.append(logged)
                        rows += len(logged.changes)
                    if limit and rows + len(self._changes) > limit:
                        raise TooManyRows(limit)
        except QueryError as error:
            raise self._refused(error) from None
        return found

    def _ending(self, event: Any) -> Logged | None:
        """The transaction that this event ends, if it ends one."""
        match event:
            # The rows before a ROLLBACK are logged only if their table cannot roll back.
            case XidEvent() | XAPrepareEvent(one_phase=True) | QueryEvent(query="COMMIT" | "ROLLBACK"):
                changes, self._changes = self._changes, []
                return Logged("commit", changes)
            case XAPrepareEvent():
                xid = _xid(event.xid_gtrid, event.xid_bqual, event.xid_format_id)
                self._prepared[xid], self._changes = self._changes, []
                return Logged("prepare", self._prepared[xid], xid)
            case QueryEvent() if end := _XA_END.match(event.query):
                xid = _xid(bytes.fromhex(end[2]), bytes.fromhex(end[3]), int(end[4]))
                verb: Verb = "commit" if end[1] == "COMMIT" else "rollback"
                return Logged(verb, self._prepared.pop(xid, []), xid)
            case QueryEvent() if emptied := _TRUNCATE.match(event.query):
                if (emptied[1] or event.schema.decode()) == self._address.database:
                    return Logged("commit", [Change(table=emptied[2])])
        return None

    async def _run(self, sql: str) -> list[Any]:
        try:
            async with self._in_use:
                return await self._session.run(sql)
        except QueryError as error:
            raise self._refused(error) from None

    def _refused(self, error: QueryError) -> LogUnreadable:
        if isinstance(error, NoAnswer) or "(error 1227)" not in str(error):
            return self._unreadable(str(error))
        grant = f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {self._address.user}"
        return self._unreadable(f"{error}. Fix: {grant}")

    def _unreadable(self, cause: str) -> LogUnreadable:
        return LogUnreadable(f"cannot read the log of {self._address.host}:{self._address.port}: {cause}")


def _xid(gtrid: bytes, bqual: bytes, format_id: int) -> str:
    return WIRE.listed((format_id, len(gtrid), len(bqual), f"0x{(gtrid + bqual).hex()}"))


def _changes(event: Any) -> list[Change]:
    if isinstance(event, UpdateRowsEvent):
        return [
            Change(table=event.table, old=_values(row["before_values"]), new=_values(row["after_values"]))
            for row in event.rows
        ]
    if isinstance(event, DeleteRowsEvent):
        return [Change(table=event.table, old=_values(row["values"])) for row in event.rows]
    return [Change(table=event.table, new=_values(row["values"])) for row in event.rows]


def _values(row: dict[str, Any]) -> Values:
    return {column: None if value is None else _text(value) for column, value in row.items()}


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(_json(value), ensure_ascii=False, default=str)
    if isinstance(value, set):
        return ",".join(sorted(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _json(value: Any) -> Any:
    """The decoder gives a JSON document's strings as bytes."""
    if isinstance(value, dict):
        return {_json(key): _json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_json, value))
    return _text(value) if isinstance(value, bytes) else value


@asynccontextmanager
async def open_log(address: Address) -> AsyncIterator[MysqlLog]:
    async with AsyncExitStack() as stack:
        try:
            log = MysqlLog(await stack.enter_async_context(connect(address)), address)
        except QueryError as error:
            raise LogUnreadable(f"cannot read the log of {address.database}: {error}") from None
        await log.begin()
        yield log

"""An outbox's committed rows, from MySQL's binary log.

mysql-replication decodes the events. They come over a connection of ours, because its own reader
blocks, and reconnects without saying so. An XA branch is logged when it is prepared, so its rows are
kept back until its XA COMMIT.
"""

import asyncio
import re
import secrets
import struct
from collections.abc import AsyncGenerator, Sequence
from contextlib import closing
from types import SimpleNamespace
from typing import Any

from pymysql.constants import COMMAND
from pymysqlreplication.event import QueryEvent, RotateEvent, XAPrepareEvent, XidEvent
from pymysqlreplication.packet import BinLogPacketWrapper
from pymysqlreplication.row_event import DeleteRowsEvent, TableMapEvent, UpdateRowsEvent, WriteRowsEvent

from coordinators.model import Invalid
from coordinators.stores.connection import Lost
from coordinators.stores.database import Database
from coordinators.stores.message import Row
from coordinators.stores.mysql.driver import MysqlConnection
from coordinators.stores.mysql.errors import DRIVER_ERRORS
from coordinators.stores.mysql.internals import read_packet, send_command

_NEEDED = {
    "log_bin": "ON",
    "binlog_format": "ROW",
    "binlog_row_metadata": "FULL",
    "binlog_transaction_compression": "OFF",
}
_INSERTS = frozenset((QueryEvent, RotateEvent, TableMapEvent, WriteRowsEvent, XAPrepareEvent, XidEvent))
_CHANGES = _INSERTS | {UpdateRowsEvent, DeleteRowsEvent}
_XA_FINISH = re.compile(r"XA (COMMIT|ROLLBACK) X'(\w*)',X'(\w*)'")
_ACCESS_DENIED = {1045, 1227}
_SERVER = SimpleNamespace(charset="utf8mb4", _get_dbms=lambda: "mysql")  # all that the decoder asks of one


class Decoder:
    """Every use of mysql-replication's private parts."""

    def __init__(self, schema: str, checksum: bool, table: str | None = "indoubt_outbox") -> None:
        """It decodes the inserts into `table`, or with None every change in the schema."""
        self.position = 0  # in its file, the end of the last event
        self._table = table
        self._schema = schema
        self._checksum = checksum
        self._tables: dict[int, Any] = {}

    def decode(self, packet: Any) -> Any:
        wrapper = BinLogPacketWrapper(
            packet,
            self._tables,
            _SERVER,
            mysql_version=(8, 4, 0),
            use_checksum=self._checksum,
            allowed_events=_INSERTS if self._table else _CHANGES,
            only_tables=(self._table,) if self._table else None,
            ignored_tables=None,
            only_schemas=(self._schema,),
            ignored_schemas=None,
            freeze_schema=True,  # decode the table's description once
            ignore_decode_errors=False,
            verify_checksum=False,
            optional_meta_data=True,
            enable_logging=False,
        )
        event, self.position = wrapper.event, wrapper.log_pos
        if isinstance(event, RotateEvent):
            self._tables.clear()
        return event


class _Stream(MysqlConnection):
    async def start(self, schema: str) -> None:
        heartbeat_ns = round(1e9 * self._timeout_s / 3)
        variables, _ = await self.call(
            f"SHOW GLOBAL VARIABLES WHERE variable_name IN {self.values('binlog_checksum', *_NEEDED)}",
            # With a uuid of its own, this reader can never displace one of the server's replicas.
            "SET @source_binlog_checksum = @@global.binlog_checksum, @replica_uuid = uuid(),"
            f" @source_heartbeat_period = {heartbeat_ns}",
        )
        settings = {row[0]: row[1] for row in variables.rows}
        for name, needed in _NEEDED.items():
            if settings[name] != needed:
                raise Invalid(f"{name} is {settings[name]!s} and must be {needed}")
        [status] = await self.call("SHOW BINARY LOG STATUS")
        file, position, only, ignored, *_ = map(str, status.rows[0])
        if schema in ignored.split(",") or (only and schema not in only.split(",")):
            raise Invalid(f"binlog-do-db or binlog-ignore-db leaves out the database {schema}")
        self._decoder = Decoder(schema, checksum=settings["binlog_checksum"] != "NONE")
        request = struct.pack("<IHI", int(position), 0, 2**31 + secrets.randbits(31)) + file.encode()
        await self.receive(request)  # it starts by naming the file, or by refusing

    async def receive(self, request: bytes = b"") -> Any:
        """The next event, or None for one that does not concern us."""
        try:
            async with asyncio.timeout(self._timeout_s):
                if request:
                    await send_command(self._driver, COMMAND.COM_BINLOG_DUMP, request)
                packet = await read_packet(self._driver)
        except DRIVER_ERRORS as error:
            if error.args and error.args[0] in _ACCESS_DENIED:
                raise Invalid("the account needs the REPLICATION SLAVE privilege") from None
            raise Lost(f"lost the log of {self._site}") from error
        if packet.is_eof_packet():
            raise Lost(f"lost the log of {self._site}")
        return self._decoder.decode(packet)


async def follow(database: Database) -> AsyncGenerator[Sequence[Row] | None, None]:
    with closing(await database.connect(_Stream)) as stream:
        await stream.start(database.address.database)
        yield None
        rows: list[Row] = []
        prepared: dict[bytes, list[Row]] = {}  # every branch on the server that we saw prepared
        while True:
            match event := await stream.receive():
                case WriteRowsEvent():
                    inserted = (row["values"] for row in event.rows)
                    rows += (Row(row["seq"], row["relay"], row["body"]) for row in inserted)
                case XidEvent() | XAPrepareEvent(one_phase=True) | QueryEvent(query="COMMIT") if rows:
                    yield rows
                    rows = []
                case XAPrepareEvent(one_phase=False):
                    prepared[event.xid_gtrid + event.xid_bqual], rows = rows, []
                case QueryEvent(query="ROLLBACK"):
                    rows = []
                case QueryEvent() if finish := _XA_FINISH.match(event.query):
                    kept = prepared.pop(bytes.fromhex(finish[2] + finish[3]), None)
                    if finish[1] == "COMMIT" and kept != []:
                        yield kept  # None if it was prepared before we started

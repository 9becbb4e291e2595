"""An outbox's committed rows, by PostgreSQL's logical decoding.

The slot is temporary, so it ends with its session and never holds WAL back after a run. pgoutput
sends a transaction only once it has committed, prepared or not.
"""

import asyncio
import secrets
import struct
from collections.abc import AsyncGenerator, Sequence
from contextlib import closing
from typing import Any

import psycopg

from coordinators.model import Invalid
from coordinators.retry import LONGEST_PAUSE_S
from coordinators.stores.connection import Lost
from coordinators.stores.database import Database
from coordinators.stores.message import Row
from coordinators.stores.postgres.driver import PostgresConnection, connect

SCHEMA = ("CREATE PUBLICATION indoubt_outbox FOR TABLE indoubt_outbox WITH (publish = 'insert')",)
REFUSALS_BELIEVED = 5

_XLOG_HEADER_BYTES = 25
_INSERT_HEADER_BYTES = 8
_KEEPALIVE = struct.Struct("!xQ8x?")  # the log's end; whether to answer at once
_STATUS = struct.Struct("!cQQQq?")  # written, flushed and applied positions; a clock; whether to answer


class _Stream(PostgresConnection):
    """A replication connection. psycopg has no API for one, but libpq sees it as COPY."""

    _position = 0

    async def start(self, patience_s: float) -> None:
        [settings] = await self.call(
            "SELECT current_setting('wal_level'), count(*)"
            " FROM pg_publication WHERE pubname = 'indoubt_outbox'"
        )
        [(level, published)] = settings.rows
        if level != "logical":
            raise Invalid(f"wal_level is {level!s} and must be logical")
        if not published:
            raise Invalid("the publication indoubt_outbox is missing")
        slot = f"indoubt_{secrets.token_hex(8)}"
        # This waits for every open or prepared transaction on the server. As SQL, it obeys statement_timeout.
        await self.call(
            f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput', true)", patience_s=patience_s
        )
        await self.call(
            f"START_REPLICATION SLOT {slot} LOGICAL 0/0"
            " (proto_version '1', publication_names 'indoubt_outbox')"
        )

    async def receive(self) -> bytes:
        """The next message from pgoutput."""
        try:
            while True:
                data = await self._copy_data()
                if data.startswith(b"w"):
                    return data[_XLOG_HEADER_BYTES:]
                self._position, asked = _KEEPALIVE.unpack(data)
                if asked:
                    await self._report(ask=False)
        except psycopg.OperationalError as error:
            raise Lost(f"lost the log of {self._site}") from error

    async def _copy_data(self) -> bytes:
        """A quiet server is asked for a sign of life, and then given up."""
        asked = False
        while True:
            size, data = self._pg.get_copy_data(1)
            if size > 0:
                return bytes(data)
            if size < 0:
                raise Lost(f"lost the log of {self._site}")
            try:
                async with asyncio.timeout(self._timeout_s if asked else self._timeout_s / 3):
                    await self._wait()
                asked = False
            except TimeoutError:
                if asked:
                    raise Lost(f"no answer from {self._site}") from None
                asked = True
                await self._report(ask=True)

    async def _report(self, ask: bool) -> None:
        """Let the server free its WAL, and stop when it is told to: it waits for this."""
        self._pg.put_copy_data(_STATUS.pack(b"r", *[self._position] * 3, 0, ask))
        await self._flush()


async def follow(database: Database) -> AsyncGenerator[Sequence[Row] | None, None]:
    with closing(
        _Stream(await _connect(database), database.site, database.tuning, database.points)
    ) as stream:
        await stream.start(database.idle_s)
        yield None
        rows: list[Row] = []
        while True:
            message = await stream.receive()
            if message.startswith(b"I"):
                rows.append(_inserted(message))
            elif message.startswith(b"C") and rows:
                yield rows
                rows = []


async def _connect(database: Database) -> psycopg.AsyncConnection[Any]:
    """A failed login has no error code. It is a refusal if, time after time, an ordinary login works."""
    limit_ms = 1000 * database.idle_s  # a sender whose client is cut off ends, and frees its slot
    settings = {
        "wal_sender_timeout": limit_ms,
        "statement_timeout": limit_ms,
        "idle_session_timeout": limit_ms,
    }
    try:
        for _ in range(REFUSALS_BELIEVED):
            async with asyncio.timeout(database.tuning.call_timeout_s):
                try:
                    return await connect(database.address, database.site, settings, replication="database")
                except Lost as failure:
                    reason = str(failure)
                await (await connect(database.address, database.site, {})).close()
            await asyncio.sleep(LONGEST_PAUSE_S)
    except TimeoutError:
        raise Lost(f"no answer from {database.site}") from None
    raise Invalid(f"the role needs REPLICATION, and a free one of max_wal_senders ({reason})")


def _inserted(message: bytes) -> Row:
    """No column is null, so each is "t", a length and its text."""
    columns, at = [], _INSERT_HEADER_BYTES
    while at < len(message):
        start = at + 5
        at = start + int.from_bytes(message[at + 1 : start])
        columns.append(message[start:at].decode())
    seq, _, _, relay, body = columns
    return Row(int(seq), relay, body)

"""The outbox table."""

from collections.abc import Collection, Sequence

from coordinators.stores.connection import Connection, Dialect, Result
from coordinators.stores.database import Database
from coordinators.stores.message import Message, Row


def schema(dialect: Dialect) -> tuple[str, ...]:
    return (
        f"CREATE TABLE indoubt_outbox (seq {dialect.serial} PRIMARY KEY, op_id {dialect.key} NOT NULL,"
        f" born_ms bigint NOT NULL, relay {dialect.key} NOT NULL, body {dialect.text} NOT NULL)",
    )


def insert(connection: Connection, staged: Sequence[tuple[str, Message]]) -> tuple[str, ...]:
    if not staged:
        return ()
    rows = (
        connection.values(message.key, message.born_ms, relay, message.encode()) for relay, message in staged
    )
    returning = " RETURNING seq" if connection.dialect.returning else ""
    return (f"INSERT INTO indoubt_outbox (op_id, born_ms, relay, body) VALUES {', '.join(rows)}{returning}",)


def inserted(result: Result, staged: Sequence[tuple[str, Message]]) -> list[Row]:
    """The row that `insert` wrote. Empty if it wrote several, since MySQL gives only the first's seq."""
    if len(staged) > 1:
        return []
    ((relay, message),) = staged
    return [Row(int(str(result.rows[0][0])) if result.rows else result.serial, relay, message.encode())]


class SqlOutbox:
    def __init__(self, name: str, database: Database, *, renumbers: bool = False) -> None:
        self.name = name
        self.database = database
        self._renumbers = renumbers  # a failover may lose a row, and give its seq to a new one

    async def read(self, relays: Collection[str], skip: Collection[int], limit: int) -> list[Row]:
        async with self.database.session(chore=True) as connection:
            (result,) = await connection.call(
                f"SELECT seq, relay, body FROM indoubt_outbox WHERE relay IN {connection.values(*relays)}"
                f" AND seq NOT IN ({','.join(map(str, skip)) or 0}) ORDER BY seq LIMIT {limit}"
            )
            if result.rows:
                await self.database.standby.catch_up(connection)
        return [Row._make(row) for row in result.rows]

    async def remove(self, rows: Collection[Row]) -> None:
        async with self.database.session(chore=True) as connection:
            if self._renumbers:
                (found,) = await connection.call(
                    f"SELECT seq, relay, body FROM indoubt_outbox {_among(rows)}"
                )
                rows = set(rows).intersection(map(Row._make, found.rows))
            # Without the hint MySQL scans a small table, and waits for every uncommitted or prepared row.
            await connection.write(
                f"DELETE /*+ INDEX(indoubt_outbox PRIMARY) */ FROM indoubt_outbox {_among(rows)}"
            )


def _among(rows: Collection[Row]) -> str:
    return f"WHERE seq IN ({','.join(str(row.seq) for row in sorted(rows)) or 0})"

"""A SQL store's local transactions: inbox entry, action, witness and messages in one commit.

The inbox row is inserted first, so a second copy waits for the first and then fails on the key.
The watermark is read after that insert. Pruning raises the watermark before it deletes, so an
insert that succeeded only because its row was pruned is sure to see it and be refused.
"""

from collections.abc import Sequence
from typing import Any

from coordinators.marks import Mark
from coordinators.model import Params
from coordinators.retry import within
from coordinators.stores import codec, fence, outbox
from coordinators.stores.action import naming, run_action
from coordinators.stores.connection import Conflict, Connection, Dialect
from coordinators.stores.database import Database
from coordinators.stores.inbox import Duplicate, Entry, Stale, Status, Write
from coordinators.stores.message import Dispatch, Message


def inbox_schema(dialect: Dialect) -> tuple[str, ...]:
    key, text = dialect.key, dialect.text
    return (
        f"CREATE TABLE indoubt_inbox (op_id {key}, step int, verb {key}, born_ms bigint NOT NULL,"
        f" status {key} NOT NULL, trace {key} NOT NULL, reason {text} NOT NULL, letter {text} NOT NULL,"
        f" returned {text}, PRIMARY KEY (op_id, step, verb))",
        "CREATE INDEX indoubt_inbox_born ON indoubt_inbox (born_ms)",
    )


class SqlStore:
    def __init__(self, database: Database, dispatch: Dispatch) -> None:
        self._database = database
        self._dispatch = dispatch
        self._points = database.points

    async def apply(self, write: Write) -> Params:
        subject = write.subject
        async with self._database.session(subject) as connection:
            try:
                with naming(write.step, subject, self._points):
                    async with within(write.step, write.expires_ms):
                        returned = await self._run(connection, write)
                    messages = [message._replace(returned=returned) for message in write.messages]
                    staged = await self._dispatch.stage(messages)
                    closing = [*outbox.insert(connection, staged), "COMMIT"]
                    if returned and write.entry:
                        text = connection.literal(codec.dumps(returned))
                        closing.insert(
                            0, f"UPDATE indoubt_inbox SET returned = {text} {_where(connection, write)}"
                        )
                    sent, applied = (
                        (Mark.APPLY_SENT, Mark.APPLIED) if write.action else (Mark.NONE, Mark.RECORDED)
                    )
                    await self._points.reach(f"before-{write.name}-commit", subject, sent)
                    await connection.write(*closing, op_ids=(write.operation.id,))
                    round_trips = connection.round_trips
                    self._database.standby.received(message.encode() for _, message in staged)
            except Conflict:
                self._dispatch.committed(())  # perhaps by our own earlier try, whose answer was lost
                raise Duplicate(await self._recorded(connection, write)) from None
        await self._points.reach(f"after-{write.name}-commit", subject, applied, value=round_trips)
        self._dispatch.committed(messages)
        return returned

    async def send(self, messages: Sequence[Message]) -> None:
        if staged := await self._dispatch.stage(messages):
            async with self._database.session() as connection:
                await connection.write(*outbox.insert(connection, staged))
        self._dispatch.committed(messages)

    async def check_unanswered(self, write: Write) -> None:
        """Raise what `apply` would if the inbox has, or may have had, the entry. It writes nothing."""
        async with self._database.session() as connection:
            found, kept = await connection.call(
                _entry_query(connection, write), _watermark_query(connection, write, "pruned_ms")
            )
            if found.rows:
                await self._database.standby.catch_up(connection)
        if found.rows:
            raise Duplicate(_entry(found.rows[0]))
        if not kept.matched:
            raise Stale

    async def _run(self, connection: Connection, write: Write) -> Params:
        operation, entry, subject = write.operation, write.entry, write.subject
        opening = fence.begin(connection.dialect, write.fence)
        if entry:
            row = connection.values(
                *(operation.id, write.step.index, write.verb, operation.created_ms),
                *(entry.status, entry.trace, entry.reason, write.letter, None),
            )
            # The lock makes closing wait for this transaction, so none is admitted behind its back.
            part, lock = ("closed_ms", " FOR SHARE") if write.admits else ("pruned_ms", "")
            opening += (
                f"INSERT INTO indoubt_inbox VALUES {row}",
                _watermark_query(connection, write, part) + lock,
            )
        connection.abandon = ("ROLLBACK",)
        returned = write.returned
        if write.action:
            self._points.note("started", subject, Mark.STARTED)
            opened, returned = await run_action(connection, opening, write.action, operation.params, subject)
        else:
            self._points.note("opened", subject, Mark.OPENED)
            opened = await connection.call(*opening)
        if entry and not opened[-1].matched:
            raise Stale
        return fence.passed(write.fence, opened, returned)

    async def _recorded(self, connection: Connection, write: Write) -> Entry:
        rows = (await connection.call("ROLLBACK", _entry_query(connection, write)))[-1].rows
        connection.abandon = ()
        connection.note(write.subject, Mark.RELEASED)
        if not rows:
            raise Stale
        await self._database.standby.catch_up(connection)
        return _entry(rows[0])


def _entry(row: Sequence[Any]) -> Entry:
    status, returned, reason, trace = row
    return Entry(Status(status), codec.loads(returned or "{}"), reason, trace)


def _entry_query(connection: Connection, write: Write) -> str:
    return f"SELECT status, returned, reason, trace FROM indoubt_inbox {_where(connection, write)}"


def _watermark_query(connection: Connection, write: Write, part: str) -> str:
    """It matches a row if the operation is no older than that part of the watermark."""
    born_ms = write.operation.created_ms
    return f"{connection.dialect.probe} FROM indoubt_watermark WHERE id = 1 AND {part} <= {born_ms}"


def _where(connection: Connection, write: Write) -> str:
    op_id = connection.literal(write.operation.id)
    return f"WHERE op_id = {op_id} AND step = {write.step.index} AND verb = '{write.verb}'"

"""A SQL store's local transactions: inbox entry, action, witness and messages in one commit.

The inbox row is inserted first, so a second copy waits for the first and then fails on the key.
The watermark is read after that insert. Pruning raises the watermark before it deletes, so an
insert that succeeded only because its row was pruned is sure to see it and be refused.

Above read committed, none of our statements may read a table that operations write: that would make
them fail each other. And a snapshot would hide a new watermark, which `inbox_opening` allows for.
"""

from collections.abc import Sequence
from typing import Any

from coordinators.marks import BATCHED, Mark
from coordinators.model import Isolation, Params, now_ms
from coordinators.retry import is_timed, within
from coordinators.stores import codec, fence, outbox
from coordinators.stores.action import Ran, naming, run_action
from coordinators.stores.connection import Conflict, Connection, Dialect, Unmet
from coordinators.stores.database import Database
from coordinators.stores.inbox import Duplicate, Entry, Stale, Status, Write
from coordinators.stores.message import Dispatch, Message, Row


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
                    returned, messages, rows = await self._commit(connection, write)
            except Conflict:
                self._dispatch.committed(())  # perhaps by our own earlier try, whose answer was lost
                raise Duplicate(await recorded(self._database, connection, write)) from None
            except Unmet:
                raise Stale from None
            round_trips = connection.round_trips
        applied = Mark.APPLIED if write.action else Mark.RECORDED
        await self._points.reach(f"after-{write.name}-commit", subject, applied, value=round_trips)
        if messages:
            self._dispatch.committed(messages, rows)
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
                _entry_query(connection, write),
                f"SELECT 1 FROM indoubt_watermark WHERE pruned_ms <= {write.operation.created_ms}",
            )
            if found.rows:
                await self._database.standby.catch_up(connection)
        if found.rows:
            raise Duplicate(_entry(found.rows[0]))
        if not kept.matched:
            raise Stale

    async def _commit(self, connection: Connection, write: Write) -> tuple[Params, list[Message], list[Row]]:
        subject, before = write.subject, f"before-{write.name}-commit"
        dialect = connection.dialect
        isolation = write.step.isolation if write.action else Isolation.READ_COMMITTED
        if write.entry:
            opening = inbox_opening(self._database, connection, write, isolation)
        else:
            opening = dialect.opening(["BEGIN"], isolation)
        if write.fence:
            opening += fence.raise_token(dialect, write.fence)
        # A fence's answer must be read first, and a fault may be waiting between the statements and COMMIT.
        batched = self._database.tuning.batch_commits and not write.fence and not self._points.armed(before)
        connection.abandon = ("ROLLBACK",)
        async with within(write.step, write.expires_ms):
            opened, returned, unsent = await self._run(connection, write, opening, batched)
        if write.fence:
            returned = fence.passed(write.fence, opened[-1], returned)
        messages = [message._replace(returned=returned) for message in write.messages]
        staged = await self._dispatch.stage(messages)
        ours = outbox.insert(connection, staged)
        if returned and write.entry:
            ours = _keep_returned(connection, write, returned), *ours
        closing = [*(dialect.after_steps if ours and write.action else ()), *ours, "COMMIT"]
        sent = Mark.APPLY_SENT if write.action else Mark.NONE
        await self._points.reach(before, subject, sent, value=BATCHED if unsent else 0)
        if unsent:
            results = await unsent.send_with(closing, connection, self._points)
        else:
            unopened = () if opened else opening
            results = await connection.write(*unopened, *closing, op_ids=(subject.op_id,), work=len(unopened))
        return returned, messages, outbox.inserted(results[-2], staged) if staged else []

    async def _run(self, connection: Connection, write: Write, opening: list[str], batched: bool) -> Ran:
        subject = write.subject
        if not write.action:
            self._points.note("opened", subject, Mark.OPENED)
            return Ran([] if batched else await connection.call(*opening), write.returned)
        self._points.note("started", subject, Mark.STARTED)
        keep_last = batched and not is_timed(write.step, write.expires_ms)
        return await run_action(
            connection, opening, write.action, write.operation.params, subject, keep_last=keep_last
        )


def inbox_insert(connection: Connection, write: Write) -> str:
    operation, entry = write.operation, write.entry
    assert entry
    row = connection.values(
        *(operation.id, write.step.index, write.verb, operation.created_ms),
        *(entry.status, entry.trace, entry.reason, write.letter, None),
    )
    return f"INSERT INTO indoubt_inbox VALUES {row}"


def _keep_returned(connection: Connection, write: Write, returned: Params) -> str:
    """An upsert finds our own inbox row, where an UPDATE would have to read."""
    again = connection.dialect.on_duplicate.format("op_id, step, verb")
    return f"{inbox_insert(connection, write)} {again} returned = {connection.literal(codec.dumps(returned))}"


def inbox_opening(
    database: Database, connection: Connection, write: Write, isolation: Isolation
) -> list[str]:
    """Begin a transaction, take the write's inbox key, and check the watermark."""
    dialect = connection.dialect
    begin, insert = dialect.opening(["BEGIN"], isolation), inbox_insert(connection, write)
    if isolation is Isolation.READ_COMMITTED:
        return [*begin, insert, watermark_check(connection, write)]
    age_s = (now_ms() - write.operation.created_ms) / 1000
    if write.admits or age_s > database.tuning.retention_s / 2:
        hold = (statement.format("indoubt_watermark") for statement in dialect.before_snapshot)
        return [*begin, *hold, insert, watermark_check(connection, write, locking=True)]
    # The operation is far from being pruned, so a watermark from just before the insert will do.
    check = watermark_check(connection, write)
    return [check, *begin, insert] if dialect.isolates_next else [*begin, insert, check]


def watermark_check(connection: Connection, write: Write, *, locking: bool = False) -> str:
    """It raises Unmet if the operation is too old."""
    part = "closed_ms" if write.admits else "pruned_ms"
    # The lock makes closing wait for this transaction, so none is admitted behind its back.
    lock = " FOR SHARE" if write.admits or locking else ""
    require = connection.dialect.require.format(f"{part} <= {write.operation.created_ms}")
    return f"{require} FROM indoubt_watermark WHERE id = 1{lock}"


async def recorded(database: Database, connection: Connection, write: Write) -> Entry:
    """After a Conflict: roll back, and read the entry that came first."""
    rows = (await connection.call("ROLLBACK", _entry_query(connection, write)))[-1].rows
    connection.abandon = ()
    connection.note(write.subject, Mark.RELEASED)
    if not rows:
        raise Stale
    await database.standby.catch_up(connection)
    return _entry(rows[0])


def _entry(row: Sequence[Any]) -> Entry:
    status, returned, reason, trace = row
    return Entry(Status(status), codec.loads(returned or "{}"), reason, trace)


def _entry_query(connection: Connection, write: Write) -> str:
    op_id = connection.literal(write.operation.id)
    key = f"op_id = {op_id} AND step = {write.step.index} AND verb = '{write.verb}'"
    return f"SELECT status, returned, reason, trace FROM indoubt_inbox WHERE {key}"

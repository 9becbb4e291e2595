"""A scratch database with our own tables and two accounts, and short ways to act on it."""

import asyncio
import secrets
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from coordinators.model import Action, Operation, Step, Transaction, Tuning, Verb, now_ms
from coordinators.points import COLUMNS, Points, Subject
from coordinators.retry import until_done
from coordinators.runtime import pruning
from coordinators.stores import branches, outbox, standby, tail
from coordinators.stores.branches import Branches
from coordinators.stores.database import ENGINES, Database
from coordinators.stores.inbox import Entry, Status, Write
from coordinators.stores.local import SqlStore, inbox_schema
from coordinators.stores.message import Message
from harness.engines.databases import create_database, drop_database
from harness.faults.proxy import Proxy
from tests.support.servers import query
from workloads import witness
from workloads.dialects import DIALECTS
from workloads.model import SetupStatement
from workloads.sql_compile import Scope, compile_sql

PATIENT = Tuning(call_timeout_s=30, retry_budget_s=60)
ACCOUNTS = (
    "CREATE TABLE account (id int PRIMARY KEY, balance int NOT NULL CHECK (balance >= 0))",
    "INSERT INTO account VALUES (1, 100), (2, 100)",
)
DEBIT = "UPDATE account SET balance = balance - 10 WHERE id = 1"
CREDIT = "UPDATE account SET balance = balance + 10 WHERE id = 2"


async def eventually(condition, timeout_s=60):
    """Wait for a condition, which may be async."""
    async with asyncio.timeout(timeout_s):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.02)


@asynccontextmanager
async def running(work):
    """A background task whose failure fails the test."""
    task = asyncio.ensure_future(work)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


class Recorder(Points):
    def __init__(self):
        self.events = []
        super().__init__(lambda line: self.events.append(_event(line)))

    def seen(self, point):
        return [event for event in self.events if event["point"] == point]


def _event(line):
    return dict(zip(COLUMNS, line.decode().rstrip("\n").split("\t"), strict=True))


class RowDispatch:
    """Writes outbox rows and wakes nobody."""

    async def stage(self, messages):
        return [("relay", message) for message in messages]

    def committed(self, messages, rows=()):
        pass


def action(engine, sql, rows=None, step=0, verb=Verb.DO):
    statements, _ = compile_sql(sql, DIALECTS[engine], Scope(anything=True))
    return Action(witness.witness(0, step, verb), tuple(statements), rows)


def operation(*steps, op_id=None, created_ms=None, follow_ups=(), **params):
    op_id = op_id or secrets.token_hex(4)
    transaction = Transaction(0, "test", steps, follow_ups)
    return Operation(op_id, transaction, {"op_id": op_id, **params}, created_ms or now_ms())


def message(key="key", text="", topic="topic"):
    return Message.about(operation(op_id=key), "event", topic, "trace", {"text": text}, ordered=True)


@dataclass
class Bank:
    server: object
    address: object
    points: Recorder
    database: Database

    @property
    def engine(self):
        return self.server.engine.name

    @property
    def store(self):
        return SqlStore(self.database, RowDispatch())

    @property
    def branches(self):
        return Branches("bank", 0, self.database, self.address.database)

    async def sql(self, *statements):
        for statement in statements:
            rows = await query(self.address, self.engine, statement)
        return rows

    async def balances(self):
        return [balance for (balance,) in await self.sql("SELECT balance FROM account ORDER BY id")]

    async def count(self, table):
        return (await self.sql(f"SELECT count(*) FROM {table}"))[0][0]

    async def unlocked(self):
        return len(await self.sql("SELECT id FROM account FOR UPDATE SKIP LOCKED")) == 2

    def write(self, sql, rows=None, messages=(), admits=False, **params):
        step = Step(0, "step", "bank", action(self.engine, sql, rows))
        entry = Entry(Status.DONE)
        return Write("do", operation(step, **params), step, Verb.DO, step.do, entry, messages, admits)

    async def apply(self, sql, rows=None, **options):
        return await self.store.apply(self.write(sql, rows, **options))

    @asynccontextmanager
    async def branch(self, sql, rows=None, attempt=None):
        """An open 2PC branch that has run `sql`."""
        write = self.write(sql, rows)
        async with self.branches.branch(write.operation.id, attempt or secrets.token_hex(4)) as branch:
            await branch.run(write.step, Verb.DO, write.action, write.operation.params)
            yield branch

    async def prepare(self, sql, messages=()):
        async with self.branch(sql) as branch:
            await branch.enclose(messages, RowDispatch())
            await branch.prepare()
        return branch.subject

    async def finish(self, subject, commit):
        return await self.branches.finish(subject, commit, "finish")

    @asynccontextmanager
    async def client(self, address=None, synchronous=False, **tuning):
        """The same database, as another process would see it."""
        points = Recorder()
        database = Database(
            self.engine, address or self.address, replace(PATIENT, **tuning), points, synchronous=synchronous
        )
        try:
            yield Bank(self.server, self.address, points, database)
        finally:
            database.close()

    @asynccontextmanager
    async def proxied(self, **tuning):
        async with (
            Proxy(self.address.host, self.address.port) as proxy,
            self.client(replace(self.address, port=proxy.port), **tuning) as bank,
        ):
            yield proxy, bank

    @asynccontextmanager
    async def account(self, *grants):
        """The address of a login that has only these rights."""
        name = f"indoubt_{secrets.token_hex(4)}"
        if self.engine == "postgres":
            await self.sql(f"CREATE USER {name} PASSWORD 'secret'")
        else:
            await self.sql(
                f"CREATE USER {name} IDENTIFIED BY 'secret'",
                f"GRANT ALL ON {self.address.database}.* TO {name}",
            )
        try:
            for grant in grants:
                await self.sql(f"GRANT {grant} ON *.* TO {name}")
            yield replace(self.address, user=name, password="secret")
        finally:
            await self.sql(f"DROP USER {name}")

    async def reset(self, *more):
        """Bring the server back, and the tables to how they began."""
        await revive(self.server)
        await self.roll_back_all()
        statements = (
            *(f"DELETE FROM indoubt_{table}" for table in ("inbox", "outbox", "witness", "branch")),
            "DELETE FROM account",
            ACCOUNTS[1],
            "UPDATE indoubt_watermark SET closed_ms = 0, pruned_ms = 0",
        )
        async with self.database.session() as connection:
            await connection.write("BEGIN", *statements, *more, "COMMIT")

    async def roll_back_all(self):
        async with asyncio.timeout(60):  # an idle connection may have ended with its server
            for attempt in await until_done(self.branches.prepared, self.points):
                await self.finish(Subject(attempt=attempt), False)


async def revive(server):
    await (server.resume() if server.process.alive else server.start())


@asynccontextmanager
async def open_bank(server, *more):
    engine, name = server.engine.name, f"indoubt_{secrets.token_hex(4)}"
    dialect = ENGINES[engine].dialect
    ours = [*witness.SCHEMA[engine], *inbox_schema(dialect), *outbox.schema(dialect), *tail.schema(engine)]
    ours += *branches.schema(dialect), *standby.SCHEMA, *dialect.schema
    setup = [SetupStatement(sql) for sql in ACCOUNTS]
    address = await create_database(server, name, setup, [*ours, *pruning.SCHEMA, *more], where="")
    points = Recorder()
    bank = Bank(
        server, address, points, Database(engine, address, replace(PATIENT, lock_timeout_s=20), points)
    )
    try:
        yield bank
    finally:
        await server.start()
        await bank.roll_back_all()
        bank.database.close()
        await drop_database(server, name)

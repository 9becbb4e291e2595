"""Real drivers through a tap, with a trap at a point."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pymysql
import pytest
from pymysql.constants import CLIENT

from coordinators.points import COLUMNS, Points
from harness.faults.wire.tap import Taps
from harness.faults.wire.transactions import Traffic
from harness.processes.nodes import Nodes
from harness.scenario.model import Setting
from harness.systems.databases import Databases
from harness.systems.system import Layout
from workloads.loader import load_workload

PREFIX = "t1-00000000000000000"
A, B = (f"{PREFIX[:-1]}{n}" for n in (1, 2))
DEBIT, CREDIT = (f"INSERT INTO {table} VALUES (%s, 1)" for table in ("debit", "credit"))


@pytest.fixture
async def tapped(servers):
    async with tap(servers) as opened:
        yield opened


@asynccontextmanager
async def tap(servers):
    workload = load_workload("examples/payments.toml", base=Path(__file__).parents[3])
    databases, lines, nodes = Databases(Layout(Setting(workload)), servers), [], Nodes(None, "")
    nodes["p"] = SimpleNamespace(process=SimpleNamespace(alive=True), tell=len)
    claimed = set()

    def claim(store, xid, ours):
        (claimed.add if ours else claimed.discard)(xid)

    await databases.create()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(databases.drop)
        wires = {name: store.place.server.storage.wire for name, store in databases.stores.items()}
        taps = Taps(
            Traffic(workload, 1, PREFIX, wires, Points(lines.append), claim), nodes, stack, halves=True
        )
        at = {
            name: await taps.route("p", name, name, store.address) for name, store in databases.stores.items()
        }

        def login(store):
            return {key: getattr(at[store], key) for key in ("host", "port", "user", "password")}

        def points():
            events = (dict(zip(COLUMNS, line.decode().split("\t"), strict=True)) for line in lines)
            return [(each["point"], each["op_id"]) for each in events if each["point"].startswith("after-")]

        async def stored(store):
            table = {"ledger": "debit", "wallets": "credit"}[store]
            return [id for (id,) in await databases.stores[store].query(f"SELECT payment FROM {table}")]

        yield SimpleNamespace(
            ledger=lambda: psycopg.connect(**login("ledger"), dbname=at["ledger"].database, autocommit=True),
            wallets=lambda **more: pymysql.connect(
                **login("wallets") | more, database=at["wallets"].database
            ),
            trap=lambda point: nodes.armed(["p"], "trap", point, None),
            process=nodes["p"].process,
            points=points,
            claimed=claimed,
            lines=lines,
            stored=stored,
        )
        assert not taps.troubles()


@pytest.mark.parametrize(("point", "kept"), [("before-commit:ledger", []), ("after-commit:ledger", [A])])
async def test_a_pipeline_stops_at_the_point_and_the_rest_dies_with_its_sender(tapped, point, kept):
    def client():
        with suppress(psycopg.OperationalError), tapped.ledger() as connection, connection.pipeline():
            for id in (A, B):
                connection.execute("BEGIN")
                connection.execute(DEBIT, [id])
                connection.execute("COMMIT", prepare=True)

    with tapped.trap(point) as sprung:
        running = asyncio.create_task(asyncio.to_thread(client))
        assert (await sprung).what.op_id == A
        tapped.process.alive = False
    await running
    assert await tapped.stored("ledger") == kept


async def test_what_is_skipped_after_an_error_is_no_commit_and_holds_nothing_up(tapped):
    def client():
        with tapped.ledger() as connection:
            with suppress(psycopg.DataError), connection.pipeline():
                for sql, values in (("BEGIN", None), (DEBIT, [A]), ("SELECT 1 / 0", None), ("COMMIT", None)):
                    connection.execute(sql, values)
            connection.execute("COMMIT")
            with connection.cursor().copy("COPY debit FROM STDIN") as copy:
                copy.write_row(["other", 1])
            connection.execute(DEBIT, [B])

    with tapped.trap("after-commit:ledger") as sprung:
        running = asyncio.create_task(asyncio.to_thread(client))
        assert (await sprung).what.op_id == B
    await running
    assert await tapped.stored("ledger") == ["other", B]


async def test_each_of_several_commits_has_a_point_and_a_read_has_none(tapped):
    def client():
        with closing(tapped.wallets()) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT * FROM credit WHERE payment = %s", [B])
            connection.begin()  # so that id is forgotten
            cursor.execute(CREDIT, [A])
            connection.commit()
            cursor.execute(CREDIT, [A])
            connection.autocommit(True)  # which commits
            cursor.execute(CREDIT, [A])
            cursor.execute("DELETE FROM credit WHERE amount = 2")
            connection.begin()
            cursor.execute(CREDIT, [B])
            connection.rollback()

    await asyncio.to_thread(client)
    commits = [(f"after-commit:wallets{number}", A) for number in ("", ":2", ":3")]
    assert tapped.points() == [*commits, ("after-commit:wallets:other", ""), ("after-rollback:wallets", B)]


@pytest.mark.parametrize(
    ("point", "held"), [("after-commit:ledger", B), ("after-commit:ledger:unchanged", A)]
)
async def test_a_commit_that_changes_nothing_is_passed_over_unless_it_is_asked_for(tapped, point, held):
    def client():
        with tapped.ledger() as connection:
            for sql, id in (("DELETE FROM debit WHERE payment = %s", A), (DEBIT, B)):
                with connection.transaction():
                    connection.execute(sql, [id])

    with tapped.trap(point) as sprung:
        running = asyncio.create_task(asyncio.to_thread(client))
        assert (await sprung).what.op_id == held
    await running


async def test_a_copy_commits_only_after_its_rows(tapped):
    def client():
        with tapped.ledger() as connection, connection.cursor().copy("COPY debit FROM STDIN") as copy:
            copy.write_row(["other", 1])

    with tapped.trap("after-commit:ledger:other") as sprung:
        running = asyncio.create_task(asyncio.to_thread(client))
        await sprung
        assert await tapped.stored("ledger") == ["other"]
    await running


async def test_what_a_savepoint_takes_back_is_never_shown(tapped):
    def client():
        with (
            tapped.ledger() as connection,
            connection.transaction(),
            connection.transaction(force_rollback=True),
        ):
            connection.execute(DEBIT, [A])

    await asyncio.to_thread(client)
    assert tapped.points() == [("after-commit:ledger", A)]
    assert not [line for line in tapped.lines if b"shown" in line]


async def test_a_mysql_branch_is_claimed_only_if_this_session_prepared_it(tapped):
    def client():
        with (
            closing(tapped.wallets(autocommit=True)) as owner,
            closing(tapped.wallets(autocommit=True, client_flag=CLIENT.MULTI_STATEMENTS)) as other,
        ):
            owner.query("XA START 'w'")
            with suppress(pymysql.Error):
                other.query("XA START 'w'; XA END 'w'; XA PREPARE 'w'")
            refused = set(tapped.claimed)
            for sql in ("COMMIT", "BEGIN", "XA END 'w'", "XA PREPARE 'w'", "XA ROLLBACK 'w'"):
                with suppress(pymysql.Error):
                    owner.query(sql)
        return refused

    assert await asyncio.to_thread(client) == set()
    assert tapped.claimed == {"X'77',X'',1"}


async def test_half_done_keeps_back_a_commit_that_was_sent_alongside(tapped):
    def client(connect, sql):
        with suppress(psycopg.Error, pymysql.Error), closing(connect()) as connection:
            connection.cursor().execute(sql, [A])

    with tapped.trap("half-done") as sprung:
        both = asyncio.gather(
            asyncio.to_thread(client, tapped.ledger, DEBIT),
            asyncio.to_thread(client, lambda: tapped.wallets(autocommit=True), CREDIT),
        )
        await sprung
        assert await tapped.stored("ledger") + await tapped.stored("wallets") == [A]
    await both
    assert await tapped.stored("ledger") + await tapped.stored("wallets") == [A, A]


async def test_the_server_gets_tls_and_the_client_still_needs_its_password(old):
    def client():
        with tapped.ledger() as connection:
            encrypted = connection.execute(
                "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
            ).fetchone()
            connection.execute(DEBIT, [A])
        with closing(tapped.wallets(autocommit=True)) as connection, connection.cursor() as cursor:
            cursor.execute(CREDIT, [A])
            cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
            assert (encrypted, bool(cursor.fetchone()[1])) == ((True,), True)
        with pytest.raises(pymysql.OperationalError, match="Access denied"):
            tapped.wallets(password="wrong")

    async with tap(old.servers) as tapped:
        await asyncio.to_thread(client)
        assert tapped.points() == [("after-commit:ledger", A), ("after-commit:wallets", A)]

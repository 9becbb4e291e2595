import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from coordinators.model import Invalid, Refused, Tls
from coordinators.stores import outbox
from coordinators.stores.message import Message
from coordinators.stores.tail import tail
from tests.coordinators.stores.bank import CREDIT, DEBIT, eventually, message, open_bank, running
from tests.support.tls import self_signed


class Follower:
    def __init__(self, bank):
        self.bank = bank
        self.offered = []
        self.catch_ups = 0

    def catch_up(self):
        self.catch_ups += 1

    async def run(self):
        await tail(self.bank.database, self.offered.append, self.catch_up)

    async def started(self, times=1):
        await eventually(lambda: self.task.done() or len(self.bank.points.seen("tailing")) >= times)

    async def keys(self, writer):
        """The keys of each transaction offered so far."""
        await writer.store.send([last := message("last")])
        await eventually(
            lambda: self.task.done() or any(rows[0].body == last.encode() for rows in self.offered)
        )
        keys = [[Message.decode(row.body).key for row in rows] for rows in self.offered]
        return [each for each in keys if each != ["last"]]


@asynccontextmanager
async def following(bank, wait=True):
    follower = Follower(bank)
    async with running(follower.run()) as follower.task:
        if wait:
            await follower.started()
        yield follower


async def test_each_transaction_is_offered_whole_as_the_table_has_it(bank):
    async with following(bank) as follower:
        await bank.apply(DEBIT, messages=[message("one", "日本語 🙂 '\\" * 20_000)])
        await bank.store.send([message(str(n)) for n in range(300)])
        assert await follower.keys(bank) == [["one"], [str(n) for n in range(300)]]
    table = await outbox.SqlOutbox("bank", bank.database).read(["relay"], (), 1000)
    assert [row for rows in follower.offered for row in rows] == table


async def test_only_what_is_committed_is_offered(bank):
    async with following(bank) as follower:
        async with bank.database.session() as connection:
            await connection.call("BEGIN", *outbox.insert(connection, [("relay", message("rolled back"))]))
            await connection.call("ROLLBACK")
        with pytest.raises(Refused):
            await bank.apply("UPDATE account SET balance = -1", messages=[message("refused")])
        doomed = await bank.prepare(DEBIT, [message("prepared, rolled back")])
        late = await bank.prepare(CREDIT, [message("prepared, committed")])
        await bank.store.send([message("plain")])
        assert await follower.keys(bank) == [["plain"]]
        await bank.finish(doomed, False)
        await bank.finish(late, True)
        assert await follower.keys(bank) == [["plain"], ["prepared, committed"]]


async def test_other_databases_and_a_new_log_file_change_nothing(bank):
    async with open_bank(bank.server) as scratch, scratch.client() as other, following(bank) as follower:
        await bank.store.send([message("before")])
        await other.store.send([message("theirs")])
        await bank.sql({"postgres": "SELECT pg_switch_wal()", "mysql": "FLUSH LOGS"}[bank.engine])
        await bank.store.send([message("after")])
        assert await follower.keys(bank) == [["before"], ["after"]]
        assert len(bank.points.seen("tailing")) == 1


async def test_the_table_is_polled_while_a_prepared_transaction_blocks_the_slot(postgres):
    subject = await postgres.prepare(DEBIT)
    async with postgres.client(poll_interval_s=0.05) as bank, following(bank, wait=False) as follower:
        await eventually(lambda: postgres.count("pg_replication_slots"))
        polls = follower.catch_ups
        await eventually(lambda: follower.catch_ups > polls + 2)
        assert not bank.points.seen("tailing")
        await postgres.finish(subject, True)
        await follower.started()
        assert await follower.keys(bank) == []

    async def no_slot():
        return not await postgres.count("pg_replication_slots")

    await eventually(no_slot)


async def test_a_branch_prepared_before_the_stream_began_is_found_in_the_table(mysql, monkeypatch):
    monkeypatch.setattr("coordinators.stores.tail.SAFETY_POLL_S", 1000)
    subject = await mysql.prepare(DEBIT, [message()])
    async with following(mysql) as follower:
        polls = follower.catch_ups
        await mysql.finish(subject, True)
        await eventually(lambda: follower.catch_ups > polls)


async def test_a_quiet_stream_lives_and_a_broken_one_is_replaced(bank):
    timeout_s = {"postgres": 1.5, "mysql": 3}[bank.engine]  # only PostgreSQL is asked before it is given up
    async with bank.proxied(call_timeout_s=timeout_s) as (proxy, far), following(far) as follower:
        chunks = proxy.chunks
        await eventually(lambda: proxy.chunks >= chunks + (8 if bank.engine == "postgres" else 4))
        assert not far.points.seen("retry")
        proxy.reset()
        await follower.started(2)
        proxy.hold()
        failures, polls = len(far.points.seen("retry")), follower.catch_ups
        await eventually(lambda: len(far.points.seen("retry")) > failures)
        proxy.hold(False)
        await follower.started(3)
        assert follower.catch_ups > polls
        await bank.store.send([message("again")])
        assert await follower.keys(bank) == [["again"]]


async def test_postgres_can_stop_under_a_stream_which_then_resumes(postgres):
    async with following(postgres) as follower:
        await postgres.apply(DEBIT)
        await asyncio.wait_for(postgres.server.stop(), 25)  # it waits until its senders are answered
        await postgres.server.start()
        await follower.started(2)
        assert await follower.keys(postgres) == []


@asynccontextmanager
async def serving_tls(bank, pem, secret):
    cert, key = bank.server.home.write("tail.crt", pem), bank.server.home.write("tail.key", secret)
    if bank.engine == "postgres":
        settings = (f"ssl_cert_file = '{cert}'", f"ssl_key_file = '{key}'", "ssl = on")
        on, off = [f"ALTER SYSTEM SET {setting}" for setting in settings], "ALTER SYSTEM RESET ALL"
        reload = "SELECT pg_reload_conf()"
    else:
        on = [f"SET GLOBAL ssl_cert = '{cert}', GLOBAL ssl_key = '{key}'"]
        off = "SET GLOBAL ssl_cert = DEFAULT, GLOBAL ssl_key = DEFAULT"
        reload = "ALTER INSTANCE RELOAD TLS NO ROLLBACK ON ERROR"
    try:
        await bank.sql(*on, reload)
        yield
    finally:
        await bank.sql(off, reload)


async def test_the_stream_checks_the_certificate_even_through_a_proxy(bank, tmp_path):
    pem, secret = self_signed()
    (tmp_path / "ca.pem").write_text(pem)
    tls = Tls("verify-full", str(tmp_path / "ca.pem"), server_name="localhost")
    async with serving_tls(bank, pem, secret), bank.proxied() as (proxy, _):
        address = replace(bank.address, port=proxy.port, tls=tls)
        async with bank.client(address) as far, following(far) as follower:
            await far.store.send([message("secret", "x" * 300_000)])
            assert await follower.keys(bank) == [["secret"]]
        address = replace(address, tls=replace(tls, server_name="impostor.invalid"))
        async with bank.client(address) as far, following(far, wait=False):
            await eventually(lambda: far.points.seen("retry"))
            assert not far.points.seen("tailing")


async def refusal(bank, address=None):
    async with bank.client(address) as client:
        with pytest.raises(
            Invalid, match=f'saga.relay = "log" cannot follow the log of {bank.engine}'
        ) as error:
            await asyncio.wait_for(Follower(client).run(), 60)
    return str(error.value)


async def test_what_postgres_lacks_is_named(postgres):
    async with postgres.account() as address:
        assert "needs REPLICATION" in (text := await refusal(postgres, address)) and "secret" not in text
    assert "publication" in await refusal(postgres, replace(postgres.address, database="postgres"))
    async with postgres.database.session() as hog:
        await hog.call(
            "SELECT pg_create_physical_replication_slot('indoubt_' || n, false, true)::text"
            " FROM generate_series(1, current_setting('max_replication_slots')::int"
            " - (SELECT count(*) FROM pg_replication_slots)) AS n"
        )
        assert "slots are in use" in await refusal(postgres)


async def test_what_mysql_lacks_is_named(mysql):
    async with mysql.account() as address:
        assert "REPLICATION CLIENT" in await refusal(mysql, address)
    async with mysql.account("REPLICATION CLIENT") as address:
        assert "REPLICATION SLAVE" in await refusal(mysql, address)
    await mysql.sql("SET GLOBAL binlog_row_metadata = MINIMAL")
    try:
        assert "binlog_row_metadata is MINIMAL and must be FULL" in await refusal(mysql)
    finally:
        await mysql.sql("SET GLOBAL binlog_row_metadata = FULL")

"""Real standbys: what a failover does to a branch, and what a reader must not take for replicated."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import psutil
import pytest

from coordinators.marks import Mark
from coordinators.model import Failed, Unknown
from coordinators.stores.inbox import Duplicate
from coordinators.stores.outbox import SqlOutbox
from coordinators.stores.tail import tail
from harness.faults.pair import open_pair
from harness.scenario.model import Replica
from tests.coordinators.stores.bank import CREDIT, DEBIT, eventually, message, open_bank, running
from tests.support.servers import query

both = pytest.mark.parametrize("engine", ["postgres", "mysql"])
WAITING = {
    "postgres": "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
    # Only the first waits for the standby itself, and the others for their turn behind it.
    "mysql": "SELECT id FROM performance_schema.processlist"
    " WHERE state REGEXP 'semi-sync|handler commit' OR info LIKE 'XA COMMIT%'",
}


@pytest.fixture
def paired(servers, tmp_path):
    @asynccontextmanager
    async def paired(engine, mode):
        async with AsyncExitStack() as stack:
            pair = await open_pair(servers[engine], Replica(mode), tmp_path, stack, may_fail_over=True)
            processes = [psutil.Process(each.process.pid) for each in (pair.primary, pair.standby)]
            bank = await stack.enter_async_context(open_bank(pair))
            stack.callback(pair.link.hold, False)
            await pair.begin()
            yield pair, await stack.enter_async_context(bank.client(synchronous=mode == "sync"))
        assert not any(process.is_running() for process in processes)

    return paired


async def fail_over(pair, bank):
    await pair.lose_primary()
    await pair.start()
    bank.database.close()


async def waits_for_the_standby(bank, work):
    """Start the work, see one more session wait on the server, and give the work up."""
    waiting = len(await bank.sql(WAITING[bank.engine]))

    async def waits_or_has_ended():
        return task.done() or len(await bank.sql(WAITING[bank.engine])) > waiting

    async with running(work) as task:
        await eventually(waits_or_has_ended)
        assert not task.done()


def insert(id):
    return f"INSERT INTO account VALUES ({id}, 1)"


@both
async def test_what_an_asynchronous_standby_lost_is_not_taken_for_what_it_has(paired, engine):
    async with paired(engine, "async") as (pair, bank):
        prepared, finished, committed, rolled_back = [await bank.prepare(insert(id)) for id in (3, 4, 5, 6)]
        await bank.finish(finished, True)
        await pair.begin()  # the standby has all of that
        pair.link.hold()
        assert await bank.finish(committed, True)
        await bank.finish(rolled_back, False)
        lost = await bank.prepare(insert(7))
        outbox = SqlOutbox("bank", bank.database, renumbers=True)
        await bank.apply(DEBIT, messages=[message(text="lost")])
        [lost_row] = await outbox.read(["relay"], (), 10)
        await fail_over(pair, bank)

        back = {each.attempt for each in (prepared, committed, rolled_back)}
        assert set(await bank.branches.prepared()) == back
        await bank.apply(CREDIT, messages=[message(text="new")])  # it takes the lost ones' numbers
        bank.points.events.clear()
        results = [await bank.finish(each, True) for each in (prepared, finished, committed, lost)]
        assert results == [True, True, True, False]
        marks = [event["mark"] for event in bank.points.seen("after-finish")]
        assert marks == [Mark.COMMITTED, Mark.GONE, Mark.COMMITTED, Mark.GONE]
        await bank.finish(rolled_back, False)
        assert await bank.sql("SELECT id FROM account WHERE id > 2 ORDER BY id") == [(3,), (4,), (5,)]

        await outbox.remove([lost_row])
        [new_row] = await outbox.read(["relay"], (), 10)
        assert new_row.seq == lost_row.seq or engine == "postgres"  # whose sequences jump ahead
        await outbox.remove([new_row])
        assert await bank.count("indoubt_outbox") == 0


async def test_a_cancelled_wait_is_no_success(paired):
    async with paired("postgres", "sync") as (pair, bank):
        branch = await bank.prepare(CREDIT)
        pair.link.hold()
        for work in (bank.apply(DEBIT), bank.prepare(insert(3)), bank.finish(branch, True)):
            task = asyncio.create_task(work)
            await eventually(lambda: bank.sql(WAITING["postgres"].replace("pid", "pg_cancel_backend(pid)")))
            with pytest.raises(Unknown, match="stopped waiting for its standby"):
                await task
        await fail_over(pair, bank)
        assert (await bank.balances(), await bank.branches.prepared()) == ([100, 100], [branch.attempt])


@both
async def test_a_commit_that_only_the_primary_has_is_believed_by_nobody(paired, engine):
    """A restart ends the wait, and shows the commit."""
    async with paired(engine, "sync") as (pair, bank):
        branch = await bank.prepare(CREDIT)
        write = bank.write(DEBIT, messages=[message()])
        pair.link.hold()
        for work in (bank.store.apply(write), bank.finish(branch, True)):
            await waits_for_the_standby(bank, work)
        await pair.kill()
        await pair.start()
        bank.database.close()
        assert (await bank.balances())[0] == 90
        for work in (
            bank.store.apply(write),
            SqlOutbox("bank", bank.database).read(["relay"], (), 10),
            bank.branches.unfinished(),
            bank.finish(branch, True),
        ):
            await waits_for_the_standby(bank, work)

        await pair.lose_primary()
        bank.database.close()
        with pytest.raises(Failed, match="cannot connect"):  # the address leads nowhere yet
            await bank.finish(branch, True)
        await pair.start()
        assert await bank.balances() == [100, 100]
        assert await bank.finish(branch, True)  # with nobody left to wait for, even after a restart
        await pair.kill()
        await pair.start()
        bank.database.close()
        await bank.store.apply(write)
        with pytest.raises(Duplicate):
            await bank.store.apply(write)
        assert await bank.balances() == [90, 110] and not pair.can("failover")


@both
async def test_the_log_relay_waits_for_the_standby_and_survives_its_promotion(paired, engine):
    offered = []
    async with (
        paired(engine, "sync") as (pair, bank),
        running(tail(bank.database, offered.extend, lambda: None)),
    ):
        await eventually(lambda: bank.points.seen("tailing"))
        await bank.apply(CREDIT, messages=[message(text="before")])
        await eventually(lambda: offered)
        pair.link.hold()
        await waits_for_the_standby(bank, bank.apply(DEBIT, messages=[message(text="never replicated")]))
        # The relay has read it from the log, and waits too.
        await eventually(lambda: bank.sql(f"SELECT 1 FROM ({WAITING[engine]}) AS w HAVING count(*) > 1"))
        await pair.lose_primary()
        bank.points.events.clear()
        await pair.start()
        await eventually(lambda: bank.points.seen("tailing"))
        bank.database.close()
        await bank.apply(DEBIT, messages=[message(text="after")])
        await eventually(lambda: offered[1:])
    assert ["before" in offered[0].body, "after" in offered[1].body, len(offered)] == [True, True, 2]


async def test_a_mysql_primary_that_would_stop_waiting_is_found_out(paired):
    async with paired("mysql", "sync") as (pair, bank):
        ask = pair.engine.replication.why_not_waiting
        async with pair.storage.connect(pair.address) as session:
            assert await ask(session) is None
            await session.run("SET GLOBAL rpl_semi_sync_source_wait_no_replica = OFF")
            assert "commits alone" in await ask(session)
            await session.run("SET GLOBAL rpl_semi_sync_source_wait_no_replica = ON")
            await session.run("SET GLOBAL rpl_semi_sync_source_timeout = 100")
            assert "gives up after 100 ms" in await ask(session)
            pair.link.hold()
            await bank.apply(DEBIT)  # answered, with no warning
            assert "timed out" in await ask(session)
        await fail_over(pair, bank)
        assert await bank.balances() == [100, 100]


async def test_a_mysql_standby_applies_all_that_it_received_before_it_takes_over(paired):
    async with paired("mysql", "sync") as (pair, bank):
        standby = replace(pair.standby.address, database=bank.address.database)
        async with pair.storage.connect(standby) as blocker:
            await blocker.run("LOCK TABLES account READ")
            branch = await bank.prepare(DEBIT)
            assert await query(standby, "mysql", "XA RECOVER") == []
            await pair.lose_primary()
            promotion = asyncio.create_task(pair.start())
            draining = "SELECT 1 FROM performance_schema.processlist WHERE info LIKE 'SELECT WAIT_FOR%'"
            await eventually(lambda: query(standby, "mysql", draining))
        await promotion
        bank.database.close()
        assert await bank.branches.prepared() == [branch.attempt]

"""Real standbys: what a failover does to a branch, and what a reader must not take for replicated."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import psutil
import pytest

from coordinators.marks import Mark
from coordinators.model import Unknown
from coordinators.stores.inbox import Duplicate
from coordinators.stores.outbox import SqlOutbox
from coordinators.stores.tail import tail
from harness.faults.pair import open_pair
from harness.scenario.model import Replica
from tests.coordinators.stores.bank import CREDIT, DEBIT, eventually, message, open_bank, running
from tests.support.servers import query

both = pytest.mark.parametrize("engine", ["postgres", "mysql"])


@pytest.fixture
def paired(servers, tmp_path):
    @asynccontextmanager
    async def paired(engine, mode, **tuning):
        async with AsyncExitStack() as stack:
            pair = await open_pair(servers[engine], Replica(mode), tmp_path, stack, may_fail_over=True)
            processes = [psutil.Process(each.process.pid) for each in (pair.primary, pair.standby)]
            bank = await stack.enter_async_context(open_bank(pair))
            stack.callback(pair.link.hold, False)
            await pair.begin()
            yield pair, await stack.enter_async_context(bank.client(synchronous=mode == "sync", **tuning))
        assert not any(process.is_running() for process in processes)

    return paired


async def fail_over(pair, bank):
    await pair.lose_primary()
    await pair.start()
    bank.database.close()


def insert(id):
    return f"INSERT INTO account VALUES ({id}, 1)"


@both
async def test_a_marker_tells_a_lost_branch_from_a_finished_one(paired, engine):
    async with paired(engine, "async") as (pair, bank):
        prepared, finished, committed, rolled_back = [await bank.prepare(insert(id)) for id in (3, 4, 5, 6)]
        await bank.finish(finished, True)
        await pair.begin()  # the standby has all of that
        pair.link.hold()
        assert await bank.finish(committed, True)
        await bank.finish(rolled_back, False)
        lost = await bank.prepare(insert(7))
        await fail_over(pair, bank)

        back = {each.attempt for each in (prepared, committed, rolled_back)}
        assert set(await bank.branches.prepared()) == back
        await bank.apply(CREDIT)  # a new transaction takes the lost one's number
        bank.points.events.clear()
        results = [await bank.finish(each, True) for each in (prepared, finished, committed, lost)]
        assert results == [True, True, True, False]
        marks = [event["mark"] for event in bank.points.seen("after-finish")]
        assert marks == [Mark.COMMITTED, Mark.GONE, Mark.COMMITTED, Mark.GONE]
        await bank.finish(rolled_back, False)
        assert await bank.sql("SELECT id FROM account WHERE id > 2 ORDER BY id") == [(3,), (4,), (5,)]


@both
async def test_the_address_leads_nowhere_until_the_standby_is_promoted(paired, engine):
    async with paired(engine, "sync") as (pair, bank):
        branch = await bank.prepare(DEBIT)
        await pair.lose_primary()
        bank.database.close()
        with pytest.raises(Exception, match="cannot connect"):
            await bank.finish(branch, True)
        await pair.start()
        assert await bank.finish(branch, True)  # with nobody left to wait for
        await pair.kill()
        await pair.start()
        bank.database.close()
        await bank.apply(CREDIT)
        assert await bank.balances() == [90, 110] and not pair.can("failover")


async def cancel_waits(bank):
    waiting = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    await eventually(lambda: bank.sql(waiting))


@pytest.mark.parametrize("command", ["commit", "prepare", "commit prepared"])
async def test_a_cancelled_wait_is_no_success(paired, command):
    async with paired("postgres", "sync") as (pair, bank):
        branch = await bank.prepare(CREDIT)
        pair.link.hold()
        works = {
            "commit": lambda: bank.apply(DEBIT),
            "prepare": lambda: bank.prepare(DEBIT),
            "commit prepared": lambda: bank.finish(branch, True),
        }
        task = asyncio.create_task(works[command]())
        await cancel_waits(bank)
        with pytest.raises(Unknown, match="stopped waiting for its standby"):
            await task
        await fail_over(pair, bank)
        assert (await bank.balances(), await bank.branches.prepared()) == ([100, 100], [branch.attempt])


@both
async def test_a_commit_that_only_the_primary_has_is_believed_by_nobody(paired, engine):
    """A restart ends the wait, and shows the commit."""
    async with paired(engine, "sync", call_timeout_s=2) as (pair, bank):
        branch = await bank.prepare(CREDIT)
        write = bank.write(DEBIT, messages=[message()])
        pair.link.hold()
        for work in (bank.store.apply(write), bank.finish(branch, True)):
            with pytest.raises(Unknown):
                await work
        await pair.kill()
        await pair.start()
        bank.database.close()
        assert (await bank.balances())[0] == 90
        for work in (
            lambda: bank.store.apply(write),
            lambda: SqlOutbox("bank", bank.database).read(["relay"], (), 10),
            lambda: bank.finish(branch, True),
            bank.branches.unfinished,
        ):
            with pytest.raises(Unknown):
                await work()
        await fail_over(pair, bank)
        assert await bank.balances() == [100, 100]
        await bank.store.apply(write)
        with pytest.raises(Duplicate):
            await bank.store.apply(write)


@both
async def test_the_log_relay_waits_for_the_standby_and_survives_its_promotion(paired, engine):
    offered = []
    async with (
        paired(engine, "sync", call_timeout_s=2) as (pair, bank),
        running(tail(bank.database, offered.extend, lambda: None)),
    ):
        await eventually(lambda: bank.points.seen("tailing"))
        await bank.apply(CREDIT, messages=[message(text="before")])
        await eventually(lambda: offered)
        pair.link.hold()
        with pytest.raises(Unknown):
            await bank.apply(DEBIT, messages=[message(text="never replicated")])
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


async def test_a_new_message_with_a_lost_ones_number_is_not_deleted_for_it(paired):
    async with paired("mysql", "async") as (pair, bank):
        outbox = SqlOutbox("bank", bank.database, renumbers=True)
        pair.link.hold()
        await bank.apply(DEBIT, messages=[message(text="lost")])
        [lost] = await outbox.read(["relay"], (), 10)
        await fail_over(pair, bank)
        await bank.apply(DEBIT, messages=[message(text="new")])
        await outbox.remove([lost])
        [new] = await outbox.read(["relay"], (), 10)
        assert new.seq == lost.seq
        await outbox.remove([new])
        assert await bank.count("indoubt_outbox") == 0

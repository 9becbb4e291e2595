import asyncio
import secrets
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from coordinators.locks.lock import BEATS_PER_TTL, KINDS
from coordinators.locks.saga import LockedParticipant, LockedSaga
from coordinators.marks import Mark
from coordinators.model import Action, Locking, Program, Statement, Tuning, Verb
from coordinators.points import Loss, Points, Subject, Trap
from coordinators.runtime import pruning
from coordinators.stores import fence
from coordinators.stores.database import Database
from coordinators.stores.inbox import TOKEN, Entry, Fence, Fenced, Status, Write
from coordinators.stores.local import SqlStore, inbox_schema
from harness.engines.databases import create_database, drop_database
from harness.faults.proxy import Proxy
from tests.support.servers import query
from tests.support.till import Dispatch, Till, action, operation, order, until

both_kinds = pytest.mark.parametrize("kind", KINDS)
LONG_S = 60


@asynccontextmanager
async def running(till, kind, ttl_s=LONG_S, **more):
    lock = KINDS[kind](till.keyspace, Locking("all", kind, ttl_s, **more))
    listening = asyncio.create_task(lock.run())
    try:
        yield lock
    finally:
        listening.cancel()


async def expire(till):
    assert await till.call("DEL", f"{till.keyspace.prefix}holder:all") == 1


@both_kinds
async def test_one_holds_at_a_time_with_rising_tokens_and_the_fair_lock_keeps_order(till, kind):
    served, inside = [], set()

    async def visit(name):
        async with lock.hold("all", Subject(name), None) as token:
            assert not inside
            inside.add(name)
            await till.balance()
            served.append((token, name))
            inside.remove(name)

    names = [f"w{n}" for n in (3, 1, 4, 0, 5, 9, 2, 6)]
    async with running(till, kind) as lock, asyncio.timeout(LONG_S / 4):
        async with lock.hold("all", Subject("first"), None):
            visits = []
            for count, name in enumerate(names, 1):
                visits.append(asyncio.create_task(visit(name)))
                await until(lambda count=count: len(till.events(Mark.LOCK_QUEUED)) == count)
            async with lock.hold("all", Subject("impatient"), 0.05) as token:
                assert token is None
            async with lock.hold("other", Subject("elsewhere"), None) as token:
                assert token
        await asyncio.gather(*visits)
    assert len({token for token, _ in served}) == len(names) and served == sorted(served)
    assert kind == "spin" or [name for _, name in served] == names


@both_kinds
async def test_a_late_release_does_not_free_the_next_holders_lock(till, kind):
    async with running(till, kind) as lock:
        stalled = lock.hold("all", Subject("stalled"), None)
        await stalled.__aenter__()
        await expire(till)
        async with lock.hold("all", Subject("next"), None) as token:
            await stalled.__aexit__(None, None, None)
            assert await lock.check("all", Subject("next")) == token
    assert [event["op_id"] for event in till.events(Mark.LOCK_LOST)] == ["stalled"]


@both_kinds
async def test_a_lost_answer_does_not_lock_out_its_own_asker(till, kind):
    async with Proxy(till.address.host, till.address.port) as proxy:
        client = Till(replace(till.address, port=proxy.port))

        async def drop(port):
            proxy.drop_answer(port, lambda: None)

        client.points.losses.append(Loss("redis", "a", drop))
        async with running(client, kind) as lock, lock.hold("all", Subject("a"), LONG_S / 2) as token:
            assert token and len(client.events(Mark.RETRY)) == 1
        client.keyspace.close()


async def test_the_fair_lock_renews_its_lease_and_passes_over_the_dead(till, monkeypatch):
    async def wait(lock, name):
        async with lock.hold("all", Subject(name), None):
            await asyncio.Event().wait()

    assert BEATS_PER_TTL > 1
    # The holder beats as if its lease were a second, but no stall can outlast it.
    monkeypatch.setattr("coordinators.locks.lock.BEATS_PER_TTL", BEATS_PER_TTL * LONG_S)
    holder = f"{till.keyspace.prefix}holder:all"
    async with running(till, "fair") as lock, running(till, "fair", 1) as brief, asyncio.timeout(LONG_S / 2):
        dying = [asyncio.create_task(wait(lock, "holder"))]
        await until(lambda: till.events(Mark.LOCK_HELD))
        dying.append(asyncio.create_task(wait(brief, "waiter")))
        await until(lambda: till.events(Mark.LOCK_QUEUED))
        first_end = await till.call("PEXPIRETIME", holder)
        while await till.call("PEXPIRETIME", holder) == first_end:
            await asyncio.sleep(0.02)
        assert await till.call("GET", holder) == b"holder"
        for task in dying:
            task.cancel()
        assert 0 < await till.call("PTTL", holder) <= 1000 * LONG_S
        await expire(till)
        async with brief.hold("all", Subject("living"), None) as token:
            assert token


async def test_tokens_still_rise_after_redis_has_lost_them(till):
    async with running(till, "spin") as lock:
        async with lock.hold("all", Subject("a"), None) as before:
            await till.call("DEL", f"{till.keyspace.prefix}token:all")
        await expire(till)
        async with lock.hold("all", Subject("b"), None) as after:
            assert after > before


@asynccontextmanager
async def store_on(engine, servers, till):
    """A store, an action that takes 10 from its balance, and a way to read that."""
    if engine == "redis":
        yield till.store, action("do", "redis.call('DECRBY', 'balance', 10)"), till.balance
        return
    if engine == "function":
        source = "async def take(redis, params): redis.queue('DECRBY', 'balance', 10)"
        yield till.store, action("do", Program(source, "fenced:take")), till.balance
        return
    server, name = servers[engine], f"indoubt_{secrets.token_hex(4)}"
    database = Database(engine, replace(server.address, database=name), Tuning(call_timeout_s=20), Points())
    tables = ["CREATE TABLE till (balance int)", "INSERT INTO till VALUES (100)"]
    tables += *inbox_schema(database.dialect), *pruning.SCHEMA, *fence.SCHEMA, *database.dialect.schema
    address = await create_database(server, name, [], tables, where="")

    async def balance():
        return (await query(address, engine, "SELECT balance FROM till"))[0][0]

    take = Action(Statement(("SELECT 1",)), (Statement(("UPDATE till SET balance = balance - 10",)),))
    yield SqlStore(database, Dispatch()), take, balance
    database.close()
    await drop_database(server, name)


@pytest.mark.parametrize("engine", ["postgres", "mysql", "redis", "function"])
async def test_a_store_refuses_a_token_below_the_highest_that_it_has_seen(servers, till, engine):
    async with store_on(engine, servers, till) as (store, take, balance):

        async def apply(op_id, key, token):
            made = operation(op_id)
            write = Write("do", made, made.transaction.steps[0], Verb.DO, take, Entry(Status.DONE))
            return await store.apply(replace(write, fence=Fence(key, 2**52 + token)))

        key = "it's 日" * 100
        assert await apply("a", key, 2) == {TOKEN: 2**52 + 2}
        with pytest.raises(Fenced):
            await apply("b", key, 1)
        assert await balance() == 90
        await apply("b", key, 2)
        await apply("c", "another lock", 1)
        assert await balance() == 70


class Verbs:
    """A saga that performs these verbs of its one step, and answers with their statuses."""

    def __init__(self, till, lock, *verbs):
        self.participant, self.verbs = LockedParticipant(till.store, till.points, lock), verbs

    async def execute(self, operation):
        return [(await self.participant.perform(order(operation, verb))).status for verb in self.verbs]


@pytest.mark.parametrize(("fencing", "status"), [(True, Status.CANCELLED), (False, Status.DONE)])
async def test_a_holder_that_stalls_is_stopped_only_by_fencing(till, fencing, status):
    async def overtake(subject):
        await expire(till)
        assert await saga.execute(operation("next")) == [Status.DONE]

    async with running(till, "spin", fencing=fencing) as lock:
        saga = LockedSaga(Verbs(till, lock, Verb.DO), lock)
        till.points.traps.append(Trap("before-do-commit", overtake))
        assert await saga.execute(operation("stalled")) == [status]
    assert await till.balance() == (90 if fencing else 80)


async def test_an_undo_takes_a_lost_lock_again(till):
    async def overtake(subject):
        await expire(till)
        await LockedSaga(Verbs(till, lock, Verb.DO), lock).execute(operation("next"))

    async with running(till, "fair", fencing=True) as lock:
        till.points.traps.append(Trap("before-undo-commit", overtake))
        saga = LockedSaga(Verbs(till, lock, Verb.DO, Verb.UNDO), lock)
        assert await saga.execute(operation("stalled")) == [Status.DONE, Status.DONE]
    held = [(event["op_id"], event["verb"]) for event in till.events(Mark.LOCK_HELD)]
    assert held == [("stalled", ""), ("next", ""), ("stalled", "undo")]
    assert (len(till.events(Mark.FENCED)), await till.balance()) == (1, 90)


async def test_a_request_that_gets_no_lock_is_aborted_unless_it_ran_before(till):
    async with running(till, "spin") as lock, running(till, "spin", wait_s=0.05) as hasty:
        await LockedSaga(Verbs(till, lock, Verb.DO), lock).execute(operation("ran"))
        saga = LockedSaga(Verbs(till, hasty, Verb.DO), hasty)
        async with lock.hold("all", Subject("hog"), None):
            assert await saga.execute(operation("ran")) == [Status.DONE]
            assert await saga.execute(operation("new")) == [Status.CANCELLED]
    assert await till.balance() == 90

import asyncio
from dataclasses import replace
from decimal import Decimal

import pytest

from coordinators.marks import Mark
from coordinators.model import Invalid, Program, Tuning, Unknown, Verb, now_ms
from coordinators.points import Loss, Trap
from coordinators.runtime.pruning import Pruner
from coordinators.stores.inbox import Stale, Status, Write
from coordinators.stores.redis.commands import COMMANDS
from coordinators.stores.redis.outbox import RedisMemory
from harness.engines.databases import create_database, drop_database
from harness.engines.model import QueryError
from harness.engines.redis import engine as redis
from harness.faults.proxy import Proxy
from tests.support.servers import query
from tests.support.till import SPEND, Till, operation
from workloads.errors import InputError
from workloads.model import SetupStatement

FUNCTIONS = """
async def spend(redis, params):
    await redis.watch("balance")
    return await spend_unwatched(redis, params)

async def spend_unwatched(redis, params):
    balance = int(await redis.read("GET", "balance"))
    if balance < params["amount"]:
        redis.refuse("too few")
    redis.queue("DECRBY", "balance", params["amount"])
    return {"left": balance - params["amount"]}

async def halfway(redis, params):
    redis.queue("DECRBY", "balance", 10)
    redis.queue("LPUSH", "balance", "x")

async def write_at_once(redis, params):
    await redis.read("SET", "balance", 0)

async def divide(redis, params):
    return 1 / 0
"""


def function(name):
    return Program(FUNCTIONS, f"steps:{name}")


both_forms = pytest.mark.parametrize("do", [SPEND, function("spend")], ids=["script", "function"])


@both_forms
async def test_copies_of_a_step_leave_one_effect_witness_and_message(till, do):
    entries = await asyncio.gather(*(till.perform(operation(do=do, amount=60)) for _ in range(5)))
    assert {(entry.status, entry.returned["left"]) for entry in entries} == {(Status.DONE, 40)}
    assert (await till.balance(), await till.witnesses()) == (40, ["0 0 do a"])
    assert [message.returned for message in await till.messages()] == [{"left": 40}]
    refusal = await till.perform(operation("b", do, amount=60))
    assert (refusal.status, refusal.reason) == (Status.REFUSED, "spend: too few")
    assert (await till.balance(), await till.witnesses()) == (40, ["0 0 do a"])


async def test_a_step_that_arrives_after_its_undo_is_barred(till):
    await till.perform(operation(), Verb.UNDO)
    assert (await till.perform(operation())).status is Status.CANCELLED
    assert (await till.balance(), await till.witnesses()) == (100, [])


@both_forms
async def test_a_write_whose_participant_died_at_once_is_undone_exactly_once(till, servers, do):
    async def die(subject):
        await servers["redis"].kill()
        raise ConnectionAbortedError

    till.points.traps.append(Trap("after-do-commit", die))
    with pytest.raises(ConnectionAbortedError):
        await till.perform(operation(do=do))
    await servers["redis"].start()
    assert await till.balance() == 90
    assert (await till.perform(operation(do=do), Verb.CANCEL)).status is Status.DONE
    await asyncio.gather(*(till.perform(operation(do=do), Verb.UNDO) for _ in range(3)))
    assert (await till.balance(), await till.witnesses()) == (100, ["0 0 do a", "0 0 undo a"])


@both_forms
async def test_a_lost_answer_is_not_a_second_write(till, do):
    dropped = []
    async with Proxy(till.address.host, till.address.port) as proxy:
        client = Till(replace(till.address, port=proxy.port))

        async def drop(port):
            assert proxy.drop_answer(port, lambda: dropped.append(port))

        client.points.losses.append(Loss("redis", "a", drop))
        entry = await client.perform(operation(do=do))
        assert (entry.status, entry.returned, await till.balance()) == (Status.DONE, {"left": 90}, 90)

        # With no inbox, only the driver's restraint keeps the write single.
        client.points.losses.append(Loss("redis", "b", drop))
        bare = operation("b", do)
        [step] = bare.transaction.steps
        with pytest.raises(Unknown):
            await client.store.apply(Write("do", bare, step, Verb.DO, step.do))
        client.keyspace.close()
    assert (len(dropped), await till.balance(), await till.witnesses()) == (2, 80, ["0 0 do a", "0 0 do b"])


@pytest.mark.parametrize(
    ("do", "cause"),
    [
        ("redis.call('DECRBY', 'balance', 10)\nredis.call('LPUSH', 'balance', 1)", "line 2: WRONGTYPE"),
        ("redis.call('DECRBY', 'balance', 10) refuse('too late')", "too late"),
        ("redis.call('DECRBY', 'balance', 10) return redis.error_reply('no')", "no"),
        (function("halfway"), "WRONGTYPE"),
    ],
    ids=["error", "refusal", "error reply", "function"],
)
async def test_a_script_that_fails_halfway_is_reported_and_never_run_again(till, do, cause):
    for verb in (Verb.DO, Verb.DO, Verb.CANCEL, Verb.UNDO):
        with pytest.raises(Invalid, match=f'step "spend", do: failed halfway, after 1 write .*: {cause}'):
            await till.perform(operation(do=do), verb)
    assert (await till.balance(), await till.witnesses(), await till.messages()) == (90, [], [])


async def test_a_write_that_changed_nothing_may_precede_a_refusal(till):
    do = "if not redis.call('SET', 'balance', 1, 'NX') then refuse('taken') end"
    assert (await till.perform(operation(do=do))).status is Status.REFUSED


@pytest.mark.parametrize(
    ("do", "cause"),
    [
        ("\nif then", "line 2: unexpected symbol"),
        ("\n\nreturn params.amuont", "line 3: no parameter or returned column is named amuont"),
        ("redis.call('DBSIZE')", "line 1: DBSIZE is not among the commands"),
        ("return { list = {} }", "returned a table as list"),
        (function("write_at_once"), "SET writes, so it must be queued"),
        (function("divide"), "steps:divide raised ZeroDivisionError"),
    ],
    ids=range(6),
)
async def test_a_mistake_names_its_step_and_cause(till, do, cause):
    with pytest.raises(Invalid, match=f'step "spend", do: {cause}'):
        await till.perform(operation(do=do))
    assert (await till.perform(operation())).status is Status.DONE


async def test_values_pass_through_lua_the_inbox_and_messages_unchanged(till):
    same = {
        "a": 2**53,
        "b": -0.1,
        "c": 'é日🙂 "%1\\\n\0{}}',
        "d": b"\xff\xed\xa0\x80",
        "e": False,
        "f": "007",
    }
    sent = same | {"g": 2**53 + 1, "h": Decimal("1.10"), "i": None}
    do = f"return {{ op_id = 'x', {', '.join(f'{name} = params.{name}' for name in sent)} }}"
    first, again = [await till.perform(operation(do=do, **sent)) for _ in range(2)]
    [message] = await till.messages()
    assert first.returned == again.returned == message.returned == same | {"g": str(2**53 + 1), "h": "1.10"}


@pytest.mark.parametrize(("name", "balance", "retries"), [("spend", 40, 1), ("spend_unwatched", -20, 0)])
async def test_only_watch_keeps_a_check_true_until_the_write(till, name, balance, retries):
    till.points.traps.append(Trap("before-do-commit", lambda _: till.perform(operation("rival", amount=60))))
    await till.perform(operation(do=function(name), amount=60))
    assert (await till.balance(), len(till.events(Mark.RETRY))) == (balance, retries)


async def test_a_full_server_is_a_transient_failure(till):
    await till.call("CONFIG", "SET", "maxmemory", 1)
    try:
        step = asyncio.create_task(till.perform(operation()))
        while not till.events(Mark.RETRY) and not step.done():
            await asyncio.sleep(0.005)
    finally:
        await till.call("CONFIG", "SET", "maxmemory", 0)
    assert ((await step).status, await till.balance()) == (Status.DONE, 90)


async def test_pruning_waits_for_messages_and_parked_steps_and_then_refuses_late_copies(till):
    then = now_ms() - 1000
    old, parked = operation("old", created_ms=then), operation("parked", undo="refuse()", created_ms=then + 1)
    await till.perform(old)
    await till.perform(parked)
    assert (await till.perform(parked, Verb.UNDO)).status is Status.PARKED
    pruner = Pruner([RedisMemory(till.keyspace)], Tuning(), till.points)
    await pruner.prune(then + 10)
    assert (await till.perform(old)).status is Status.DONE
    with pytest.raises(Stale):
        await till.perform(operation("late", created_ms=then), admits=True)

    first, *rest = await till.outbox.read(["relay"], [], 10)
    assert await till.outbox.read(["relay"], [first.seq], 1) == rest[:1]
    assert await till.outbox.read(["another"], [], 10) == []
    await till.outbox.remove([first, *rest])
    await pruner.prune(then + 10)
    assert await RedisMemory(till.keyspace).census(then + 10) == (then + 1, 2, then + 1)
    with pytest.raises(Stale):
        await till.perform(old)
    assert (await till.perform(parked, Verb.UNDO)).status is Status.PARKED
    assert (await till.balance(), await till.messages()) == (80, [])


async def test_the_table_of_commands_agrees_with_the_server(till):
    for name, _, flags, first, last, step, *_ in await till.call("COMMAND", "INFO", *COMMANDS):
        effect, *keys = COMMANDS[name.decode().upper()]
        assert (effect != "reads", keys) == (b"write" in flags, [last, step or 1]), name
        assert first <= 1 and b"movablekeys" not in flags


async def test_a_scratch_database_touches_and_removes_only_its_own_keys(till, servers):
    server, name = servers["redis"], till.address.database[:-1]
    await till.call("SET", "balance", "theirs")
    setup = [SetupStatement("redis.call('MSET', 'balance', 0.1, 'b', 2) redis.call('RENAME', 'b', 'c')")]
    address = await create_database(server, name, setup, [], where="setup")
    rows = await query(address, "redis", "return { tonumber(redis.call('GET', 'balance')), { 'c', 2 } }")
    assert rows == [(Decimal("0.1"),), ("c", 2)]
    with pytest.raises(QueryError, match="must only read"):
        await query(address, "redis", "redis.call('DEL', 'c')")
    await drop_database(server, name)
    with pytest.raises(InputError, match=r"setup.*line 2: ERR value is not"):
        mistake = "redis.call('SET', 'a', 'x')\nredis.call('INCR', 'a')"
        await create_database(server, name, [SetupStatement(mistake)], [], where="setup")
    assert await till.call("KEYS", f"{name}:*") == []
    assert (await till.call("GETDEL", "balance"), await till.balance()) == (b"theirs", 100)


async def test_a_kill_loses_acknowledged_writes_only_with_the_append_only_file_off(till, servers):
    server = servers["redis"]
    for appendfsync, balance in (("off", 100), ("always", 90)):
        await redis.set_appendfsync(server.address, appendfsync)
        await till.perform(operation(appendfsync))
        await server.kill()
        await server.start()
        assert await till.balance() == balance

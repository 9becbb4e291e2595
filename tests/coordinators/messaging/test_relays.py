import asyncio
import socket
from collections import Counter

import pytest

from coordinators.messaging import relay as relays
from coordinators.model import Refused
from coordinators.stores import outbox
from coordinators.stores.local import SqlStore
from coordinators.stores.outbox import SqlOutbox
from tests.coordinators.stores.bank import DEBIT, eventually, message

VISIT = "UPDATE account SET balance = balance WHERE id = 1"
BOTH_KINDS = pytest.mark.parametrize("relay", ["poll", "log"])
BOTH_ENGINES = pytest.mark.parametrize("store", ["postgres", "mysql"])


async def listen(cluster, handle=None):
    """A consumer, with every delivery in `got`."""
    got = []

    async def handler(message):
        got.append(message)
        if handle:
            await handle(message)

    consumer = await cluster.start_messaging(
        "consumer", lambda messaging: messaging.consumer.subscribe("topic", handler)
    )
    consumer.got = got
    await consumer.messaging.bus.connected.wait()
    return consumer


async def start_relay(cluster, store, name=None, wait=True):
    part = await cluster.start_messaging(
        name or f"service:{store}", lambda messaging: messaging.store_dispatch(store)
    )
    if wait:
        await part.messaging.bus.connected.wait()
        await part.reaches("tailing", cluster.spec.relay == "log")
    return part


def rows(connection, store, *messages):
    return outbox.insert(connection, [(f"service:{store}", each) for each in messages])


async def send(cluster, store, *messages):
    async with cluster.banks[store].database.session() as connection:
        await connection.write(*rows(connection, store, *messages))


def hold_reads(monkeypatch):
    """No relay reads its table until the returned event is set."""
    read, readable = SqlOutbox.read, asyncio.Event()

    async def slow_read(*arguments):
        await readable.wait()
        return await read(*arguments)

    monkeypatch.setattr(SqlOutbox, "read", slow_read)
    return readable


def firsts(consumer):
    """Each message once, in the order in which it first came."""
    return list({each.id: each for each in consumer.got}.values())


@BOTH_KINDS
@BOTH_ENGINES
async def test_a_late_commit_is_delivered_and_a_rollback_never(cluster, store, relay):
    cluster.plan("saga", relay=relay)
    bank, consumer, service = cluster.banks[store], await listen(cluster), await start_relay(cluster, store)
    async with bank.database.session() as slow, bank.database.session() as doomed:
        await slow.call("BEGIN", *rows(slow, store, message("late")))
        await doomed.call("BEGIN", *rows(doomed, store, message("rolled back")))
        async with bank.branch(DEBIT) as branch:
            await branch.enclose([message("prepared, rolled back")], service.made)
            await branch.prepare()
        with pytest.raises(Refused):
            write = bank.write("UPDATE account SET balance = -1 WHERE id = 2", messages=[message("refused")])
            await SqlStore(bank.database, service.made).apply(write)
        await send(cluster, store, message("early"))
        await eventually(lambda: consumer.got)
        await cluster.settled()
        await doomed.call("ROLLBACK")
        await bank.finish(branch.subject, False)
        await slow.write("COMMIT")
    await cluster.settled()
    assert [each.key for each in firsts(consumer)] == ["early", "late"]


@BOTH_ENGINES
async def test_its_own_commit_is_sent_and_cleared_with_no_read_of_the_table(cluster, store, monkeypatch):
    cluster.plan("saga", poll_interval_s=1000)
    consumer, service = await listen(cluster), await start_relay(cluster, store)
    await eventually(lambda: service.made.local._read_for)
    monkeypatch.setattr(SqlOutbox, "read", lambda *_: asyncio.Future())
    bank, sent = cluster.banks[store], [message(), message()]
    for each in sent:
        await SqlStore(bank.database, service.made).apply(bank.write(VISIT, messages=[each]))
    await cluster.settled()
    assert firsts(consumer) == sent


async def test_its_own_commit_does_not_overtake_a_row_that_is_unread(cluster, monkeypatch):
    cluster.plan("saga")
    readable = hold_reads(monkeypatch)
    await send(cluster, "postgres", before := message())
    consumer, service = await listen(cluster), await start_relay(cluster, "postgres")
    bank, after = cluster.banks["postgres"], message()
    await SqlStore(bank.database, service.made).apply(bank.write(VISIT, messages=[after]))
    readable.set()
    await cluster.settled()
    assert firsts(consumer) == [before, after]


@BOTH_ENGINES
async def test_only_what_a_consumer_has_handled_is_cleared(cluster, store):
    cluster.plan("saga")
    handled = asyncio.Event()
    consumer = await listen(
        cluster, lambda each: handled.wait() if each.key != "second" else asyncio.sleep(0)
    )
    service = await start_relay(cluster, store)
    with service.held("before-service-clear") as held:
        await send(cluster, store, message("first"), message("second"))
        await held.wait()
        await send(cluster, store, message("third"))

    async def left():
        return await cluster.banks[store].sql("SELECT op_id FROM indoubt_outbox ORDER BY seq")

    async def second_is_cleared():
        return ("second",) not in await left()

    await eventually(second_is_cleared)
    assert await left() == [("first",), ("third",)]
    handled.set()
    await cluster.settled()
    assert {each.key for each in consumer.got} == {"first", "second", "third"}


@pytest.mark.parametrize(("store", "relay"), [("postgres", "poll"), ("postgres", "log"), ("mysql", "log")])
async def test_a_relay_that_is_killed_inside_a_batch_loses_none_of_it(cluster, store, relay):
    cluster.plan("saga", relay=relay)
    consumer, name = await listen(cluster), f"service:{store}"
    node = await cluster.spawn(name)
    await eventually(lambda: relay == "poll" or "tailing" in node.spec.events.read_text())
    batch = [message("one key") for _ in range(20)]
    with cluster.nodes.armed([name], "trap", "after-publish-event", None) as sprung:
        await node.status(60)
        await send(cluster, store, *batch)
        await sprung
        await node.kill()
    assert len(firsts(consumer)) < len(batch)
    await node.start()
    await cluster.settled()
    assert firsts(consumer) == batch


async def test_what_the_broker_acknowledged_and_then_lost_is_sent_again(cluster):
    cluster.plan("saga")
    proxy = await cluster.proxy("consumer", "broker")
    consumer, service = await listen(cluster), await start_relay(cluster, "postgres")
    proxy.hold()
    with service.held("after-publish-event") as acknowledged:
        await send(cluster, "postgres", sent := message())
        await acknowledged.wait()
        await cluster.broker.kill()
        proxy.reset()
        proxy.hold(False)
    assert not consumer.got
    await cluster.broker.start()
    await cluster.settled()
    assert firsts(consumer) == [sent]


async def test_more_than_the_brokers_queue_holds_reaches_a_late_and_stalled_consumer(cluster):
    cluster.plan("saga", resend_interval_s=2)
    service = await start_relay(cluster, "postgres")
    await send(cluster, "postgres", unheard := message())
    await service.reaches("before-publish-event")
    proxy = await cluster.proxy("consumer", "broker")
    consumer = await listen(cluster)
    await eventually(lambda: consumer.got)
    proxy.hold()
    batch = [message(str(n)) for n in range(1200)]
    for each in batch:  # one publication each, as when they are committed one by one
        await service.messaging.bus.publish("topic", "store-postgres", [each.encode()], ())
    await send(cluster, "postgres", *batch)
    proxy.hold(False)
    await cluster.settled()
    assert {each.id for each in consumer.got} == {each.id for each in (unheard, *batch)}


@BOTH_KINDS
async def test_two_relays_keep_each_keys_order_even_if_one_stops(cluster, relay):
    cluster.plan("saga", relays=2, relay=relay, lease_s=0.5)
    consumer = await listen(cluster)
    service, extra = await start_relay(cluster, "mysql"), await start_relay(cluster, "mysql", "relay:2")
    sent, dispatch = [], service.made

    async def rounds(count):
        for _ in range(count):
            sent.extend(batch := [message(f"key {n}") for n in range(8)])
            async with cluster.banks["mysql"].database.session() as connection:
                await connection.write(*outbox.insert(connection, await dispatch.stage(batch)))

    await rounds(10)
    await service.reaches("before-publish-event")
    await extra.reaches("before-publish-event", relay == "poll")
    await service.stop()
    await rounds(10)
    await cluster.settled()
    assert sorted(firsts(consumer), key=lambda each: each.key) == sorted(sent, key=lambda each: each.key)


async def test_a_streamed_row_never_overtakes_one_that_is_only_in_the_table(cluster, monkeypatch):
    cluster.plan("saga", relay="log", call_timeout_s=2)  # the stream reports its position when it is quiet
    readable = hold_reads(monkeypatch)
    await send(cluster, "postgres", before := message())
    consumer = await listen(cluster)
    await start_relay(cluster, "postgres")
    await send(cluster, "postgres", after := message())

    async def streamed():
        return await cluster.banks["postgres"].sql(
            "SELECT 1 FROM pg_stat_replication WHERE flush_lsn >= pg_current_wal_flush_lsn()"
        )

    await eventually(streamed)
    readable.set()
    await cluster.settled()
    assert firsts(consumer) == [before, after]


@BOTH_KINDS
async def test_a_backlog_waits_in_the_table_and_not_in_memory(cluster, relay, monkeypatch):
    monkeypatch.setattr(relays, "MOST_HELD", 10)
    cluster.plan("saga", relay=relay, lease_s=1000, poll_interval_s=1000)
    service = await start_relay(cluster, "postgres")
    batch = [message(str(n % 20)) for n in range(50)]
    await SqlStore(cluster.banks["postgres"].database, service.made).send(batch)
    await service.reaches("backlog")
    assert max(int(event["value"]) for event in service.points.seen("backlog")) == 10
    consumer = await listen(cluster)
    await cluster.settled()
    assert sorted(firsts(consumer), key=lambda each: each.key) == sorted(batch, key=lambda each: each.key)


async def test_a_backlog_is_cut_into_publications_that_a_broker_accepts(cluster):
    cluster.plan("saga")
    sizes = []
    await cluster.start_messaging(
        "watcher", lambda messaging: messaging.bus.listen("topic", lambda sent: sizes.append(len(sent[1])))
    )
    await cluster.parts["watcher"].messaging.bus.connected.wait()
    await send(cluster, "postgres", *(message(str(n), "x" * 100_000) for n in range(6)))
    await start_relay(cluster, "postgres")
    await eventually(lambda: sum(sizes) >= 6)
    assert max(sizes) == 2


async def test_resends_slow_down_until_a_consumer_says_hello(cluster, monkeypatch):
    monkeypatch.setattr(relays, "LONGEST_WAIT", 10**6)
    cluster.plan("saga", resend_interval_s=0.05)
    service = await start_relay(cluster, "postgres")
    await send(cluster, "postgres", message())
    await service.reaches("before-publish-event", 6)
    lags_ms = [int(event["value"]) for event in service.points.seen("before-publish-event")]
    assert lags_ms[5] >= 50 * (1 + 2 + 4 + 8)
    await listen(cluster)
    await cluster.settled()


async def test_a_message_that_a_retry_wrote_twice_leaves_no_row(cluster):
    cluster.plan("saga")
    twice = message()
    await send(cluster, "postgres", twice, twice)
    consumer = await listen(cluster)
    await start_relay(cluster, "postgres")
    await cluster.settled()
    assert firsts(consumer) == [twice]


async def test_a_message_that_is_not_due_waits(cluster):
    cluster.plan("saga")
    consumer = await listen(cluster)
    await start_relay(cluster, "postgres")
    later = message("later")
    await send(cluster, "postgres", later._replace(not_before_ms=later.created_ms + 10**6), message("now"))
    await eventually(lambda: consumer.got)
    await cluster.parts["service:postgres"].reaches("backlog", 3)
    assert Counter(each.key for each in firsts(consumer)) == {"now": 1}


async def test_attempts_to_connect_during_a_partition_leave_no_connection_behind(cluster):
    cluster.plan("saga", call_timeout_s=0.5)
    proxy = await cluster.proxy("consumer", "broker")
    proxy.hold()
    bus = (await cluster.start_messaging("consumer", lambda messaging: messaging.bus)).made
    await eventually(lambda: proxy.chunks >= 3)
    proxy.hold(False)
    await bus.connected.wait()
    await eventually(lambda: len(proxy._clients) == 1, 30)
    assert bus._client._client.socket().getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


async def test_a_connection_that_is_reset_before_the_brokers_answer_is_tried_again_at_once(cluster):
    cluster.plan("saga", call_timeout_s=1000)
    proxy = await cluster.proxy("consumer", "broker")
    proxy.hold()
    bus = (await cluster.start_messaging("consumer", lambda messaging: messaging.bus)).made
    await eventually(lambda: proxy.chunks)
    proxy.reset()
    proxy.hold(False)
    await eventually(bus.connected.is_set, 30)

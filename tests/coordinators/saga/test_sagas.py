import asyncio
from dataclasses import replace

import pytest

from coordinators.model import Outcome, Reply, Transaction, Verb, now_ms
from coordinators.saga.log import SagaLog
from coordinators.saga.machine import Command
from coordinators.saga.participant import Order, Participant
from coordinators.stores.inbox import Status
from coordinators.stores.message import Message
from tests.coordinators.cluster import GIVE, MOVED, SAGAS, TAKE, UNTOUCHED, step, transfer
from tests.coordinators.stores.bank import eventually

ONCE = [(0, "do"), (1, "do")]
REFUNDED = [(0, "do"), (0, "undo")]


@pytest.mark.parametrize("protocol", ["2pc", *SAGAS])
async def test_a_repeated_request_gets_the_same_outcome_from_either_coordinator(cluster, protocol):
    cluster.plan(protocol, coordinators=2)
    both = await cluster.start_all()
    good, bad = cluster.operation(), cluster.operation(to=3)
    for operation, outcome in ((good, Outcome.COMMITTED), (bad, Outcome.REJECTED)):
        replies = await asyncio.gather(*(coordinator.execute(operation) for coordinator in both))
        assert [reply.outcome for reply in replies] == [outcome] * 2
    await cluster.banks["mysql"].sql("INSERT INTO account VALUES (3, 0)")
    assert (await both[0].execute(bad)).outcome is Outcome.REJECTED
    await cluster.settled()
    assert await cluster.money() == MOVED and await cluster.banks["mysql"].balances() == [110, 100, 0]


@pytest.mark.parametrize("store", ["postgres", "mysql"])
async def test_copies_of_an_undo_that_overtake_their_step_move_nothing_and_bar_it(cluster, store):
    cluster.plan("saga", transfer(store))
    bank, operation = cluster.banks[store], cluster.operation()

    def perform(verb):
        return Participant(bank.store, bank.points).perform(Order(operation, (), Command(0, verb), "trace"))

    entries = await asyncio.gather(*(perform(Verb.UNDO) for _ in range(8)))
    assert [entry.status for entry in entries] == [Status.DONE] * 8
    assert (await perform(Verb.DO)).status is Status.CANCELLED
    operation = cluster.operation()  # this one's undo finds the marker already there
    assert [(await perform(verb)).status for verb in (Verb.CANCEL, Verb.UNDO)] == ["cancelled", "done"]
    assert (await cluster.money(), await cluster.witnessed()) == (UNTOUCHED, [])
    assert await bank.count("indoubt_inbox") == 4


@pytest.mark.parametrize("protocol", ["saga", "saga-direct"])
async def test_a_replay_after_the_refund_never_goes_forward(cluster, protocol):
    cluster.plan(protocol)
    await cluster.start_services()
    node, operation = await cluster.spawn(), cluster.operation(to=3)
    reply = await cluster.strike_at("before-save-rejected", node, operation, node.kill)
    assert (await reply, await cluster.witnessed()) == (None, REFUNDED)
    await cluster.banks["mysql"].sql("INSERT INTO account VALUES (3, 0)")
    await node.start()
    assert (await cluster.request(node, operation)).outcome is Outcome.REJECTED
    await cluster.settled()
    assert (await cluster.money(), await cluster.witnessed()) == (UNTOUCHED, REFUNDED)


@pytest.mark.parametrize("protocol", SAGAS)
async def test_a_slow_step_that_times_out_does_not_hold_up_the_undo(cluster, protocol):
    cluster.plan(protocol, transfer(target="postgres", delay_s=1000, timeout_s=0.3))
    [coordinator] = await cluster.start_all()
    reply = await asyncio.wait_for(coordinator.execute(cluster.operation(to=2)), 30)
    assert reply == Reply(Outcome.ABORTED, "step 1 timed out")
    await cluster.settled()
    assert (await cluster.money(), await cluster.witnessed()) == (UNTOUCHED, REFUNDED)


async def test_a_pivot_that_ran_although_it_timed_out_carries_the_saga_forward(cluster):
    cluster.plan("saga", transfer(timeout_s=2))
    [coordinator] = await cluster.start_all()
    with cluster.parts["service:mysql"].held("before-do-commit") as held:
        reply = coordinator.execute(cluster.operation())
        await held.wait()
        await coordinator.reaches("before-publish-cancel")
    assert (await reply).outcome is Outcome.COMMITTED
    await cluster.settled()
    assert (await cluster.money(), await cluster.witnessed()) == (MOVED, ONCE)


@pytest.mark.parametrize("protocol", ["saga", "choreography"])
async def test_an_expired_command_is_dead_lettered_and_its_saga_undone(cluster, protocol):
    cluster.plan(protocol, transfer(timeout_s=0.2), relays=2, lease_s=0.5)
    first = await cluster.start("service:postgres")
    coordinator, operation = await cluster.start(), cluster.operation()
    with coordinator.held("before-save-cancel") as cancelling:
        coordinator.execute(operation)
        await (cancelling.wait() if protocol == "saga" else first.reaches("before-publish-event"))
        await coordinator.stop()
    expired_ms = now_ms() + 200
    await eventually(lambda: now_ms() > expired_ms)
    await cluster.start("relay:2")
    await (await cluster.start("service:mysql")).reaches("dead-lettered")
    assert (await (await cluster.start()).execute(operation)).outcome is Outcome.ABORTED
    await cluster.settled()
    assert (await cluster.money(), await cluster.witnessed()) == (UNTOUCHED, REFUNDED)
    [(status, letter)] = await cluster.banks["mysql"].sql("SELECT status, letter FROM indoubt_inbox")
    assert (status, Message.decode(letter).key) == ("expired", operation.id)


@pytest.mark.parametrize("protocol", SAGAS)
async def test_a_refusal_with_no_way_back_parks_the_saga(cluster, protocol):
    after_pivot = Transaction(1, "late", (step(0, "postgres", TAKE), step(1, "mysql", GIVE.format(":to"))))
    cluster.plan(protocol, transfer(), after_pivot)
    [coordinator] = await cluster.start_all()
    for kind, store, verb in ((0, "postgres", "undo"), (1, "mysql", "do")):
        reply = await coordinator.execute(cluster.operation(kind, to=3, back=3))
        assert reply == Reply(Outcome.UNKNOWN, f"parked: step {kind}: matched 0 rows, not 1")
        parked = await cluster.banks[store].sql("SELECT verb FROM indoubt_inbox WHERE status = 'parked'")
        assert parked == [(verb,)]
    await cluster.settled()
    assert await cluster.money() == (80, 100)


@pytest.mark.parametrize("protocol", ["saga", "saga-direct"])
async def test_a_paused_orchestrator_wakes_to_what_the_other_finished(cluster, protocol):
    cluster.plan(protocol, coordinators=2, lease_s=1)
    await cluster.start_services()
    node = await cluster.spawn()
    reply = await cluster.strike_at("half-done", node, cluster.operation(), node.pause)
    await cluster.start("coordinator:2")
    await cluster.settled()
    assert await cluster.money() == MOVED
    await node.resume()
    assert (await reply).outcome is Outcome.COMMITTED
    await cluster.settled()
    assert (await cluster.money(), await cluster.witnessed()) == (MOVED, ONCE)


async def test_a_coordinator_that_takes_over_asks_for_the_replies_that_it_let_pass(cluster):
    cluster.plan("saga", coordinators=2, lease_s=1, resend_interval_s=1000)
    first, _ = await cluster.start_all()
    with cluster.parts["service:mysql"].held("before-do-commit") as held:
        first.execute(cluster.operation())
        await held.wait()
        await first.stop()
    await cluster.settled()
    assert await cluster.money() == MOVED


@pytest.mark.parametrize("protocol", SAGAS)
async def test_lost_answers_repeat_no_step_and_no_follow_up(cluster, protocol):
    cluster.plan(protocol, replace(transfer(), follow_ups=(step(2, "postgres", GIVE.format(2)),)))
    owner = "coordinator" if protocol == "saga-direct" else "service:{}"
    links = [(owner.format(store), store) for store in cluster.banks]
    links += [("coordinator", "log")] * (protocol != "choreography")
    proxies = {link: await cluster.proxy(*link) for link in links}
    [coordinator] = await cluster.start_all()
    losses = [cluster.parts[name].lose_answer(site, proxy) for (name, site), proxy in proxies.items()]
    assert (await coordinator.execute(cluster.operation())).outcome is Outcome.COMMITTED
    await cluster.settled()
    assert all(lost.is_set() for lost in losses)
    assert await cluster.witnessed() == [*ONCE, (2, "do")]


@pytest.mark.parametrize(("protocol", "first"), [("saga-direct", "resend"), ("saga", "reply")])
async def test_a_saga_is_resumed_at_its_point_though_no_scan_has_found_it(
    cluster, monkeypatch, protocol, first
):
    cluster.plan(protocol)
    await cluster.start_services()
    node, operation = await cluster.spawn(), cluster.operation()
    reply = await cluster.strike_at("after-save-start", node, operation, node.kill)
    assert await reply is None
    monkeypatch.setattr(SagaLog, "versions", lambda *_: asyncio.Future())
    coordinator = await cluster.start()
    if first == "resend":
        assert (await coordinator.execute(operation)).outcome is Outcome.COMMITTED
    await cluster.settled()
    assert [event["op_id"] for event in coordinator.points.seen("before-resume")] == [operation.id]
    assert await cluster.witnessed() == ONCE


async def test_a_saga_that_ends_while_the_log_is_being_read_is_not_resumed(cluster, monkeypatch):
    cluster.plan("saga-direct")
    load, loads, gates = SagaLog.versions, [], asyncio.Queue()

    async def gated(self, *arguments):
        loads.append(None)
        await gates.get()
        loads[-1] = await load(self, *arguments)
        await gates.get()
        return loads[-1]

    monkeypatch.setattr(SagaLog, "versions", gated)
    coordinator = await cluster.start()
    await eventually(lambda: loads)
    with coordinator.held("half-done") as held:
        reply = coordinator.execute(cluster.operation())
        await held.wait()
        gates.put_nowait(None)
        await eventually(lambda: loads[0])
    await reply
    gates.put_nowait(None)
    await eventually(lambda: len(loads) > 1)
    assert not coordinator.points.seen("before-resume")

from contextlib import ExitStack

import pytest

from coordinators.model import Outcome, Transaction
from tests.coordinators.cluster import GIVE, TAKE, step
from tests.coordinators.stores.bank import eventually

ONCE = [(0, "do"), (1, "do")]
pytestmark = pytest.mark.parametrize("store", ["postgres", "mysql"])


def move(store, **credit):
    steps = step(0, store, TAKE, GIVE.format(":back")), step(1, store, GIVE.format(":to"), **credit)
    return Transaction(0, "move", steps)


async def test_one_store_commits_with_no_prepare_and_no_log(cluster, store):
    cluster.plan("2pc", move(store))
    coordinator, operation = await cluster.start(), cluster.operation(to=2)
    for _ in range(2):
        assert (await coordinator.execute(operation)).outcome is Outcome.COMMITTED
    assert (await cluster.banks[store].balances(), await cluster.witnessed()) == ([90, 110], ONCE)
    assert not coordinator.points.seen("before-prepare")
    assert await cluster.log.count("indoubt_decision") == 0


async def test_a_refusal_stands_when_its_cause_has_gone(cluster, store):
    cluster.plan("2pc", move(store))
    coordinator, operation = await cluster.start(), cluster.operation(to=3)
    reply = await coordinator.execute(operation)
    assert reply == (Outcome.REJECTED, "step 1: matched 0 rows, not 1")
    await cluster.banks[store].sql("INSERT INTO account VALUES (3, 0)")
    assert await coordinator.execute(operation) == reply
    assert (await cluster.banks[store].balances(), await cluster.witnessed()) == ([100, 100, 0], [])


async def test_an_abort_stands_and_names_the_step_that_waited(cluster, clock, store):
    cluster.plan("2pc", move(store), retry_budget_s=0.5)
    coordinator, operation = await cluster.start(), cluster.operation(to=2)
    async with cluster.banks[store].branch("UPDATE account SET balance = 0 WHERE id = 2"):
        waiting = coordinator.execute(operation)
        await coordinator.reaches("before-one-phase-commit")
        clock.advance(0.5)
        reply = await waiting
    assert reply.outcome is Outcome.ABORTED and reply.reason.startswith("step 1 timed out")
    assert await coordinator.execute(operation) == reply
    assert await cluster.witnessed() == []


@pytest.mark.parametrize("budget_s", [60, 0.5])
async def test_a_commit_whose_answer_is_lost_is_found_in_the_inbox(cluster, clock, store, budget_s):
    cluster.plan("2pc", move(store), retry_budget_s=budget_s)
    proxy = await cluster.proxy("coordinator", store)
    coordinator = await cluster.start()
    lost = coordinator.lose_answer(store, proxy, lambda: clock.advance(1))
    assert (await coordinator.execute(cluster.operation(to=2))).outcome is Outcome.COMMITTED
    assert lost.is_set() and coordinator.points.seen("duplicate")
    assert (await cluster.banks[store].balances(), await cluster.witnessed()) == ([90, 110], ONCE)


@pytest.mark.parametrize("point", ["before-one-phase-commit", "after-one-phase-commit"])
async def test_a_resend_after_a_crash_applies_once(cluster, store, point):
    cluster.plan("2pc", move(store))
    node, operation = await cluster.spawn(), cluster.operation(to=2)
    reply = await cluster.strike_at(point, node, operation, node.kill)
    assert await reply is None
    await eventually(cluster.banks[store].unlocked)  # nothing is in doubt, so no recovery is needed
    await node.start()
    assert (await cluster.request(node, operation)).outcome is Outcome.COMMITTED
    assert (await cluster.banks[store].balances(), await cluster.witnessed()) == ([90, 110], ONCE)


async def test_a_resend_after_pruning_is_not_run_again(cluster, store):
    cluster.plan("2pc", move(store), retention_s=0.6)
    coordinator, operation = await cluster.start(), cluster.operation(to=2)
    assert (await coordinator.execute(operation)).outcome is Outcome.COMMITTED

    async def pruned():
        return not await cluster.banks[store].count("indoubt_inbox")

    await eventually(pruned)
    assert (await coordinator.execute(operation)).outcome is Outcome.UNKNOWN
    assert await cluster.witnessed() == ONCE


async def test_a_fault_that_is_armed_after_the_attempt_began_finds_the_statement_run(cluster, store):
    cluster.plan("2pc", move(store))
    coordinator = await cluster.start()
    reply = coordinator.execute(cluster.operation(to=2))
    with ExitStack() as later:
        with coordinator.held("before-step") as begun:
            await begun.wait()
            held = later.enter_context(coordinator.held("before-one-phase-commit"))
        await held.wait()
        assert await cluster.banks[store].sql("SELECT id FROM account FOR UPDATE SKIP LOCKED") in ([], ())
    assert (await reply).outcome is Outcome.COMMITTED

"""A step that runs out of time, and the reason that its client is given."""

import asyncio
from dataclasses import replace

import pytest

from coordinators.model import Outcome, Reply, Transaction, now_ms
from coordinators.retry import outage_since
from tests.coordinators.cluster import GIVE, MOVED, SAGAS, TAKE, UNTOUCHED, step, transfer
from tests.coordinators.stores.bank import eventually

OURS = ("2pc", *SAGAS, "dual-write")
SLEEP = {"postgres": "SELECT pg_sleep({})", "mysql": "SELECT SLEEP({})"}


def slow_credit(store, seconds, **options):
    return step(1, store, f"{GIVE.format(':to')}; {SLEEP[store].format(seconds)}", **options)


@pytest.mark.parametrize(("source", "target"), [("postgres", "mysql"), ("mysql", "postgres")])
@pytest.mark.parametrize("protocol", OURS)
async def test_a_statement_that_outlasts_its_timeout_is_stopped_on_the_server(
    cluster, protocol, source, target
):
    debit = transfer(source).steps[0]
    cluster.plan(protocol, Transaction(0, "slow", (debit, slow_credit(target, 25, timeout_s=0.5))))
    [coordinator] = await cluster.start_all()
    async with asyncio.timeout(20):
        assert await coordinator.execute(cluster.operation()) == Reply(Outcome.ABORTED, "step 1 timed out")
        await eventually(cluster.banks[target].unlocked)
    await cluster.settled()
    assert await cluster.money() == UNTOUCHED


@pytest.mark.parametrize("protocol", OURS)
async def test_a_timeout_after_the_pivot_stops_nothing(cluster, protocol):
    steps = step(0, "postgres", TAKE), slow_credit("mysql", 0.2, delay_s=0.2, timeout_s=0.1)
    cluster.plan(protocol, Transaction(0, "late", steps))
    [coordinator] = await cluster.start_all()
    assert (await coordinator.execute(cluster.operation())).outcome is Outcome.COMMITTED
    assert await cluster.money() == MOVED


@pytest.mark.parametrize("protocol", OURS)
async def test_the_reason_names_the_store_that_failed(cluster, clock, protocol):
    cluster.plan(protocol, retry_budget_s=1.5)
    owner = "service:mysql" if protocol in ("saga", "choreography") else "coordinator"
    proxy = await cluster.proxy(owner, "mysql")
    proxy.resetting = True
    [coordinator] = await cluster.start_all()
    reply = coordinator.execute(cluster.operation())

    def failures():
        return sum(bool(event["op_id"]) for event in cluster.parts[owner].points.seen("retry"))

    in_time = await eventually(failures)
    clock.advance(1.5)
    if protocol in SAGAS:  # only the store's inbox can end a saga
        await eventually(lambda: failures() > in_time)  # no try that began in time is still under way
        await coordinator.reaches("after-save-cancel", protocol != "choreography")
        proxy.resetting = False
    outcome, reason = await reply
    assert outcome is Outcome.ABORTED and reason.startswith("step 1 timed out: ") and "mysql" in reason


@pytest.mark.parametrize(
    ("protocol", "site"),
    [("saga", "broker"), ("choreography", "broker"), ("saga", "log"), ("saga-direct", "log")],
)
async def test_a_step_that_was_never_reached_is_not_blamed(cluster, protocol, site):
    cluster.plan(protocol, retry_budget_s=0.5)
    cut = ("coordinator", "service:postgres") if site == "broker" else ("coordinator",)
    proxies = [await cluster.proxy(name, site) for name in cut]
    for proxy in proxies:
        proxy.resetting = True
    [coordinator], operation = await cluster.start_all(), cluster.operation()
    reply = coordinator.execute(operation)
    await asyncio.sleep(0)  # its budget begins
    spent_ms, parts = now_ms() + 500, [cluster.parts[name] for name in cut]
    await eventually(lambda: all(outage_since(part.points, operation.created_ms) for part in parts))
    await eventually(lambda: now_ms() > spent_ms)
    for proxy in proxies:
        proxy.resetting = False
    outcome, reason = await reply
    assert outcome is Outcome.ABORTED and site in reason and "step 0" not in reason


async def test_a_branch_may_idle_for_as_long_as_another_may_run_a_statement(cluster, clock):
    slow = replace(transfer(), steps=(transfer().steps[0], slow_credit("mysql", 3.3)))
    cluster.plan("2pc", slow, retry_budget_s=1, call_timeout_s=10)
    assert (await (await cluster.start()).execute(cluster.operation())).outcome is Outcome.COMMITTED


async def test_a_statement_that_outlasts_the_call_timeout_first_is_stopped_too(cluster):
    steps = transfer("mysql").steps[0], slow_credit("postgres", 25, timeout_s=2.5)
    cluster.plan("saga-direct", Transaction(0, "slow", steps), call_timeout_s=2)
    [coordinator] = await cluster.start_all()
    async with asyncio.timeout(20):
        assert (await coordinator.execute(cluster.operation())).outcome is Outcome.ABORTED
        await eventually(cluster.banks["postgres"].unlocked)
    await cluster.settled()
    assert await cluster.money() == UNTOUCHED

import asyncio
from dataclasses import dataclass, replace

import pytest

from coordinators.model import Outcome, Verb, now_ms
from coordinators.runtime.pruning import Pruner, SqlMemory, inbox_memory
from coordinators.saga.log import saga_memory
from coordinators.saga.machine import Command
from coordinators.saga.participant import Order, Participant
from coordinators.stores.inbox import Stale
from coordinators.twophase.log import Attempt
from tests.coordinators.cluster import MOVED, SAGAS, TUNING
from tests.coordinators.stores.bank import DEBIT, message


async def get_ahead_of_own_pruner(memory):
    """A coordinator prunes as it starts, and a round that sees the watermark move forgets nothing."""
    await memory.raise_watermark("pruned_ms", now_ms() - round(1000 * TUNING.retention_s))


async def prune(cluster):
    """As if everything so far were older than the retention."""

    async def prepared_ms():
        return [Attempt.parse(attempt).born_ms for _, attempt in await cluster.prepared()]

    log = cluster.log.database
    memories = [SqlMemory(log, "indoubt_decision", ()), saga_memory(log)]
    memories += [inbox_memory(bank.database) for bank in cluster.banks.values()]
    for memory in memories:
        await get_ahead_of_own_pruner(memory)
    await Pruner(memories, TUNING, cluster.log.points, prepared_ms).prune(now_ms() + 1)


async def remembered(cluster):
    counts = [await cluster.log.count(f"indoubt_{table}") for table in ("decision", "saga")]
    return sum(counts) + sum([await bank.count("indoubt_inbox") for bank in cluster.banks.values()])


@pytest.mark.parametrize("protocol", ["2pc", *SAGAS])
async def test_unfinished_work_is_kept_and_a_repeat_of_forgotten_work_is_refused(cluster, protocol):
    cluster.plan(protocol)
    [coordinator], operation = await cluster.start_all(), cluster.operation()
    halfway = cluster.parts["service:mysql"] if protocol == "choreography" else coordinator
    with halfway.held("half-done") as held:
        reply = coordinator.execute(operation)
        await held.wait()
        rows = await remembered(cluster)
        await prune(cluster)
        assert await remembered(cluster) == rows > 0
    assert (await reply).outcome is Outcome.COMMITTED
    await cluster.settled()
    await prune(cluster)
    assert await remembered(cluster) == 0

    await coordinator.stop()
    cluster.spec = replace(cluster.spec, tuning=replace(TUNING, retention_s=0.5, retry_budget_s=0.5))
    assert await (await cluster.start()).execute(operation) == (Outcome.UNKNOWN, str(Stale()))
    await cluster.settled()
    assert (await cluster.money(), await cluster.prepared(), await remembered(cluster)) == (MOVED, [], 0)


async def test_the_gateway_does_not_wait_a_whole_retention_for_a_request_that_is_too_old(cluster):
    cluster.plan("choreography", retry_budget_s=0.2)
    reply = (await cluster.start()).execute(replace(cluster.operation(), created_ms=1))
    assert (await asyncio.wait_for(reply, 30)).outcome is Outcome.UNKNOWN


async def test_a_late_command_of_a_forgotten_saga_is_refused(cluster):
    cluster.plan("saga-direct")
    operation = cluster.operation()
    await (await cluster.start()).execute(operation)
    await prune(cluster)
    for store, command in (("postgres", (0, Verb.DO)), ("postgres", (0, Verb.UNDO)), ("mysql", (1, Verb.DO))):
        bank = cluster.banks[store]
        with pytest.raises(Stale):
            await Participant(bank.store, bank.points).perform(
                Order(operation, (), Command(*command), "late")
            )
    assert (await cluster.money(), await remembered(cluster)) == (MOVED, 0)


async def test_a_coordinator_that_was_paused_past_the_retention_cannot_commit(cluster):
    cluster.plan("2pc")
    coordinator = await cluster.start()
    with coordinator.held("before-log-commit") as held:
        reply = coordinator.execute(cluster.operation())
        await held.wait()
        await prune(cluster)
    assert (await reply).outcome is Outcome.UNKNOWN
    assert (await cluster.witnessed(), await cluster.prepared()) == ([], [])


async def test_work_that_keeps_moving_is_seen_even_if_another_pruner_evens_the_count(cluster):
    cluster.plan("choreography")
    first, second = cluster.banks.values()
    for bank in (first, second):
        for born_ms in (1, 2):
            await bank.apply(DEBIT, created_ms=born_ms)
    await second.store.send([message()._replace(born_ms=1000)])
    forgotten = {id(first): 1, id(second): 1}

    @dataclass(frozen=True)
    class Evasive(SqlMemory):
        """Just before each look, the one unfinished saga moves to the other store."""

        async def census(self, cutoff_ms):
            here, there = (first, second) if self.database is first.database else (second, first)
            if await here.count("indoubt_outbox"):
                await there.apply(DEBIT, created_ms=1000, messages=[message()._replace(born_ms=1000)])
                await here.sql("DELETE FROM indoubt_outbox")
                forgotten[id(there)] += 1
                await inbox_memory(there.database).raise_watermark("pruned_ms", forgotten[id(there)])
                await inbox_memory(there.database).forget(forgotten[id(there)])
            return await super().census(cutoff_ms)

    memories = [Evasive(**vars(inbox_memory(bank.database))) for bank in (first, second)]
    await Pruner(memories, TUNING, first.points).prune(2000)
    assert await first.sql("SELECT closed_ms, pruned_ms FROM indoubt_watermark") == [(2000, 3)]


async def test_a_decision_outlives_a_branch_that_a_failover_brings_back(cluster):
    cluster.plan("2pc")
    operation = cluster.operation()
    await (await cluster.start()).execute(operation)
    lists = [[], [operation.created_ms], [], []]  # finished, prepared again, then finished for good

    async def prepared_ms():
        return lists.pop(0)

    memory = SqlMemory(cluster.log.database, "indoubt_decision", ())
    await get_ahead_of_own_pruner(memory)
    pruner = Pruner([memory], TUNING, cluster.log.points, prepared_ms, lag_s=0.01)
    for kept in (1, 0):
        await pruner.prune(now_ms() + 1)
        assert await cluster.log.count("indoubt_decision") == kept

"""A store's isolation level holds under every protocol, and only the workload can make it fail."""

import asyncio
import itertools
from dataclasses import replace
from functools import partial

import pytest

from coordinators.model import Isolation, Outcome, Transaction
from coordinators.retry import until_done
from coordinators.runtime.pruning import inbox_memory
from tests.coordinators.cluster import SAGAS, step
from tests.coordinators.stores.bank import action, eventually, running

PROTOCOLS = ("2pc", *SAGAS, "dual-write")
OTHER = {"postgres": "mysql", "mysql": "postgres"}
# Either account may be emptied, while the other is not.
SKEW = (
    "SELECT sum(balance) AS total FROM account;"
    " UPDATE account SET balance = 0 WHERE id = :to AND :total > 100"
)


def insert(index, store, isolation):
    """It shares no row with any other operation, and returns a column for the inbox to keep."""
    sql = f"INSERT INTO account VALUES (:to + 1000 * {index}, 1); SELECT 1 AS one"
    return replace(
        step(index, store, "SELECT 1", "SELECT 1"), do=action(store, sql, step=index), isolation=isolation
    )


@pytest.mark.parametrize("store", ["postgres", "mysql"])
@pytest.mark.parametrize(
    ("protocol", "isolation", "left"),
    [
        ("2pc", Isolation.READ_COMMITTED, 0),
        ("2pc", Isolation.REPEATABLE_READ, 0),
        ("2pc", Isolation.SERIALIZABLE, 100),
        ("saga-direct", Isolation.READ_COMMITTED, 0),
        ("saga-direct", Isolation.SERIALIZABLE, 100),
    ],
)
async def test_a_write_skew_needs_serializable(cluster, protocol, store, isolation, left):
    empty = replace(step(0, store, SKEW, "SELECT 1"), isolation=isolation)
    cluster.plan(
        protocol, Transaction(0, "skew", (empty, step(1, OTHER[store], "SELECT 1"))), lock_timeout_s=60
    )
    bank, coordinator = cluster.banks[store], await cluster.start()
    waiting = {
        "postgres": "SELECT 1 FROM pg_locks WHERE NOT granted HAVING count(*) = 2",
        "mysql": "SELECT 1 FROM performance_schema.data_locks"  # the pruner may wait too, for a marker
        " WHERE object_name = 'account' AND lock_status = 'WAITING' HAVING count(*) = 2",
    }
    async with bank.database.session() as gate:  # both read before either writes
        # MySQL's serializable reads lock: they pass the first row, and are let into the second together.
        locks = "SELECT id FROM account FOR SHARE", "SELECT id FROM account WHERE id = 2 FOR UPDATE"
        await gate.call("BEGIN", *locks)
        replies = [coordinator.execute(cluster.operation(to=to)) for to in (1, 2)]
        await eventually(lambda: bank.sql(waiting[store]))
        await gate.call("ROLLBACK")
    assert [reply.outcome for reply in await asyncio.gather(*replies)] == [Outcome.COMMITTED] * 2
    assert sum(await bank.balances()) == left
    assert bool(coordinator.points.seen("not-serialized")) == bool(left)
    assert not coordinator.points.seen("after-log-abandoned")


@pytest.mark.parametrize("protocol", [*PROTOCOLS, "one phase"])
async def test_operations_that_share_no_row_never_fail_each_other(cluster, protocol):
    stores = ("postgres", "postgres" if protocol == "one phase" else "mysql", "postgres")
    *steps, last = (insert(index, store, Isolation.SERIALIZABLE) for index, store in enumerate(stores))
    cluster.plan(
        protocol.replace("one phase", "2pc"),
        Transaction(0, "apart", tuple(steps), (last,)),
        lock_timeout_s=60,
    )
    [coordinator] = await cluster.start_all()

    async def client(number):
        operations = (cluster.operation(to=10 + 16 * turn + number) for turn in range(2))
        return {(await coordinator.execute(operation)).outcome for operation in operations}

    async def prune():
        for to_ms in itertools.count():
            for bank in cluster.banks.values():
                await until_done(
                    partial(inbox_memory(bank.database).raise_watermark, "closed_ms", to_ms), bank.points
                )
            await asyncio.sleep(0.01)

    async with running(prune()):
        assert await asyncio.gather(*map(client, range(16))) == [{Outcome.COMMITTED}] * 16
        await cluster.settled()
    assert [event for part in cluster.parts.values() for event in part.points.seen("not-serialized")] == []

"""The SQL of the built-in workloads, on real servers, in orders that a protocol could produce."""

import asyncio
import random
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

import harness
from coordinators.model import Refused
from coordinators.stores.action import run_action
from workloads.loader import load_workload
from workloads.schedule import arrivals

STARTER = str(Path(harness.__file__).parent / "commands/starter" / "workload.toml")
CURES = ["commutative", "semantic-lock", "reread", "guard"]
LOST, OVERSOLD = "no update is lost", "nothing is oversold"


def load(name, variant=None, **overrides):
    return load_workload(name, base=Path(), variant=variant, overrides=overrides)


def operations(workload, count):
    for arrival in arrivals(workload, seed=1, rate_per_s=count, seconds=1, prefix="op"):
        kind = workload.kinds[arrival.kind]
        yield kind, kind.transaction.typed(arrival.params)


def saga(transaction, params):
    """Yields each action, is sent its result, and returns the outcome."""
    for step in transaction.steps:
        returned = yield step.store, step.do, params
        if returned is None:
            for done in reversed(transaction.steps[: step.index]):
                if (yield done.store, done.undo, params) is None:
                    return "parked"
            return "rejected"
        params = params | returned
    for step in transaction.all_steps:
        if action := step.confirm if step in transaction.steps else step.do:
            assert (yield step.store, action, params) is not None
    return "committed"


async def interleave(stores, count):
    """Keep six sagas open, and move a random one on by one action. Counts the protocol's outcomes."""
    waiting, running = list(operations(stores.workload, count)), []
    dice, outcomes = random.Random(1), Counter()
    while waiting or running:
        while waiting and len(running) < 6:
            kind, params = waiting.pop(0)
            running.append((kind, steps := saga(kind.transaction, params), next(steps)))
        kind, steps, action = running.pop(dice.randrange(len(running)))
        try:
            running.append((kind, steps, steps.send(await stores.act(*action))))
        except StopIteration as end:
            outcomes[end.value] += not kind.bystander
    return +outcomes


async def holding_locks(stores, transaction, params):
    """As under 2PC, no store commits before the last step has run."""
    async with AsyncExitStack() as stack:
        connections = {}
        for store in transaction.stores:
            connections[store] = await stack.enter_async_context(stores.databases[store].session())
            connections[store].abandon = ("ROLLBACK",)
            await connections[store].call("BEGIN")
        try:
            for step, verb in transaction.path:
                params = (
                    params | (await run_action(connections[step.store], [], step.action(verb), params))[1]
                )
        except Refused:
            return "rejected"
        for connection in connections.values():
            await connection.write("COMMIT")
        return "committed"


def isolation(variant):
    """Two products, nearly sold out."""
    scarce = {"params.product.zipf": [1, 2], "store.shop.more_setup": "UPDATE stock SET supply = 3"}
    return load("isolation", variant, **scarce)


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("transfer", "bystanders"),
        ("transfer", "ordered"),
        ("checkout", None),
        ("card-checkout", None),
        ("top-up", None),
        (STARTER, None),
    ],
)
async def test_interleaved_sagas_keep_the_invariants(stores, name, variant):
    made = await stores(load(name, variant))
    before = await made.invariants()
    assert set(await interleave(made, 40)) == {"committed", "rejected"}
    assert await made.invariants() == before


async def test_ordered_transfers_hold_locks_on_one_pair_of_accounts_without_deadlock(stores):
    one_pair = {"params.source.zipf": [1, 1], "params.target.zipf": [1, 1]}
    made = await stores(load("transfer", "ordered", **one_pair))
    assert {kind.transaction.steps[0].store for kind in made.workload.kinds} == {"east"}
    before, waiting, outcomes = await made.invariants(), operations(made.workload, 40), set()

    async def client():
        for kind, params in waiting:
            outcomes.add(await holding_locks(made, kind.transaction, params))

    await asyncio.gather(*(client() for _ in range(4)))
    assert outcomes == {"committed", "rejected"}
    assert await made.invariants() == before


async def test_a_spent_credit_parks_its_undo(stores):
    made = await stores(load("top-up", "spendable", **{"params.wallet.uniform": [1, 1]}))
    assert (await interleave(made, 20))["parked"] > 0
    assert (await made.invariants())["every credit is charged"] > 0


async def test_read_then_write_loses_updates_and_oversells_in_a_saga(stores):
    made = await stores(isolation("unprotected"))
    await interleave(made, 40)
    assert made.workload.control
    assert {name for name, found in (await made.invariants()).items() if found} == {LOST, OVERSOLD}


async def test_the_manuals_example_runs(stores, workload_of, example):
    made = await stores(workload_of(example("workloads.md"), variant="checked"))
    before = await made.invariants()
    assert await interleave(made, 5) == {"committed": 5}
    assert await made.invariants() == before


@pytest.mark.parametrize("variant", CURES)
async def test_each_countermeasure_cures_both(stores, variant):
    made = await stores(isolation(variant))
    assert set(await interleave(made, 60)) == {"committed", "rejected"}
    assert await made.rows("shop", "SELECT 1 FROM movement WHERE units < 0"), "no sale was undone"
    assert not made.workload.control
    assert not any((await made.invariants()).values())


@pytest.mark.parametrize("variant", ["unprotected", *CURES])
async def test_every_variant_is_safe_when_locks_are_held_to_the_end(stores, variant):
    made = await stores(isolation(variant))
    waiting, outcomes = operations(made.workload, 30), set()

    async def client():
        for kind, params in waiting:
            outcome = await holding_locks(made, kind.transaction, params)
            outcomes.update(() if kind.bystander else [outcome])

    await asyncio.gather(*(client() for _ in range(4)))
    assert outcomes == {"committed", "rejected"}
    assert not any((await made.invariants()).values())

"""Rare ends of an operation whose card is called first, each arranged."""

import asyncio
from dataclasses import replace
from itertools import count
from random import Random

import pytest

from coordinators.model import Failed, Invalid, Operation, Verb
from coordinators.stores.api.client import HttpApi
from coordinators.stores.branches import Branch
from coordinators.twophase.calling import Calling
from coordinators.twophase.intents import Request as Called
from coordinators.twophase.settling import undo_calls
from tests.simulation import clients, workload
from tests.simulation.planted import at
from tests.simulation.schedule import Request, draw
from tests.simulation.seams import swapped
from tests.simulation.world import simulate

AUTHORISED, VOIDED, ORDERED = (0, "do"), (0, "undo"), (1, "do")


def sell(*swaps, faults=(), kind="card first"):
    """One operation and two coordinators. Its client sends it again after 3 s."""
    drawn = (draw("2pc", seed, ["calls-first"]) for seed in count())
    schedule = next(
        each
        for each in drawn
        if each.transactions[0].name == kind
        and len(each.layout.coordinators) == 2
        and not (each.replica or each.prunes)
    )
    params = workload.params(Random(0), "op", workload.NAMES.index(kind), easy=True)
    requests = [Request(0.5, schedule.transactions[0], params)]
    with swapped((clients, "RESENDS", (2,)), (clients, "PATIENCE_S", (3.0,)), *swaps):
        run = simulate(schedule._replace(requests=requests, faults=list(faults), shrunk=True))
    assert run.settled and not run.errors, run.errors
    return run


@pytest.mark.parametrize("decided", ["commit", "abort"])
def test_a_mixed_outcome_is_neither_captured_nor_voided(decided):
    prepare, finish = Branch.prepare, Branch.finish

    async def lose_the_vote(self):
        await prepare(self)
        raise Failed("no answer")

    async def after_an_operator(self, commit):
        await finish(self, not commit)
        return await finish(self, commit)

    voting = (Branch, "prepare", prepare if decided == "commit" else lose_the_vote)
    run = sell(voting, (Branch, "finish", after_an_operator))
    assert set(run.actions("op")) == ({AUTHORISED} if decided == "commit" else {AUTHORISED, ORDERED})
    assert (run.mixed, run.parked, set(run.answers["op"])) == (["op"], ["op"], {"unknown"})


def test_a_coordinator_that_wakes_too_late_does_not_settle_the_calls_of_another():
    call_first, call, begun, answered = Calling._call_first, Calling._call, [], []

    async def freeze_the_first(self, *arguments):
        begun.append(self)
        while self is begun[0] and not answered:
            await asyncio.sleep(0.01)
        await call_first(self, *arguments)

    async def tell(self, *arguments):
        answered.append(await call(self, *arguments))
        return answered[-1]

    swaps = (Calling, "_call_first", freeze_the_first), (Calling, "_call", tell)
    run = sell(*swaps, faults=[at("after-first-calls", lasts_s=2)])
    assert run.fired == ["kill"] and run.actions("op") == [AUTHORISED, VOIDED]


def test_a_confirm_whose_key_a_forgotten_run_has_used_parks_its_operation():
    post = HttpApi._post

    async def after_a_forgotten_run(self, operation, step, verb):
        if verb is Verb.CONFIRM:
            await post(self, replace(operation, params={**operation.params, "id": 77}), step, verb)
        return await post(self, operation, step, verb)

    kind = "card first, with columns and an after_commit step"
    run = sell((HttpApi, "_post", after_a_forgotten_run), kind=kind)
    assert (run.parked, set(run.answers["op"])) == (["op"], {"unknown"})
    assert run.actions("op").count((0, "confirm")) == 1


async def test_a_call_that_is_a_mistake_does_not_keep_the_one_before_it_from_its_undo():
    async def call(operation, step, verb):
        if step.index == 1:
            raise Invalid("no such table")
        made.append((step.index, verb))

    made, transaction = [], workload.transaction(0, workload.NAMES.index("with nothing but calls"))
    await undo_calls(Called(Operation("op", transaction, {}, 0), [{}]), 2, call)
    assert made == [(0, Verb.UNDO)]

"""A saga's step on an API store, with its inbox on a real server."""

from dataclasses import replace

import pytest

from coordinators.model import Step, Unknown, Verb
from coordinators.saga.machine import Command
from coordinators.saga.participant import Order, Participant
from coordinators.stores.api.store import ApiStore
from coordinators.stores.inbox import Status
from tests.coordinators.stores.bank import action, operation


class Provider:
    def __init__(self, lost=0):
        self.calls, self._lost = [], lost

    async def call(self, operation, step, verb, attempt=""):
        self.calls.append(verb)
        if len(self.calls) <= self._lost:
            raise Unknown("no answer")
        return {}


@pytest.fixture
def perform(postgres):
    nothing = action("postgres", "SELECT 1")
    charge = Step(0, "charge", "card", nothing, nothing, api=True)
    checkout = operation(charge, replace(charge, index=1, undo=None, api=False))

    async def perform(provider, verb):
        participant = Participant(ApiStore(provider, postgres.store, postgres.points), postgres.points)
        return (await participant.perform(Order(checkout, [{}], Command(0, verb), "trace"))).status

    return perform


async def test_a_cancel_that_comes_first_bars_the_call(perform):
    provider = Provider()
    assert [await perform(provider, verb) for verb in (Verb.CANCEL, Verb.DO)] == [Status.CANCELLED] * 2
    assert provider.calls == []


@pytest.mark.parametrize(("verb", "calls"), [(Verb.CANCEL, ["do"]), (Verb.UNDO, ["do", "undo"])])
async def test_an_intent_with_no_answer_leads_to_the_same_call(postgres, perform, verb, calls):
    assert await perform(Provider(lost=2), Verb.DO) is Status.DONE
    await postgres.sql("DELETE FROM indoubt_inbox WHERE verb = 'do'")  # as a crash or a failover would
    provider = Provider()
    assert (await perform(provider, verb), provider.calls) == (Status.DONE, calls)

"""Bugs that a long search found, each arranged so that no seed has to find it again."""

from itertools import count

from coordinators.model import Operation, Unknown, Verb
from coordinators.points import Points
from coordinators.saga.machine import Command
from coordinators.saga.participant import Order, Participant
from coordinators.stores.inbox import Called, Status
from coordinators.stores.local import SqlStore
from tests.simulation import workload
from tests.simulation.judge import judge
from tests.simulation.planted import at
from tests.simulation.schedule import draw
from tests.simulation.seams import swapped
from tests.simulation.world import simulate

WITH_COLUMNS = "card first, with columns and an after_commit step"


def test_messages_that_are_stored_twice_after_a_confirm_do_not_jam_their_relay():
    drawn = (draw("2pc", seed, ["calls-first"]) for seed in count())
    schedule = next(each for each in drawn if each.transactions[0].name == WITH_COLUMNS and not each.replica)
    send, sent = SqlStore.send, []

    async def lose_the_first_answer(self, messages):
        await send(self, messages)
        sent.append(messages)
        if len(sent) == 1:
            raise Unknown("no answer")

    # With the broker away, the relay holds both copies at once.
    outage = at("before-send-follow-ups", "crash-broker", 2)
    with swapped((SqlStore, "send", lose_the_first_answer)):
        run = simulate(schedule._replace(faults=[outage]))
    assert len(sent) > 1 and judge([run]) == []


async def test_a_call_that_an_undo_asks_again_has_the_values_that_it_first_had():
    class LostTheAnswer:
        async def apply(self, write):
            if write.name == "cancel":
                raise Called
            seen[write.verb] = write.operation.params
            return {}

    seen, transaction = {}, workload.transaction(0, workload.NAMES.index(WITH_COLUMNS))
    operation = Operation("op", transaction, {"ticket": "asked for"}, 0)
    order = Order(operation, [{"ticket": "issued"}], Command(0, Verb.UNDO), "")
    entry = await Participant(LostTheAnswer(), Points()).perform(order)
    assert entry.status is Status.DONE
    assert seen == {Verb.DO: {"ticket": "asked for"}, Verb.UNDO: {"ticket": "issued"}}

"""The machine and the real inbox rule, under any duplication, loss, reordering and restart.

Two orchestrators follow one operation. Either may fall back to any state that was ever reached, which
is worse than any crash, and any command or result that was ever sent may arrive at any later time.
"""

import types
from collections import Counter
from unittest.mock import patch

from hypothesis import example, given, settings
from hypothesis import strategies as st

from coordinators.model import (
    Action,
    Failed,
    Operation,
    Outcome,
    Refused,
    Statement,
    Step,
    Transaction,
    Unknown,
    Verb,
)
from coordinators.points import Points
from coordinators.retry import Backoff
from coordinators.saga import machine
from coordinators.saga.machine import Command
from coordinators.saga.participant import Order, Participant
from coordinators.stores.inbox import Duplicate, Entry, Status

ACTION = Action(Statement(("",)), ())
MOVES = ("run", "run", "run", "deliver", "hear", "advance", "advance", "advance")
FAULTS = ("late", "time out", "restart", "crash", "fail", "lose answer", "refuse", "relent")


@types.coroutine
def pause(*_):
    """Lets the test choose who goes on."""
    yield


class MemoryStore:
    def __init__(self):
        self.inbox, self.effects, self.messages = {}, [], []
        self.trouble = None
        self.refusing = False

    async def apply(self, write):
        await pause()
        trouble, self.trouble = self.trouble, None
        key = (write.step.index, write.verb)
        if trouble is Failed:
            raise Failed
        if key in self.inbox:
            raise Duplicate(self.inbox[key])
        if write.action and self.refusing:
            raise Refused("no")
        returned = {"made_by": write.step.index} if write.action and write.verb is Verb.DO else {}
        if write.action:
            seen = write.step.index - (write.verb is Verb.DO)
            assert write.operation.params.get("made_by", -1) == seen
            self.effects.append(key)
        self.inbox[key] = Entry(write.entry.status, returned, write.entry.reason, write.entry.trace)
        self.messages += write.messages
        if trouble is Unknown:
            raise Unknown
        await pause()
        return returned


class World:
    def __init__(self, transaction):
        self.transaction = transaction
        self.operation = Operation("op", transaction, {}, 0)
        self.store = MemoryStore()
        self.participant = Participant(self.store, Points())
        self.states = [machine.START, machine.START]
        self.reached = [machine.START]  # each is also the command that it awaits
        self.results = []
        self.running = []

    def move(self, move, n):
        who, state = n % 2, self.states[n % 2]
        match move:
            case "advance" if not state.answer:
                self.finish(self.deliver(state))
                self.hear(who, *self.results[-1])
            case "deliver" | "late":
                if not (sent := pick(self.reached, n)).answer:
                    self.deliver(sent, late=move == "late")
            case "run" if self.running:
                self.run(pick(self.running, n))
            case "hear" if self.results:
                self.hear(who, *pick(self.results, n // 2))
            case "time out" if not state.answer:
                self.enter(who, machine.time_out(self.transaction, state, state.awaiting))
            case "restart":
                self.states[who] = pick(self.reached, n // 2)
            case "crash":
                self.crash()
            case "fail" | "lose answer":
                self.store.trouble = Failed if move == "fail" else Unknown
            case "refuse" | "relent":
                self.store.refusing = move == "refuse"

    def deliver(self, state, late=False):
        expires = 0 if late and machine.may_expire(self.transaction, state.awaiting) else None
        order = Order(self.operation, state.returned, state.awaiting, "trace", expires)
        self.running.append(work := (state.awaiting, self.participant.perform(order)))
        return work

    def run(self, work):
        try:
            work[1].send(None)
        except StopIteration as done:
            self.running.remove(work)
            self.results.append((work[0], done.value))

    def finish(self, work):
        while work in self.running:
            self.run(work)

    def crash(self):
        while self.running:
            self.running.pop()[1].close()

    def hear(self, who, command, entry):
        self.enter(who, machine.advance(self.transaction, self.states[who], command, entry))

    def enter(self, who, state):
        self.states[who] = state
        if state not in self.reached:
            self.reached.append(state)

    def settle(self):
        self.store.refusing = False
        for _ in range(3 * len(self.transaction.steps)):
            self.move("advance", 0)
            self.move("advance", 1)
        for n in range(len(self.reached)):
            self.move("deliver", n)
        while self.running:
            self.finish(self.running[-1])


def pick(items, n):
    return items[-1 - n % len(items)]


@st.composite
def transactions(draw):
    undoable = draw(st.integers(0, 3))
    steps = [
        Step(n, f"step {n}", "store", ACTION, ACTION, draw(st.sampled_from([None, ACTION])))
        for n in range(undoable)
    ]
    steps += [Step(undoable + n, "last", "store", ACTION) for n in range(draw(st.integers(not undoable, 2)))]
    return Transaction(0, "test", tuple(steps), (Step(len(steps), "mail", "store", ACTION),))


@st.composite
def schedules(draw):
    random, length = draw(st.randoms(use_true_random=True)), draw(st.integers(0, 80))
    return [
        (random.choice(FAULTS if random.random() < 0.3 else MOVES), random.randrange(12))
        for _ in range(length)
    ]


def after_two_steps(*moves):
    """An ending after an undo is rare, and the draws may miss it."""
    steps = tuple(Step(n, f"step {n}", "store", ACTION, ACTION) for n in range(3))
    transaction = Transaction(0, "test", steps, (Step(3, "mail", "store", ACTION),))
    return example(transaction, [(move, 0) for move in ("advance", "advance", *moves)])


def test_every_schedule_ends_all_done_all_undone_or_visibly_parked():
    ends = Counter()

    @settings(max_examples=600)
    @given(transactions(), schedules())
    @after_two_steps("time out")
    @after_two_steps("refuse", "advance")
    @after_two_steps("refuse", "advance", "relent", "advance", "refuse", "advance")
    def check(transaction, schedule):
        world = World(transaction)
        for move, n in schedule:
            world.move(move, n)
        world.settle()

        [answer] = {state.answer for state in world.reached if state.answer}
        assert [state.answer for state in world.states] == [answer, answer]
        effects = world.store.effects
        path = [(step.index, verb) for step, verb in transaction.path]
        done = [index for index, verb in effects if verb is Verb.DO]
        there_and_back = [*path[: len(done)], *((index, Verb.UNDO) for index in reversed(done))]
        parked = [key for key, entry in world.store.inbox.items() if entry.status is Status.PARKED]
        if answer.outcome is Outcome.COMMITTED:
            assert effects == path
        elif answer.outcome is Outcome.UNKNOWN:
            assert len(parked) == 1 and not machine.may_expire(transaction, Command(*parked[0]))
            assert [*effects, *parked] in (path[: len(effects) + 1], there_and_back[: len(effects) + 1])
        else:
            assert effects == there_and_back and len(done) <= transaction.pivot
        assert bool(parked) == (answer.outcome is Outcome.UNKNOWN)
        assert len(world.store.messages) == (answer.outcome is Outcome.COMMITTED)
        ends[answer.outcome, any(verb is Verb.UNDO for _, verb in effects)] += 1

    with patch.object(Backoff, "after", pause):
        check()
    assert len(ends) == 7, "every outcome occurred, and each but a commit also after an undo"

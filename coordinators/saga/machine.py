"""The whole saga, as a pure function of what each store's inbox recorded.

    do 0 -> do 1 -> ... -> do last -> confirms -> committed
               |  refused, cancelled or expired, up to the pivot
               v
    undo k-1 -> ... -> undo 0 -> rejected or aborted

An inbox entry never changes, so every replay, and every process that follows the same operation,
takes the same path. A timeout decides nothing by itself: it only asks the inbox to bar the step,
and if the step turns out to have run, the saga goes on. A refusal with no way back parks the saga.
"""

from typing import Any, NamedTuple

from coordinators.model import Outcome, Params, Reply, Transaction, Verb
from coordinators.stores.inbox import Entry, Status


class Command(NamedTuple):
    step: int
    verb: Verb


class State(NamedTuple):
    awaiting: Command | None  # None: finished
    returned: tuple[Params, ...] = ()  # by each step that has run
    reply: Reply | None = None  # set when the saga turns back or finishes
    parked: str = ""  # why a person is needed

    @property
    def answer(self) -> Reply | None:
        """What the client is told, once there is nothing more to wait for."""
        if self.parked:
            return Reply(Outcome.UNKNOWN, f"parked: {self.parked}")
        return None if self.awaiting else self.reply

    @classmethod
    def unpack(cls, packed: Any) -> "State":
        awaiting, returned, reply, parked = packed
        return cls(
            awaiting and Command(awaiting[0], Verb(awaiting[1])),
            tuple(returned),
            reply and Reply(Outcome(reply[0]), reply[1]),
            parked,
        )


START = State(Command(0, Verb.DO))


def may_expire(transaction: Transaction, command: Command) -> bool:
    """Undos, confirms and steps after the pivot must happen, however late."""
    return command.verb is Verb.DO and command.step <= transaction.pivot


def answered_as(command: Command) -> Command:
    """The inbox key of a command. A cancel competes with its `do` for the same one."""
    return Command(command.step, Verb.DO) if command.verb is Verb.CANCEL else command


def advance(transaction: Transaction, state: State, command: Command, entry: Entry) -> State:
    """The state after `command` had the result `entry`. A late or repeated result changes nothing."""
    if state.parked or state.awaiting is None or answered_as(state.awaiting) != answered_as(command):
        return state
    step, verb = answered_as(command)
    match verb, entry.status:
        case _, Status.PARKED:
            return state._replace(parked=entry.reason or "refused")
        case Verb.DO, Status.DONE:
            return _forward(transaction, state._replace(returned=(*state.returned, entry.returned)), step)
        case Verb.DO, Status.REFUSED:
            return _back(state._replace(reply=Reply(Outcome.REJECTED, entry.reason)), step)
        case Verb.DO, _:
            reason = entry.reason or f"{transaction.steps[step].name} timed out"
            return _back(state._replace(reply=Reply(Outcome.ABORTED, reason)), step)
        case Verb.UNDO, _:
            return _back(state, step)
        case _:
            return _confirm(transaction, state, step)


def time_out(transaction: Transaction, state: State, command: Command) -> State:
    if state.awaiting != command or not may_expire(transaction, command):
        return state
    return state._replace(awaiting=Command(command.step, Verb.CANCEL))


def _forward(transaction: Transaction, state: State, done: int) -> State:
    if done + 1 < len(transaction.steps):
        return state._replace(awaiting=Command(done + 1, Verb.DO))
    return _confirm(transaction, state, -1)


def _confirm(transaction: Transaction, state: State, done: int) -> State:
    for step in transaction.steps[done + 1 :]:
        if step.confirm:
            return state._replace(awaiting=Command(step.index, Verb.CONFIRM))
    return state._replace(awaiting=None, reply=Reply(Outcome.COMMITTED))


def _back(state: State, step: int) -> State:
    return state._replace(awaiting=Command(step - 1, Verb.UNDO) if step else None)

"""Runs an operation's steps in transactions that stay open, for either way of committing them."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from itertools import takewhile
from typing import TypeVar

from coordinators.model import Operation, Params, Step, Transaction, Verb
from coordinators.retry import Clock, within
from coordinators.stores.steps import OpenSteps

S = TypeVar("S", bound=OpenSteps)


def first_calls(transaction: Transaction) -> tuple[Step, ...]:
    """The steps that are called before any lock is taken: those on API stores that lead, and have an undo."""
    return tuple(takewhile(lambda step: step.api and step.undo, transaction.steps))


def settles_calls(transaction: Transaction) -> bool:
    """Whether an outcome may leave a call to confirm or to undo."""
    return bool(first_calls(transaction)) or any(step.api and step.confirm for step in transaction.steps)


def last_places(transaction: Transaction) -> list[int]:
    """In its path, each store's last action, latest first. None that has slow work behind it."""
    places: dict[str, int] = {}
    for place in reversed(range(len(transaction.path))):
        step, verb = transaction.path[place]
        if not step.api:
            places.setdefault(step.store, place)
        if verb is Verb.DO and (step.delay_s or step.timeout_s):
            break
    return list(places.values())


async def run_steps(
    operation: Operation,
    clock: Clock,
    open_in: Callable[[str], Awaitable[S]],
    lasts: Collection[int],
    close: Callable[[S], Awaitable[None]] | None = None,
    called: Sequence[Params] = (),
) -> list[Params]:
    """Returns each step's columns. Of a step on an API store, only the delay is run here.

    It begins after the first calls, whose columns are `called`.
    An action at one of `lasts` may be left unsent. If another is to follow it, `close` sends it first.
    """
    returned = list(called)
    for place, (step, verb) in enumerate(operation.transaction.path[len(called) :], len(called)):
        expires_ms = await clock.begin(step, verb)
        columns: Params = {}
        if not step.api:
            async with within(step, expires_ms):
                opened = await open_in(step.store)
            action, params = step.action(verb), operation.at(step, returned).params
            assert action
            columns = await opened.run(step, verb, action, params, expires_ms, last=place in lasts)
            if close and opened.unsent and place < max(lasts):
                await close(opened)
        clock.end(step)
        if verb is Verb.DO:
            returned.append(columns)
    return returned


def blame(clock: Clock, opened: Iterable[OpenSteps]) -> None:
    """A step that was left unsent may fail after `run_steps` has returned."""
    for each in opened:
        if each.failed_in_step:
            clock.back_at(each.steps[-1])

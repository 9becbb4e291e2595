"""Holds: each from a write's answer to the end of the branch or local transaction that has its locks."""

from dataclasses import dataclass

import numpy as np

from coordinators.engines import traits
from coordinators.marks import BATCHED, Mark
from harness.analysis.audit.arrays import CONFIRM, Bools, Events, Floats, Ints, TrialArrays, positions, take
from harness.analysis.measures.branches import Branches
from harness.analysis.measures.ordered import Ordered


@dataclass(frozen=True)
class Holds:
    op: Ints
    step: Ints
    verb: Ints
    store: Ints
    start_s: Floats
    end_s: Floats
    bounded: Bools
    open: Bools


def timed(arrays: TrialArrays) -> bool:
    """Whether the system recorded the answers to its statements. Version 0.1 did not."""
    answers = arrays.events(Mark.READ, Mark.WROTE, Mark.RELEASED, Mark.APPLIED)
    ours = take(arrays.counted, answers["op_id"], False)
    return bool((ours & (~answers.marked(Mark.APPLIED) | (answers["value"] > 0))).any())


def in_one_trip(arrays: TrialArrays, store: Ints) -> Bools:
    """Where a write and its commit are sent together."""
    engines = arrays.trial.engines
    scripted = [traits(engines.get(name, "")).language == "lua" for name in arrays.stores]
    return take(np.array(scripted, bool), store, False)


def holds(arrays: TrialArrays, branches: Branches) -> Holds:
    writes = _writes(arrays, branches)
    start_s, transaction = writes["t_s"], _transaction(arrays, writes)
    ends = arrays.events(Mark.APPLIED, Mark.COMMITTED, Mark.RELEASED)
    ended_s = ends["t_s"]
    end_s = take(ended_s, Ordered(_transaction(arrays, ends), ended_s).first_from(transaction, start_s))

    # A server rolls back when a session ends. What the restarted process recorded is another try.
    killed_s, lifted_s = _next_kill(arrays, writes)
    bounded = ~np.isnan(killed_s) & ~(end_s <= lifted_s)
    end_s = np.where(bounded, killed_s, end_s)
    still_open = np.isnan(end_s)

    if len(branches.op):  # a prepared branch outlives its session
        prepared = _of_branches(arrays, branches)
        branch = Ordered(prepared, np.zeros(len(prepared))).first_from(transaction, np.zeros(len(start_s)))
        found = branch >= 0
        end_s[found] = branches.end_s[branch[found]]
        bounded[found], still_open[found] = branches.end_bounded[branch[found]], branches.open[branch[found]]
    end_s = np.fmax(start_s, np.where(still_open, arrays.trial.end_s, end_s))
    return Holds(
        writes["op_id"], writes["step"], writes["verb"], writes["store"], start_s, end_s, bounded, still_open
    )


def _writes(arrays: TrialArrays, branches: Branches) -> Events:
    events = arrays.events(Mark.WROTE, Mark.APPLY_SENT, Mark.PREPARE_SENT)
    events = events.where(events.action >= 0)
    changes = arrays.writes[arrays.kind[events["op_id"]], events["step"]] | (events["verb"] == CONFIRM)
    at_once = events.marked(Mark.APPLY_SENT) & in_one_trip(arrays, events["store"])
    # A write that went with its prepare, whose answer never came, has still left its locks with the branch.
    unanswered = events.marked(Mark.PREPARE_SENT) & (events["value"] == BATCHED)
    transaction = _transaction(arrays, events)
    unanswered &= np.isin(transaction, _of_branches(arrays, branches))
    unanswered &= ~np.isin(transaction, _transaction(arrays, arrays.events(Mark.PREPARED)))
    return events.where(events.marked(Mark.WROTE) | (changes & (at_once | unanswered)))


def _of_branches(arrays: TrialArrays, branches: Branches) -> Ints:
    return _branch(arrays, branches.attempt, branches.place % max(len(arrays.stores), 1))


def _transaction(arrays: TrialArrays, events: Events) -> Ints:
    """Odd for a branch. Even for a local transaction, which is known by its action."""
    attempt = events["attempt"]
    return np.where(attempt >= 0, _branch(arrays, attempt, events["store"]), 2 * events.action)


def _branch(arrays: TrialArrays, attempt: Ints, store: Ints) -> Ints:
    return 2 * (attempt.astype(np.int64) * len(arrays.stores) + store) + 1


def _next_kill(arrays: TrialArrays, events: Events) -> tuple[Floats, Floats]:
    """When the process that recorded each event was next killed, and when its restart began."""
    kills = [fault for fault in arrays.trial.faults if fault.crashes and fault.struck_s is not None]
    targets = [fault.target for fault in kills]
    struck_s = np.array([fault.struck_s for fault in kills], float)
    lifted_s = np.array([fault.lifted_s or arrays.trial.end_s for fault in kills], float)
    process = positions(arrays.history.events["process"].iloc[events.rows], targets)
    kill = Ordered(positions(targets, targets), lifted_s).first_from(process, events["t_s"])
    return take(struck_s, kill), take(lifted_s, kill)

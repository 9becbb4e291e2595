"""Waits for a store's locks, and the deadlocks that they form across stores.

A client sees only that its statements took long. They waited if another operation held their key
meanwhile: until that hold ended, and for no longer than they took beyond their usual time.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coordinators.marks import BATCHED, Mark
from harness.analysis.audit.arrays import OTHER, Bools, Floats, Ints, TrialArrays, take
from harness.analysis.measures.holds import Holds
from harness.analysis.measures.keys import Keys
from harness.analysis.measures.ordered import Ordered
from harness.analysis.summary import LockTimeouts

_SENDING = (Mark.STARTED, Mark.READ, Mark.WROTE)  # an action's next statements follow these at once
_ENDING = (Mark.WROTE, Mark.REFUSED, Mark.FAILED, Mark.LOCK_TIMEOUT)
_LONGEST_CHAIN = 64  # of operations that wait for each other; a longer one is taken to end in a cycle


@dataclass(frozen=True)
class Waits:
    """The statements that waited."""

    row: Ints  # of the event that ended them
    op: Ints
    store: Ints
    lock: Ints
    sent_s: Floats
    answered_s: Floats
    waited_s: Floats
    timed_out: Bools


class Holders:
    def __init__(self, holds: Holds, keys: Keys) -> None:
        self.holds = holds
        self.lock = keys.lock(holds.op, holds.step, holds.store)
        self._ordered = Ordered(self.lock, holds.start_s)

    def rival(self, op: Ints, lock: Ints, at_s: Floats) -> tuple[Ints, Floats]:
        """The last operation to take each lock before `at_s`, unless that is `op`, and when it let go."""
        hold = self._ordered.last_before(lock, at_s)
        hold[take(self.holds.op, hold, -1) == op] = -1
        return take(self.holds.op, hold, -1), take(self.holds.end_s, hold)


def lock_waits(arrays: TrialArrays, keys: Keys, holders: Holders) -> Waits:
    events = arrays.events(*_SENDING, *_ENDING, Mark.APPLY_SENT)
    events = events.where(~(events.marked(Mark.APPLY_SENT) & (events["value"] == BATCHED)))
    events = events.where(Ordered(events.action, events["t_s"]).order)
    action = events.action
    paired = (action[1:] == action[:-1]) & (action[1:] >= 0)
    first = np.flatnonzero(paired & events.marked(*_SENDING)[:-1] & events.marked(*_ENDING)[1:])
    sent, answers = events.where(first), events.where(first + 1)
    op, step, store = answers["op_id"], answers["step"], answers["store"]
    sent_s, answered_s, timed_out = sent["t_s"], answers["t_s"], answers.marked(Mark.LOCK_TIMEOUT)

    lock = keys.lock(op, step, store)
    free_s = np.where(timed_out, answered_s, holders.rival(op, lock, answered_s)[1])
    blocked, took_s = free_s > sent_s, answered_s - sent_s
    alike = (arrays.kind[op].astype(np.int64) * arrays.width + step) * OTHER + answers["verb"]
    unhindered_s = pd.Series(np.where(answers.marked(Mark.WROTE) & ~blocked, took_s, np.nan))
    usual_s = unhindered_s.groupby(2 * alike + sent.marked(Mark.STARTED)).transform("median").fillna(0)
    waited_s = np.fmin(free_s - sent_s, took_s - usual_s.to_numpy()).clip(0)
    return Waits(
        row=answers.rows[blocked],
        op=op[blocked],
        store=store[blocked],
        lock=lock[blocked],
        sent_s=sent_s[blocked],
        answered_s=answered_s[blocked],
        waited_s=waited_s[blocked],
        timed_out=timed_out[blocked],
    )


def lock_timeouts(arrays: TrialArrays, keys: Keys, holders: Holders, waits: Waits) -> LockTimeouts:
    """From each timeout, follows who was waiting for whom at that instant."""
    victim = np.flatnonzero(waits.timed_out & arrays.counted[waits.op])
    count, broke = len(victim), 0
    if not keys.texts:
        return LockTimeouts(count=count, broke_deadlock=None, behind_deadlock=None)
    waiting = Ordered(waits.op, waits.sent_s)
    wait, crossed = victim, np.zeros(count, bool)
    for _ in range(_LONGEST_CHAIN):
        if not len(victim):
            break
        now_s = waits.answered_s[victim]
        holder, until_s = holders.rival(waits.op[wait], waits.lock[wait], now_s)
        following = waiting.last_before(holder, now_s)
        blocked = (until_s >= now_s) & (take(waits.answered_s, following) >= now_s)
        crossed |= waits.store[following] != waits.store[wait]
        broke += int((blocked & crossed & (following == victim)).sum())
        onward = blocked & (following != victim)
        victim, wait, crossed = victim[onward], following[onward], crossed[onward]
    return LockTimeouts(count=count, broke_deadlock=broke, behind_deadlock=int(crossed.sum()))

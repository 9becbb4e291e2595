"""In doubt: from an attempt's first branch prepared to its last branch finished."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coordinators.marks import Mark
from harness.analysis.audit.arrays import (
    Bools,
    Events,
    Floats,
    Ints,
    TrialArrays,
    earliest,
    find,
    latest,
    not_before,
    positions,
    take,
)

_ANSWERS = (Mark.COMMITTED, Mark.ROLLED_BACK)
_ABSENCES = (Mark.GONE, Mark.UNLISTED)
_SAME_SCAN_S = 0.001


@dataclass(frozen=True)
class Branches:
    """The branches that were shown to be prepared."""

    op: Ints
    attempt: Ints
    place: Ints
    start_s: Floats
    end_s: Floats
    bounded: Bools  # at either end
    end_bounded: Bools
    open: Bools


@dataclass(frozen=True)
class Spans:
    """Intervals of operations. Those of one operation do not overlap."""

    op: Ints
    start_s: Floats
    end_s: Floats


class _Candidates:
    """Every branch that may have been prepared, and its events."""

    def __init__(self, arrays: TrialArrays) -> None:
        self.arrays = arrays
        self.stores = max(len(arrays.stores), 1)
        events = arrays.events(Mark.PREPARE_SENT, Mark.PREPARED, Mark.LISTED)
        keys = self.key(events["attempt"], events["store"])
        self.keys = np.unique(keys[keys >= 0])
        self.size = len(self.keys)
        self.attempt, self.store = np.divmod(self.keys, self.stores)
        owner = np.full(len(arrays.attempts) + 1, -1, np.int32)
        np.maximum.at(owner, events["attempt"], events["op_id"])
        self.op = owner[self.attempt]
        self.place = arrays.place(self.op, self.store)

    def key(self, attempt: Ints, store: Ints) -> Ints:
        return np.where((attempt >= 0) & (store >= 0), attempt.astype(np.int64) * self.stores + store, -1)

    def of(self, events: Events) -> Ints:
        return find(self.keys, self.key(events["attempt"], events["store"]))

    def first(self, *marks: Mark, after: Floats | None = None) -> Floats:
        events = self.arrays.events(*marks)
        index, times = self.of(events), events["t_s"]
        return earliest(self.size, index, times if after is None else not_before(times, take(after, index)))

    def last(self, *marks: Mark) -> Floats:
        last = np.full(self.size, np.nan)
        for mark in marks:  # one at a time, to bound memory
            events = self.arrays.events(mark)
            last = np.fmax(last, latest(self.size, self.of(events), events["t_s"]))
        return last

    def still_prepared(self) -> Bools:
        left = self.arrays.trial.evidence.prepared
        attempts = positions([branch.attempt for branch in left], self.arrays.attempts)
        stores = positions([branch.store for branch in left], self.arrays.stores)
        return np.isin(self.keys, self.key(attempts, stores))


def branches(arrays: TrialArrays) -> Branches:
    found = _Candidates(arrays)
    sent, prepared, listed = (found.first(m) for m in (Mark.PREPARE_SENT, Mark.PREPARED, Mark.LISTED))
    known = np.fmin(prepared, listed)
    # A listing is stamped when its scan began, which can be before the branch was even sent.
    sure = np.fmax(sent, np.fmin(prepared, _next_scan(found, listed - _SAME_SCAN_S)))
    start = np.where(np.isnan(prepared), np.where(np.isnan(sent), listed, sent), sure)
    alive = np.fmax(start, found.last(Mark.LISTED))
    answered = found.first(*_ANSWERS, after=alive)
    still_open = found.still_prepared()
    shown = (~np.isnan(known) | ~np.isnan(answered) | still_open) & (found.op >= 0)

    end = np.fmin(answered, found.first(*_ABSENCES, after=alive))
    end = np.fmin(end, _seen_committed(found, alive))
    # No scan that began after `alive` listed the branch.
    end = np.fmin(end, _next_scan(found, np.where(np.isnan(answered), alive, np.inf)))
    end = np.fmax(start, np.where(still_open | np.isnan(end), arrays.trial.end_s, end))
    end_bounded = np.isnan(answered) & ~still_open
    return Branches(
        op=found.op[shown],
        attempt=found.attempt[shown],
        place=found.place[shown],
        start_s=start[shown],
        end_s=end[shown],
        bounded=(np.isnan(prepared) | end_bounded)[shown],
        end_bounded=end_bounded[shown],
        open=still_open[shown],
    )


def _seen_committed(found: _Candidates, alive: Floats) -> Floats:
    seen = found.arrays.events(Mark.SEEN)
    seen_s = take(earliest(found.arrays.places, seen.place, seen["t_s"]), found.place)
    return np.where(seen_s >= np.maximum(found.first(Mark.COMMIT_SENT), alive), seen_s, np.nan)


def _next_scan(found: _Candidates, after_s: Floats) -> Floats:
    """The soonest end of a whole scan of each branch's store that began after its `after_s`."""
    scans = found.arrays.events(Mark.SCANNED)
    ended = np.full(found.size, np.nan)
    if not len(scans):
        return ended
    for store in range(found.stores):
        here, mine = scans["store"] == store, found.store == store
        end_s = scans["t_s"][here]
        # A scan's length is saved as a float32. Its own listings must not seem to come before it.
        began_s = end_s - scans["value"][here].astype(float) * (1 + 1e-6) - 1e-6
        order = np.argsort(began_s)
        soonest_end_s = np.minimum.accumulate(end_s[order][::-1])[::-1]
        ended[mine] = take(soonest_end_s, np.searchsorted(began_s[order], after_s[mine], "right"))
    return ended


def in_doubt(found: Branches) -> Spans:
    _, first, attempt = np.unique(found.attempt, return_index=True, return_inverse=True)
    op = found.op[first]
    start = earliest(len(op), attempt, found.start_s)
    end = latest(len(op), attempt, found.end_s)
    order = np.lexsort((start, op))
    op, start, end = op[order], start[order], end[order]
    covered_until = pd.Series(end).groupby(op).cummax().groupby(op).shift().to_numpy()
    start = np.fmax(start, covered_until)
    return Spans(op, start, np.fmax(start, end))

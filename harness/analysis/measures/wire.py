"""The measures of each operation, from its database connections alone.

The wire shows transactions, and not steps. A measure that would lack some of them is missing as a whole:
its longest time could be among those.
"""

import numpy as np

from coordinators.marks import Mark
from harness.analysis.audit.arrays import (
    Bools,
    Events,
    Floats,
    TrialArrays,
    earliest,
    latest,
    take,
    tally,
)
from harness.analysis.audit.audit import NO_EFFECT, Audit
from harness.analysis.measures.branches import Branches, Spans
from harness.analysis.measures.times import (
    Times,
    TrialTimes,
    reply,
    settling,
    time_exposed,
    time_in_doubt,
    unmeasured,
)

_NO_SPANS = Spans(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))


def measure_wire(arrays: TrialArrays, audit: Audit, branches: Branches) -> TrialTimes:
    shown = _shown(arrays)
    doubt, doubt_spans = time_in_doubt(arrays, branches)
    exposed, exposed_spans, shown_s = _exposed(arrays, audit, shown)
    settle, settled_s = _settle(arrays, audit, branches, shown_s, exposed.bounded)
    found = {"settle": settle, "in_doubt": doubt, "exposed": exposed, "locked": _locked(arrays, branches)}
    missing = set[str]()
    if not _all_tied(arrays, audit, shown):
        missing |= {"settle", "exposed", "locked"}
        exposed_spans, settled_s = _NO_SPANS, np.full(arrays.size, np.nan)
    if (arrays.events(Mark.PREPARED)["op_id"] < 0).any():
        missing.add("in_doubt")
        doubt_spans = _NO_SPANS
    by_name = {"reply": reply(arrays), **found, **dict.fromkeys(missing, unmeasured(arrays))}
    return TrialTimes(by_name, settled_s, settled_s, doubt_spans, exposed_spans, frozenset(missing))


def _shown(arrays: TrialArrays) -> Events:
    """Under load. An API store says itself when it committed."""
    events = arrays.events(Mark.SHOWN, Mark.SERVED)
    call = take(arrays.kind, events["op_id"], -1), events["step"]
    return events.where(
        (events.marked(Mark.SHOWN) | (arrays.writes & arrays.own)[call]) & (events["t_s"] >= 0)
    )


def _all_tied(arrays: TrialArrays, audit: Audit, shown: Events) -> bool:
    """Whether each change that stands was seen to commit, and each that was seen had an operation."""
    changes = audit.changes
    due = (arrays.writes & arrays.own)[changes.kind, changes.step] & arrays.counted[changes.op]
    places = arrays.place(changes.op, arrays.step_store[changes.kind, changes.step])[due]
    # One change that does not stand was undone by another, out of sight.
    once = (tally(arrays.size, shown["op_id"]) == 1) & arrays.any_of(shown["op_id"][shown["value"] == 0])
    if (once & (audit.effect == NO_EFFECT) & ~audit.unfinished).any():
        return False
    return bool(len(shown) and (shown["op_id"] >= 0).all() and np.isin(places, shown.place).all())


def _exposed(arrays: TrialArrays, audit: Audit, shown: Events) -> tuple[Times, Spans, Floats]:
    """Also when each operation last changed anything."""
    op, unsure_s = shown["op_id"], shown["value"].astype(float)
    start, last = earliest(arrays.size, op, shown["t_s"] - unsure_s), latest(arrays.size, op, shown["t_s"])
    commits, bounded = tally(arrays.size, op), arrays.any_of(op[unsure_s > 0])
    return *time_exposed(arrays, audit, start, last, commits, bounded), last


def _settle(
    arrays: TrialArrays, audit: Audit, branches: Branches, shown_s: Floats, bounded: Bools
) -> tuple[Times, Floats]:
    final, still_open = settling(arrays, audit, branches, shown_s)
    bounded = (bounded | arrays.any_of(branches.op[branches.end_bounded])) & ~still_open
    return Times(np.maximum(final - arrays.scheduled_s, 0) * 1000, bounded, still_open), final


def _locked(arrays: TrialArrays, branches: Branches) -> Times:
    held = arrays.events(Mark.HELD)
    op, noted_s = held["op_id"], held["t_s"]
    by_attempt = np.full(len(arrays.attempts), -1)
    by_attempt[branches.attempt] = np.arange(len(branches.attempt))
    branch = take(by_attempt, held["attempt"], -1)
    held_s = np.fmax(noted_s, take(branches.end_s, branch)) - noted_s + held["value"]
    bounded, still_open = (take(flags, branch, False) for flags in (branches.end_bounded, branches.open))
    return Times(
        latest(arrays.size, op, held_s) * 1000, arrays.any_of(op[bounded]), arrays.any_of(op[still_open])
    )

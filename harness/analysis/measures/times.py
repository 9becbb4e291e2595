"""The measures of each operation: reply, settle, in doubt, exposed and locked."""

from dataclasses import dataclass

import numpy as np

from harness.analysis.audit.arrays import (
    ABORTED,
    CONFIRM,
    UNKNOWN,
    Bools,
    Floats,
    Ints,
    TrialArrays,
    earliest,
    latest,
    tally,
)
from harness.analysis.audit.audit import Audit
from harness.analysis.measures.branches import Branches, Spans, in_doubt
from harness.analysis.measures.holds import Holds
from harness.analysis.measures.visibility import Visibility

MEASURES = ("reply", "settle", "in_doubt", "exposed", "locked")


@dataclass(frozen=True)
class Times:
    """By operation; NaN where it has no sample."""

    ms: Floats
    bounded: Bools  # an answer is missing, so the time is an upper bound
    open: Bools  # it had not ended when the trial did, so the time is its age then


@dataclass(frozen=True)
class TrialTimes:
    by_name: dict[str, Times]
    settled_s: Floats
    finished_s: Floats  # after_commit steps too
    in_doubt: Spans
    exposed: Spans
    missing: frozenset[str] = frozenset()  # the measures that could not be taken, and so have no sample


def measure(
    arrays: TrialArrays, audit: Audit, branches: Branches, visible: Visibility, holds: Holds | None
) -> TrialTimes:
    doubt, doubt_spans = time_in_doubt(arrays, branches)
    exposed, exposed_spans = _exposed(arrays, audit, visible)
    settle, settled_s = _settle(arrays, audit, branches, visible)
    by_name = dict(
        zip(MEASURES, (reply(arrays), settle, doubt, exposed, _locked(arrays, holds)), strict=True)
    )
    finished_s = np.fmax(settled_s, latest(arrays.size, audit.changes.op, visible.by_s))
    return TrialTimes(
        by_name, settled_s, finished_s, doubt_spans, exposed_spans, frozenset([] if holds else ["locked"])
    )


def time_in_doubt(arrays: TrialArrays, branches: Branches) -> tuple[Times, Spans]:
    spans = in_doubt(branches)
    total_s = np.bincount(spans.op, spans.end_s - spans.start_s, arrays.size)
    return Times(
        np.where(tally(arrays.size, spans.op) > 0, total_s * 1000, np.nan),
        tally(arrays.size, branches.op[branches.bounded]) > 0,
        tally(arrays.size, branches.op[branches.open]) > 0,
    ), spans


def reply(arrays: TrialArrays) -> Times:
    waited_s = arrays.answered_s - arrays.scheduled_s
    failed = (arrays.outcome == UNKNOWN) | (arrays.outcome == ABORTED) | np.isnan(waited_s)
    waited_s = np.where(failed & ~arrays.stranger, np.fmax(waited_s, arrays.trial.timeout_s), waited_s)
    never = np.zeros(arrays.size, bool)
    return Times(waited_s * 1000, never, never)


def unmeasured(arrays: TrialArrays) -> Times:
    return Times(np.full(arrays.size, np.nan), np.zeros(arrays.size, bool), np.zeros(arrays.size, bool))


def _locked(arrays: TrialArrays, holds: Holds | None) -> Times:
    if holds is None:
        return unmeasured(arrays)
    held_s = holds.end_s - holds.start_s
    longest_s = latest(arrays.size, holds.op, held_s)
    bounded = tally(arrays.size, holds.op[holds.bounded & (held_s == longest_s[holds.op])]) > 0
    return Times(longest_s * 1000, bounded, tally(arrays.size, holds.op[holds.open]) > 0)


def _exposed(arrays: TrialArrays, audit: Audit, visible: Visibility) -> tuple[Times, Spans]:
    changes = audit.changes
    shows = arrays.writes[changes.kind, changes.step] | (changes.verb == CONFIRM)
    shows &= arrays.own[changes.kind, changes.step]
    op, from_s, by_s = changes.op[shows], visible.from_s[shows], visible.by_s[shows]
    start, end = earliest(arrays.size, op, from_s), latest(arrays.size, op, by_s)
    at_edge = (from_s == start[op]) | ((by_s == end[op]) & ~audit.unfinished[op])
    commits = np.bincount(op, changes.rows[shows], arrays.size)
    if arrays.trial.prepares:  # all of an operation's steps in one store share a commit
        store = arrays.step_store[changes.kind, changes.step][shows].astype(float)
        one_store = earliest(arrays.size, op, store) == latest(arrays.size, op, store)
        commits = np.where(one_store, latest(arrays.size, op, changes.rows[shows].astype(float)), commits)
    return time_exposed(
        arrays, audit, start, end, commits, arrays.any_of(op[visible.bounded[shows] & at_edge])
    )


def time_exposed(
    arrays: TrialArrays, audit: Audit, start: Floats, end: Floats, commits: Floats | Ints, bounded: Bools
) -> tuple[Times, Spans]:
    """From each operation's first and last visible change."""
    still_open = audit.unfinished & ~np.isnan(start)
    # One commit is never half done, however little is known of its time.
    single = (commits == 1) & ~still_open
    end = np.fmax(start, np.select([still_open, single], [arrays.trial.end_s, start], end))
    changed = np.flatnonzero(~np.isnan(start))
    measure = Times((end - start) * 1000, bounded & ~single, still_open)
    return measure, Spans(changed, start[changed], end[changed])


def _settle(
    arrays: TrialArrays, audit: Audit, branches: Branches, visible: Visibility
) -> tuple[Times, Floats]:
    own = arrays.own[audit.changes.kind, audit.changes.step]
    op, by_s = audit.changes.op[own], visible.by_s[own]
    final, still_open = settling(arrays, audit, branches, latest(arrays.size, op, by_s))
    bounded = arrays.any_of(op[visible.bounded[own] & (by_s == final[op])])
    bounded |= arrays.any_of(branches.op[branches.end_bounded & (branches.end_s == final[branches.op])])
    return Times(np.maximum(final - arrays.scheduled_s, 0) * 1000, bounded & ~still_open, still_open), final


def settling(
    arrays: TrialArrays, audit: Audit, branches: Branches, changed_s: Floats
) -> tuple[Floats, Bools]:
    """Given each operation's last change: when it was final, and whether the trial ended first."""
    final = np.where(np.isnan(changed_s) & (arrays.outcome != UNKNOWN), arrays.answered_s, changed_s)
    final = np.fmax(final, latest(arrays.size, branches.op, branches.end_s))
    still_open = audit.unfinished & ~arrays.stranger
    return np.where(still_open, arrays.trial.end_s, final), still_open

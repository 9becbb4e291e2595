"""The four measures of each operation: reply, settle, in doubt and exposed."""

from dataclasses import dataclass

import numpy as np

from harness.analysis.arrays import (
    ABORTED,
    CONFIRM,
    UNKNOWN,
    Bools,
    Coded,
    Floats,
    earliest,
    latest,
    tally,
)
from harness.analysis.audit import Audit
from harness.analysis.branches import Branches, Spans, in_doubt
from harness.analysis.visibility import Visibility

MEASURES = ("reply", "settle", "in_doubt", "exposed")


@dataclass(frozen=True)
class Measure:
    """By operation; NaN where it has no sample."""

    ms: Floats
    bounded: Bools  # an answer is missing, so the time is an upper bound
    open: Bools  # it had not ended when the trial did, so the time is its age then


@dataclass(frozen=True)
class Measures:
    by_name: dict[str, Measure]
    settled_s: Floats
    finished_s: Floats  # after_commit steps too
    in_doubt: Spans
    exposed: Spans


def measure(coded: Coded, audit: Audit, branches: Branches, visible: Visibility) -> Measures:
    doubt_spans = in_doubt(branches)
    doubt = Measure(
        _total_ms(coded, doubt_spans),
        tally(coded.size, branches.op[branches.bounded]) > 0,
        tally(coded.size, branches.op[branches.open]) > 0,
    )
    exposed, exposed_spans = _exposed(coded, audit, visible)
    settle, settled_s = _settle(coded, audit, branches, visible)
    by_name = dict(zip(MEASURES, (_reply(coded), settle, doubt, exposed), strict=True))
    finished_s = np.fmax(settled_s, latest(coded.size, audit.changes.op, visible.by_s))
    return Measures(by_name, settled_s, finished_s, doubt_spans, exposed_spans)


def _total_ms(coded: Coded, spans: Spans) -> Floats:
    total_s = np.bincount(spans.op, spans.end_s - spans.start_s, coded.size)
    return np.where(tally(coded.size, spans.op) > 0, total_s * 1000, np.nan)


def _reply(coded: Coded) -> Measure:
    waited_s = coded.answered_s - coded.scheduled_s
    failed = (coded.outcome == UNKNOWN) | (coded.outcome == ABORTED) | np.isnan(waited_s)
    waited_s = np.where(failed & ~coded.stranger, np.fmax(waited_s, coded.trial.timeout_s), waited_s)
    never = np.zeros(coded.size, bool)
    return Measure(waited_s * 1000, never, never)


def _exposed(coded: Coded, audit: Audit, visible: Visibility) -> tuple[Measure, Spans]:
    changes = audit.changes
    shows = coded.writes[changes.kind, changes.step] | (changes.verb == CONFIRM)
    shows &= coded.own[changes.kind, changes.step]
    op, from_s, by_s = changes.op[shows], visible.from_s[shows], visible.by_s[shows]
    start, end = earliest(coded.size, op, from_s), latest(coded.size, op, by_s)
    still_open = audit.unfinished & ~np.isnan(start)
    # One commit is never half done, however little is known of its time.
    single = (np.bincount(op, changes.rows[shows], coded.size) == 1) & ~still_open
    at_edge = (from_s == start[op]) | ((by_s == end[op]) & ~still_open[op])
    bounded = (tally(coded.size, op[visible.bounded[shows] & at_edge]) > 0) & ~single
    end = np.fmax(start, np.select([still_open, single], [coded.trial.end_s, start], end))
    changed = np.flatnonzero(~np.isnan(start))
    return Measure((end - start) * 1000, bounded, still_open), Spans(changed, start[changed], end[changed])


def _settle(coded: Coded, audit: Audit, branches: Branches, visible: Visibility) -> tuple[Measure, Floats]:
    own = coded.own[audit.changes.kind, audit.changes.step]
    op, by_s = audit.changes.op[own], visible.by_s[own]
    final = latest(coded.size, op, by_s)
    final = np.where(np.isnan(final) & (coded.outcome != UNKNOWN), coded.answered_s, final)
    final = np.fmax(final, latest(coded.size, branches.op, branches.end_s))
    still_open = audit.unfinished & ~coded.stranger
    final = np.where(still_open, coded.trial.end_s, final)
    bounded = tally(coded.size, op[visible.bounded[own] & (by_s == final[op])]) > 0
    last_branch = branches.end_bounded & (branches.end_s == final[branches.op])
    bounded |= tally(coded.size, branches.op[last_branch]) > 0
    settle_ms = np.maximum(final - coded.scheduled_s, 0) * 1000
    return Measure(settle_ms, bounded & ~still_open, still_open), final

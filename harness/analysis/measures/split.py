"""Where an operation's reply time went.

Its events, from every process, cut the time from its scheduled start to its answer into stretches.
Each stretch goes to one part, so the parts add up, and work done side by side counts once.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median_low
from typing import NamedTuple

import numpy as np

from coordinators.marks import BATCHED, Mark
from coordinators.messaging import follow_ups
from harness.analysis.audit.arrays import ABORTED, UNKNOWN, Floats, Ints, TrialArrays
from harness.analysis.measures.holds import Holds, in_one_trip
from harness.analysis.measures.keys import Keys
from harness.analysis.measures.waits import Waits
from harness.analysis.summary import PARTS, Split, TimeSplit

_TYPICAL, _SLOW = (0.45, 0.55), (0.985, 0.995)
_MOST = 200  # operations in each

# Each of these ends a stretch of its part.
_ENDS = {
    **dict.fromkeys((Mark.READ, Mark.WROTE, Mark.REFUSED, Mark.APPLY_SENT), "steps"),
    **dict.fromkeys((Mark.FAILED, Mark.LOCK_TIMEOUT), "steps"),
    **dict.fromkeys((Mark.APPLIED, Mark.RECORDED, Mark.RELEASED), "commit"),
    **dict.fromkeys((Mark.COMMITTED, Mark.ROLLED_BACK, Mark.GONE), "commit"),
    **dict.fromkeys((Mark.LOCK_HELD, Mark.LOCK_MISSED), "lock_wait"),
    **dict.fromkeys((Mark.LOCK_RELEASED, Mark.LOCK_LOST, Mark.LOCK_CHECKED), "rest"),
    Mark.PREPARED: "prepare",
    Mark.PUBLISHED: "messages",
}
# These say how long their own part took, if at all. What came before that is a gap.
_STARTS = dict.fromkeys((Mark.STARTED, Mark.OPENED, Mark.DELAYED), "steps") | {Mark.LOCK_ASKED: "lock_wait"}
_TIMED = {**_STARTS, Mark.LOGGED: "log", Mark.LOG_READ: "log"}
_SENDS = {Mark.PREPARE_SENT: "prepare", Mark.COMMIT_SENT: "commit", Mark.ROLLBACK_SENT: "commit"}
_MARKS = (*_ENDS, *_TIMED, *_SENDS, Mark.COUNTED, Mark.NOT_SERIALIZED)

_CALL_ENDS = (Mark.APPLIED, Mark.REFUSED, Mark.FAILED)
_CALL = Mark.CALLED  # stands for whichever of those ended a call to an API store

_BRANCH_ANSWERS = (Mark.PREPARED, Mark.COMMITTED, Mark.ROLLED_BACK)
_DURABLE = (*_BRANCH_ANSWERS, Mark.APPLIED, Mark.RECORDED, Mark.LOGGED)
_ONE_TRIP = {
    *(*_BRANCH_ANSWERS, Mark.GONE, Mark.LOGGED, Mark.PUBLISHED),
    *(Mark.LOCK_RELEASED, Mark.LOCK_LOST, _CALL),
}


class _Event(NamedTuple):
    t_s: float
    mark: Mark
    value: float
    free_s: float  # when its wait for a lock ended; NaN with none
    one_trip: bool  # its store takes a step and its commit together
    api: bool  # it is about an API store


@dataclass
class Path:
    """One operation's way to its reply."""

    parts_ms: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PARTS, 0.0))
    round_trips: int = 0
    fsyncs: int = 0


def time_split(
    arrays: TrialArrays, reply_ms: Floats, keys: Keys, holds: Holds, waits: Waits
) -> TimeSplit | None:
    ranked = np.flatnonzero(arrays.counted & arrays.in_window)
    if not len(ranked):
        return None
    ranked = ranked[np.argsort(reply_ms[ranked], kind="stable")]
    typical, slow = _between(ranked, *_TYPICAL), _between(ranked, *_SLOW)
    found = paths(arrays, reply_ms, waits, np.union1d(typical, slow))

    def split(ops: Ints) -> Split:
        chosen = [found[op] for op in ops.tolist()]
        parts_ms = {name: round(fmean(path.parts_ms[name] for path in chosen), 3) for name in PARTS}
        return Split(
            operations=len(ops),
            failed=int(np.isin(arrays.outcome[ops], (ABORTED, UNKNOWN)).sum()),
            reply_ms=round(sum(parts_ms.values()), 3),
            parts_ms=parts_ms,
            round_trips=median_low(path.round_trips for path in chosen),
            fsyncs=median_low(path.fsyncs for path in chosen),
        )

    unkeyed = (keys.text[holds.op, holds.step] < 0) & arrays.counted[holds.op]
    unkeyed &= ~in_one_trip(arrays, holds.store)
    steps = np.zeros_like(arrays.own)
    steps[arrays.kind[holds.op[unkeyed]], holds.step[unkeyed]] = True
    names = (arrays.trial.kinds[kind].steps[step].name for kind, step in np.argwhere(steps & arrays.own))
    return TimeSplit(typical=split(typical), slow=split(slow), unkeyed_steps=list(dict.fromkeys(names)))


def _between(ranked: Ints, low: float, high: float) -> Ints:
    first, last = (math.ceil(round(share * len(ranked), 6)) - 1 for share in (low, high))
    places: Ints = np.linspace(first, last, min(last - first + 1, _MOST)).round().astype(int)
    return ranked[places]


def paths(arrays: TrialArrays, reply_ms: Floats, waits: Waits, ops: Ints) -> dict[int, Path]:
    found = {}
    for op, marked in _events(arrays, waits, ops).items():
        path = found[op] = Path()
        events = [event for event in marked if event.mark is not Mark.NOT_SERIALIZED]
        lost = [(each.t_s - each.value, each.t_s) for each in marked if each.mark is Mark.NOT_SERIALIZED]
        at_s = arrays.scheduled_s[op]
        answered_s = np.fmax(at_s, arrays.answered_s[op])
        before = [event for event in events if event.t_s <= answered_s]
        # What was under way when a client gave up shows only in a later event.
        known = events if arrays.outcome[op] == UNKNOWN else before
        for part, until_s in (("waiting", arrays.sent_s[op]), *_stretches(known, answered_s)):
            if (until_s := min(until_s, answered_s)) > at_s:
                overlaps_s = (max(0, min(until_s, end_s) - max(at_s, began_s)) for began_s, end_s in lost)
                lost_s = min(sum(overlaps_s), until_s - at_s)
                path.parts_ms[part] += 1000 * (until_s - at_s - lost_s)
                path.parts_ms["serialization"] += 1000 * lost_s
                at_s = until_s
        # A failure counts as the timeout, however soon it came.
        path.parts_ms["rest"] += max(0, reply_ms[op] - sum(path.parts_ms.values()))
        path.round_trips, path.fsyncs = _counts(before)
    return found


def _events(arrays: TrialArrays, waits: Waits, ops: Ints) -> dict[int, list[_Event]]:
    """In order of time, without those of after_commit steps, for which no client waits."""
    events = arrays.events(*_MARKS)
    events = events.where(np.isin(events["op_id"], ops))
    # What was sent with the last statements only begins when they end.
    events = events.where(~(events.marked(Mark.APPLY_SENT, *_SENDS) & (events["value"] == BATCHED)))
    events = events.where(np.argsort(events["t_s"], kind="stable"))
    step = events["step"].clip(max=arrays.width - 1)
    follow_up = (step >= 0) & ~arrays.own[arrays.kind[events["op_id"]], step]
    follow_up |= arrays.history.events["point"].iloc[events.rows] == f"before-publish-{follow_ups.TYPE}"
    events = events.where(~np.asarray(follow_up))
    mine = np.isin(waits.op, ops)
    free_s = dict(zip(waits.row[mine].tolist(), (waits.sent_s + waits.waited_s)[mine].tolist(), strict=True))
    columns = (
        events["t_s"].tolist(),
        map(Mark, arrays.history.events["mark"].iloc[events.rows]),
        events["value"].tolist(),
        (free_s.get(row, math.nan) for row in events.rows.tolist()),
        in_one_trip(arrays, events["store"]).tolist(),
        np.isin(
            events["store"], [n for n, name in enumerate(arrays.stores) if name in arrays.trial.apis]
        ).tolist(),
    )
    found: dict[int, list[_Event]] = {op: [] for op in ops.tolist()}
    for op, event in zip(events["op_id"].tolist(), map(_Event, *columns), strict=True):
        found[op].append(event)
    return {op: _with_whole_calls(own) for op, own in found.items()}


def _with_whole_calls(events: Sequence[_Event]) -> list[_Event]:
    """Leaves out what happened during a call, such as a resend: the operation was waiting for the call."""
    kept: list[_Event] = []
    sent = 0  # how many were kept when the call under way was sent
    for event in events:
        if event.api and sent and event.mark in _CALL_ENDS:
            kept[sent:], sent = [event._replace(mark=_CALL)], 0
            continue
        kept.append(event)
        if event.api and event.mark in (Mark.STARTED, Mark.APPLY_SENT):  # a killed caller records no end
            sent = len(kept) * (event.mark is Mark.APPLY_SENT)
    return kept


def _stretches(events: Sequence[_Event], answered_s: float) -> Iterator[tuple[str, float]]:
    """Each part with the time until which it lasts. One that would end before it began is empty."""
    previous: Mark | None = None
    for t_s, mark, value, free_s, one_trip, _ in events:
        if mark is Mark.COUNTED:
            continue
        if previous is None:
            yield "waiting", t_s - value * (mark in _TIMED)
        if mark in _TIMED:
            yield _gap(previous, mark), t_s - value
            yield _TIMED[mark], t_s
        elif mark in _SENDS:
            yield _SENDS[mark] if previous is mark else "rest", t_s
        elif mark is _CALL:
            yield "api", t_s
        elif mark is Mark.FAILED and previous is Mark.APPLY_SENT:
            yield "commit", t_s
        elif (mark is Mark.RELEASED and previous in _STARTS) or (mark is Mark.APPLIED and one_trip):
            yield "steps", t_s
        else:
            yield "lock_wait", free_s
            yield _ENDS[mark], t_s
        previous = mark
    yield "messages" if previous is Mark.PUBLISHED else "rest", answered_s


def _gap(previous: Mark | None, mark: Mark) -> str:
    if previous is Mark.PUBLISHED:
        return "messages"
    return "waiting" if mark in _STARTS else "rest"


def _counts(events: Sequence[_Event]) -> tuple[int, int]:
    """Round trips and fsyncs. Branches that answer with no sending between them worked side by side."""
    round_trips = fsyncs = 0
    previous = None
    for event in events:
        if event.mark in (Mark.READ, Mark.WROTE) and not event.value:  # they went with a commit or prepare
            continue
        if not (event.mark in _BRANCH_ANSWERS and event.mark is previous):
            round_trips += 1 if event.mark in _ONE_TRIP else int(event.value) * (event.mark in _ENDS)
            fsyncs += event.mark in _DURABLE
        previous = event.mark
    own_count = sum(int(event.value) for event in events if event.mark is Mark.COUNTED)
    return own_count or round_trips, fsyncs

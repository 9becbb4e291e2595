"""When each witnessed action became visible in its store."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coordinators.marks import Mark
from harness.analysis.audit.arrays import (
    CONFIRM,
    DO,
    UNKNOWN,
    Bools,
    Floats,
    Ints,
    TrialArrays,
    earliest,
    find,
    latest,
    not_before,
    take,
)
from harness.analysis.audit.audit import Changes
from harness.analysis.measures.branches import Branches


@dataclass(frozen=True)
class Visibility:
    """By change. The two times differ only where the commit's answer is missing, or it ran twice."""

    from_s: Floats
    by_s: Floats
    bounded: Bools


def visibility(arrays: TrialArrays, changes: Changes, branches: Branches) -> Visibility:
    size = len(changes.action)
    place = arrays.place(changes.op, arrays.step_store[changes.kind, changes.step])

    def of_action(mark: Mark) -> tuple[int, Ints, Floats]:
        events = arrays.events(mark)
        return size, find(changes.action, events.action), events["t_s"]

    def of_place(mark: Mark) -> Floats:
        events = arrays.events(mark)
        return take(earliest(arrays.places, events.place, events["t_s"]), place)

    answer, sent, seen = (earliest(*of_action(m)) for m in (Mark.APPLIED, Mark.APPLY_SENT, Mark.SEEN))
    # An API store says itself when it committed. Its answer comes later, if at all.
    answer = np.fmin(answer, earliest(*of_action(Mark.SERVED)))
    in_branch = arrays.own[changes.kind, changes.step] & np.isnan(answer) & np.isnan(sent)
    in_branch &= arrays.trial.prepares
    if in_branch.any():
        for times, mark in ((answer, Mark.COMMITTED), (sent, Mark.COMMIT_SENT), (seen, Mark.SEEN)):
            np.copyto(times, of_place(mark), where=in_branch)

    bounded = np.isnan(answer)
    from_s = np.fmin(answer, seen)
    by_s = from_s.copy()
    if (changes.rows > 1).any():
        served_s, answered_s = (latest(*of_action(mark)) for mark in (Mark.SERVED, Mark.APPLIED))
        last_s = np.where(np.isnan(served_s), answered_s, served_s)
        by_s = np.where(changes.rows > 1, np.fmax(by_s, last_s), by_s)
    if not bounded.any():
        return Visibility(from_s, by_s, bounded)

    lost = np.flatnonzero(bounded)
    op = changes.op[lost]
    began = sent[lost]
    for fallback in (earliest(*of_action(Mark.STARTED))[lost], arrays.scheduled_s[op]):
        began = np.where(np.isnan(began), fallback, began)
    last_try = np.fmax(began, latest(*of_action(Mark.APPLY_SENT))[lost])
    branch_end = take(latest(arrays.places, branches.place, branches.end_s), place[lost])
    _, index, repeated_s = of_action(Mark.DUPLICATE)
    index = find(lost, index)
    observations = (
        earliest(len(lost), index, not_before(repeated_s, take(last_try, index))),
        np.where(in_branch[lost], branch_end, _next_started(arrays, changes, lost, last_try)),
        np.where(arrays.outcome[op] == UNKNOWN, np.nan, arrays.answered_s[op]),
    )
    observed = np.fmin(seen[lost], arrays.trial.end_s)
    for times in observations:
        observed = np.fmin(observed, not_before(times, last_try))
    from_s[lost], by_s[lost] = np.fmin(began, observed), observed
    return Visibility(from_s, by_s, bounded)


def _next_started(arrays: TrialArrays, changes: Changes, lost: Ints, after_s: Floats) -> Floats:
    """When an action that comes later in the operation began. A redelivered earlier one proves nothing."""

    def rank(op: Ints, step: Ints, verb: Ints) -> Ints:
        step = step.clip(0, arrays.width - 1).astype(np.int32)
        follow_up = ~arrays.own[arrays.kind[op], step]
        return np.select(
            [follow_up, verb == DO, verb == CONFIRM],
            [4 * arrays.width, step, arrays.width + step],
            3 * arrays.width - step,
        )

    op = changes.op[lost]
    started = arrays.events(Mark.STARTED)
    near = np.isin(started["op_id"], op) & (started["verb"] >= 0)
    if not near.any():
        return np.full(len(lost), np.nan)
    others = pd.DataFrame({"op": started["op_id"][near], "t_s": started["t_s"][near]})
    others["next"] = rank(started["op_id"][near], started["step"][near], started["verb"][near])
    mine = pd.DataFrame({"op": op, "rank": rank(op, changes.step[lost], changes.verb[lost]), "s": after_s})
    pairs = mine.reset_index().merge(others, on="op")
    pairs = pairs[(pairs["next"] > pairs["rank"]) & (pairs["t_s"] >= pairs["s"])]
    return earliest(len(lost), pairs["index"].to_numpy(), pairs["t_s"].to_numpy())

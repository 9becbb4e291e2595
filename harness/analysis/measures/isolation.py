"""Possibly dirty reads and refusals: those that overlapped a write to their key that was later undone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coordinators.marks import Mark
from harness.analysis.audit.arrays import (
    DO,
    UNDO,
    Bools,
    Floats,
    Ints,
    TrialArrays,
    earliest,
    find,
    latest,
    not_before,
    take,
    tally,
)
from harness.analysis.audit.audit import Changes
from harness.analysis.measures.keys import Keys
from harness.analysis.measures.visibility import Visibility
from harness.analysis.summary import Isolation

_COLUMNS = ["op", "step", "start_s", "end_s"]


@dataclass(frozen=True)
class Dirty:
    read: Bools  # by operation
    refusal: Bools
    counts: Isolation | None  # None if no step declares a key


def possibly_dirty(arrays: TrialArrays, changes: Changes, visible: Visibility, keys: Keys) -> Dirty:
    keyed = np.zeros_like(arrays.own)
    for k, kind in enumerate(arrays.trial.kinds):
        keyed[k, : len(kind.steps)] = [step.key is not None for step in kind.steps]
    if not keyed.any():
        return Dirty(np.zeros(arrays.size, bool), np.zeros(arrays.size, bool), None)

    looks, undone = _looks(arrays, keyed), _undone(arrays, changes, visible, keyed)
    dirty = np.zeros(len(looks), bool)
    if len(looks) and len(undone):
        for steps in (looks, undone):
            steps["key"] = keys.text[steps["op"], steps["step"]]
        dirty = _overlapping(looks, undone[undone["key"] >= 0])
    op, refused = looks["op"].to_numpy(), looks["refused"].to_numpy()
    counts = {
        "reads": ~refused,
        "possibly_dirty_reads": dirty & ~refused,
        "refusals": refused,
        "possibly_dirty_refusals": dirty & refused,
    }
    return Dirty(
        tally(arrays.size, op[dirty & ~refused]) > 0,
        tally(arrays.size, op[dirty & refused]) > 0,
        Isolation(**{name: int(found.sum()) for name, found in counts.items()}),
    )


def _looks(arrays: TrialArrays, keyed: Bools) -> pd.DataFrame:
    """Each keyed step that read or was refused, over its last try."""
    started = arrays.events(Mark.STARTED)
    op, step, started_s, action = started["op_id"], started["step"], started["t_s"], started.action
    wanted = (action >= 0) & (started["verb"] == DO)
    place = arrays.kind[op[wanted]], step[wanted]
    was_refused = np.isin(action[wanted], arrays.events(Mark.REFUSED).action)
    wanted[wanted] = keyed[place] & (was_refused | ~arrays.writes[place])
    actions, row, index = np.unique(action[wanted], return_index=True, return_inverse=True)
    op, step, started_s = op[wanted][row], step[wanted][row], started_s[wanted]

    def first(mark: Mark) -> Floats:
        events = arrays.events(mark)
        return earliest(len(actions), find(actions, events.action), events["t_s"])

    prepares = arrays.events(Mark.PREPARE_SENT, Mark.COMMIT_SENT)
    branch = arrays.place(op, arrays.step_store[arrays.kind[op], step])
    prepare_s = take(earliest(arrays.places, prepares.place, prepares["t_s"]), branch)
    refused_s = first(Mark.REFUSED)
    refused = ~np.isnan(refused_s)
    end_s = np.where(refused, refused_s, np.fmin(first(Mark.APPLIED), prepare_s))
    start_s = -not_before(-started_s, -end_s[index])
    looks = pd.DataFrame(dict(zip(_COLUMNS, (op, step, latest(len(op), index, start_s), end_s), strict=True)))
    looks["refused"] = refused
    return looks.dropna().reset_index(drop=True)


def _undone(arrays: TrialArrays, changes: Changes, visible: Visibility, keyed: Bools) -> pd.DataFrame:
    undo = np.flatnonzero((changes.verb == UNDO) & (keyed & arrays.writes)[changes.kind, changes.step])
    do = find(changes.action, changes.action[undo] + DO - UNDO)
    undo, do = undo[do >= 0], do[do >= 0]
    start_s = visible.from_s[do]
    columns = (changes.op[undo], changes.step[undo], start_s, np.fmax(start_s, visible.by_s[undo]))
    return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))


def _overlapping(looks: pd.DataFrame, undone: pd.DataFrame) -> Bools:
    """Counts the writes that overlap each look, less the operation's own."""

    def on_one_line(frame: pd.DataFrame, column: str) -> Ints:
        # Microseconds, with each key on a stretch of its own (2**40 of them is twelve days).
        return np.asarray(frame["key"].astype(np.int64) * 2**40 + (frame[column] * 1e6).astype(np.int64))

    begun = np.searchsorted(np.sort(on_one_line(undone, "start_s")), on_one_line(looks, "end_s"), "right")
    over = np.searchsorted(np.sort(on_one_line(undone, "end_s")), on_one_line(looks, "start_s"), "left")
    own = looks.reset_index().merge(undone, on=["op", "key"], suffixes=("", "_write"))
    touching = on_one_line(own, "start_s_write") <= on_one_line(own, "end_s")
    touching &= on_one_line(own, "end_s_write") >= on_one_line(own, "start_s")
    return np.asarray(begun - over > tally(len(looks), own["index"].to_numpy()[touching]))

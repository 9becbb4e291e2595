"""A trial's history as integer arrays, so that every later step is a few array operations.

A missing time is NaN and a missing index is -1. An action is (operation, step, verb), as one integer.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coordinators.marks import Mark
from coordinators.model import Outcome, Verb
from harness.runfolder.history import History

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]

OUTCOMES = [outcome.value for outcome in Outcome]
COMMITTED, REJECTED, ABORTED, UNKNOWN = range(4)
VERBS = [Verb.DO.value, Verb.UNDO.value, Verb.CONFIRM.value]
DO, UNDO, CONFIRM, OTHER = range(4)


def positions(values: Any, known: Any) -> Ints:
    """Where each text of `values` stands in `known`."""
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        return take(positions(values.cat.categories, known), values.cat.codes.to_numpy(), -1)
    found = pc.index_in(texts(values), value_set=texts(known))
    return np.asarray(found.fill_null(-1))


def texts(values: Any) -> Any:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(values) if len(values) else pa.array([], pa.large_string())
    return values.cast(pa.large_string())


def take(values: NDArray[Any], index: Ints, missing: Any = np.nan) -> NDArray[Any]:
    """`values[index]`, with `missing` at index -1."""
    return np.append(values, np.array(missing, values.dtype))[index]


def find(sorted_keys: Ints, keys: Ints) -> Ints:
    place = np.searchsorted(sorted_keys, keys)
    return np.where(take(sorted_keys, place, -2) == keys, place, -1)


def earliest(size: int, index: Ints, times: Floats) -> Floats:
    """The least time at each index. Index -1 falls into a spare place, which is dropped."""
    least = np.full(size + 1, np.nan)
    np.fmin.at(least, index, times)
    return least[:-1]


def latest(size: int, index: Ints, times: Floats) -> Floats:
    return -earliest(size, index, -times)


def tally(size: int, index: Ints) -> Ints:
    return np.bincount(index[index >= 0], minlength=size)


def not_before(times: Floats, floor: Floats) -> Floats:
    """Drops each time that is earlier than its floor. A missing floor drops nothing."""
    return np.where(times < floor, np.nan, times)


@dataclass(frozen=True)
class Events:
    """The events that carry certain marks."""

    arrays: "TrialArrays"
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> NDArray[Any]:
        values, meaning = self.arrays.event_columns[column]
        return values[self.rows] if meaning is None else take(meaning, values[self.rows], -1)

    def where(self, chosen: Bools | Ints) -> "Events":
        return Events(self.arrays, self.rows[chosen])

    def marked(self, *marks: Mark) -> Bools:
        return self.arrays.marked(marks, self.rows)

    @property
    def action(self) -> Ints:
        return self.arrays.action(self["op_id"], self["step"], self["verb"])

    @property
    def place(self) -> Ints:
        return self.arrays.place(self["op_id"], self["store"])


class TrialArrays:
    """Operations are the clients' rows, then the strangers: ids that only the stores know."""

    def __init__(self, history: History, *, by_evidence: bool = False) -> None:
        """With `by_evidence`, a step's evidence has taken the place of its witnesses."""
        self.history = history
        self.by_evidence = by_evidence
        self.trial = history.trial
        self._code_operations()
        self._code_steps()

    def _code_operations(self) -> None:
        clients, evidence = self.history.clients, self.trial.evidence
        scheduled = pd.Series(clients["op_id"], dtype="str")
        witnessed = self.history.witnesses["op_id"]
        named = [*evidence.stuck, *evidence.parked]
        strangers = set(witnessed[positions(witnessed, scheduled) < 0])
        strangers.update(np.array(named, object)[positions(named, scheduled) < 0])
        self.ids = pd.concat([scheduled, pd.Series(sorted(strangers), dtype="str")], ignore_index=True)
        self.size = len(self.ids)
        self.client_row = np.append(np.arange(len(clients)), np.full(len(strangers), -1))
        self.kind = take(clients["kind"].to_numpy(np.int16), self.client_row, -1)
        self.scheduled_s, self.sent_s, self.answered_s = (
            take(clients[name].to_numpy(float, na_value=np.nan), self.client_row)
            for name in ("scheduled_s", "sent_s", "answered_s")
        )
        told = take(positions(clients["outcome"], OUTCOMES), self.client_row, -1)
        self.outcome = np.where(told < 0, UNKNOWN, told).astype(np.int8)
        self.stranger = self.client_row < 0
        self.bystander = np.array([kind.bystander for kind in self.trial.kinds] + [False])[self.kind]
        self.counted = ~self.stranger & ~self.bystander
        self.in_window = self.within_window(self.scheduled_s)

    def _code_steps(self) -> None:
        """Tables by [kind, step]. The last row is a stranger's and the last column is no step's."""
        kinds = self.trial.kinds
        self.stores = sorted({step.store for kind in kinds for step in kind.steps})
        self.width = max((len(kind.steps) for kind in kinds), default=0) + 1
        shape = (len(kinds) + 1, self.width)
        self.step_store = np.full(shape, -1, np.int16)
        self.own, self.writes, self.undoable = (np.zeros(shape, bool) for _ in range(3))
        self.required = np.zeros((*shape, OTHER + 1), bool)
        for k, kind in enumerate(kinds):
            for s, step in enumerate(kind.steps):
                self.step_store[k, s] = self.stores.index(step.store)
                self.own[k, s], self.writes[k, s] = not step.after_commit, step.writes
                self.undoable[k, s] = step.undo and not step.after_commit
                witnessed = not self.trial.own or kind.bystander or step.store in self.trial.apis
                self.required[k, s, DO] = witnessed or step.evidence
                self.required[k, s, CONFIRM] = step.confirm and (witnessed or step.confirm_evidence)

    def within_window(self, times_s: Floats) -> Bools:
        return (times_s >= self.trial.warmup_s) & (times_s < self.trial.warmup_s + self.trial.duration_s)

    def action(self, op: Ints, step: Ints, verb: Ints) -> Ints:
        valid = (op >= 0) & (step >= 0) & (step < self.width) & (verb >= 0)
        return np.where(valid, (op.astype(np.int64) * self.width + step) * (OTHER + 1) + verb, -1)

    def op_of(self, action: Ints) -> Ints:
        return action // (self.width * (OTHER + 1))

    def place(self, op: Ints, store: Ints) -> Ints:
        """An operation in one store, as an index below `places`."""
        return np.where((op >= 0) & (store >= 0), op.astype(np.int64) * len(self.stores) + store, -1)

    @property
    def places(self) -> int:
        return self.size * len(self.stores)

    def any_of(self, ops: Ints) -> Bools:
        """By operation, whether it is among these."""
        return tally(self.size, ops) > 0

    def among(self, op_ids: list[str]) -> Bools:
        return positions(self.ids, op_ids) >= 0

    def events(self, *marks: Mark) -> Events:
        return Events(self, np.flatnonzero(self.marked(marks, slice(None))))

    def marked(self, marks: tuple[Mark, ...], rows: Ints | slice) -> Bools:
        codes, names = self._marks[0][rows], self._marks[1]
        chosen = np.zeros(len(codes), bool)
        for code in (names.index(mark) for mark in marks if mark in names):
            chosen |= codes == code
        return chosen

    def first_event_s(self) -> Floats:
        """By operation, whatever the event's mark."""
        codes, words = self._words("op_id")
        by_word = earliest(len(words), codes, self.history.events["t_s"].to_numpy())
        return earliest(self.size, positions(words, self.ids), by_word)

    @cached_property
    def _marks(self) -> tuple[Ints, list[str]]:
        codes, names = self._words("mark")
        return codes, list(names)

    @property
    def attempts(self) -> Any:
        return self._words("attempt")[1]

    @cached_property
    def event_columns(self) -> dict[str, tuple[NDArray[Any], Ints | None]]:
        """Each column as saved, and for a column of words, the index that each of its codes stands for."""
        events = self.history.events
        columns: dict[str, tuple[NDArray[Any], Ints | None]] = {
            name: (events[name].to_numpy(), None) for name in ("t_s", "step", "value")
        }
        for name, known in (("op_id", self.ids), ("store", self.stores), ("verb", VERBS)):
            codes, words = self._words(name)
            columns[name] = codes, positions(words, known)
        codes, words = self._words("attempt")
        columns["attempt"] = codes, np.where(positions(words, [""]) < 0, np.arange(len(words)), -1)
        return columns

    def _words(self, column: str) -> tuple[Ints, Any]:
        words: Any = self.history.events[column].astype("category").array
        return words.codes, words.categories

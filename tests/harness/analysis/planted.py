"""Hand-built trials, in which every time and every witness is chosen by the test."""

import json

import pyarrow as pa

from harness.analysis.trial import analyse_trial
from harness.runfolder.history import History, save_trial
from harness.runfolder.records import KindRecord, StepRecord, Trial
from harness.runfolder.tables import TABLES

TRANSFER = KindRecord(
    name="transfer",
    steps=[StepRecord(name="debit", store="a", undo=True), StepRecord(name="credit", store="b")],
)
BYSTANDER = KindRecord(name="deposit", bystander=True, steps=[StepRecord(name="deposit", store="a")])


class Planted:
    def __init__(self, protocol="saga", kinds=(TRANSFER, BYSTANDER), **fields):
        record = {
            "number": 1,
            "protocol": protocol,
            "control": False,
            "expect_violation": False,
            "repeat": 0,
            "seed": 1,
            "settings": {},
            "scenario": {},
            "workload": "transfer",
            "kinds": list(kinds),
            "prepares": protocol.startswith("2pc"),
            "rate_per_s": 10,
            "warmup_s": 1,
            "duration_s": 10,
            "timeout_s": 5,
            "end_s": 20,
        }
        self.trial = Trial(**record | fields)
        self.rows = {name: [] for name in TABLES}
        self.kinds = {}

    def op(self, op_id, outcome="committed", at=2.0, answered=None, did="", kind=0, params=None, **columns):
        """`did` lists witnesses, as "do0 do1 undo0"."""
        self.kinds[op_id] = kind
        row = {
            "op_id": op_id,
            "kind": kind,
            "scheduled_s": at,
            "sent_s": at,
            "outcome": outcome,
            "reason": "",
        }
        row |= {"answered_s": answered or at + 0.1, "resends": 0, "params": json.dumps(params or {})}
        self.rows["clients"].append(row | columns)
        return self.witness(op_id, did)

    def witness(self, op_id, did):
        kind = self.kinds.get(op_id, 0)
        for action in did.split():
            step = int(action[-1])
            store = self.trial.kinds[kind].steps[step].store
            row = {"store": store, "op_id": op_id, "kind": kind, "step": step, "verb": action[:-1]}
            self.rows["witnesses"].append(row)
        return self

    def event(self, t_s, mark, op_id="", **columns):
        row = dict.fromkeys(("point", "store", "verb", "attempt", "detail"), "") | {"step": -1, "value": 0}
        row |= {"t_s": t_s, "process": "coordinator", "mark": mark, "op_id": op_id}
        self.rows["events"].append(row | columns)
        return self

    def action(self, op_id, action, **times):
        """Marks of one action by name, as applied=2.1; a list records the mark more than once."""
        step = int(action[-1])
        store = self.trial.kinds[self.kinds[op_id]].steps[step].store
        return self._marks(op_id, times, store=store, step=step, verb=action[:-1])

    def branch(self, op_id, store, attempt="x1", **times):
        return self._marks(op_id, times, store=store, attempt=f"{op_id}/{attempt}")

    def _marks(self, op_id, times, **columns):
        for mark, when in times.items():
            for t_s in when if isinstance(when, list) else [when]:
                self.event(t_s, mark.replace("_", "-"), op_id, **columns)
        return self

    def tables(self):
        return {name: pa.Table.from_pylist(rows, TABLES[name]) for name, rows in self.rows.items()}

    def save(self, folder):
        save_trial(folder, self.trial, self.tables())

    def analyse(self):
        return analyse_trial(
            History(self.trial, **{n: table.to_pandas() for n, table in self.tables().items()})
        )

    def row(self, op_id):
        return self.analyse().operations.set_index("op_id").loc[op_id]

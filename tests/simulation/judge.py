"""Gives runs to the real audit, many at once, since it costs as much for one as for a hundred."""

from typing import NamedTuple

import pyarrow as pa

from harness.analysis.audit.audit import VIOLATIONS, audit
from harness.analysis.audit.views import as_audited
from harness.runfolder.history import History
from harness.runfolder.records import Evidence, KindRecord, StepRecord, Trial
from harness.runfolder.tables import TABLES
from tests.simulation.parking import wrongly_parked
from tests.simulation.workload import KINDS

FAILURES = ("violated", "unsettled", "inconclusive", "error")
RECORDS = [
    KindRecord(
        name=name,
        steps=[
            StepRecord(
                name=f"step{index}",
                store=store,
                **{key: key in keys for key in ("undo", "confirm", "after_commit")},
            )
            for index, (store, keys) in enumerate(steps)
        ],
    )
    for name, steps in KINDS.items()
]


class Finding(NamedTuple):
    run: object
    word: str  # among FAILURES
    why: str


def judge(runs):
    """A finding for each run that does not pass."""
    if not runs:
        return []
    arrays = as_audited(_history(runs))
    found = audit(arrays)
    violations = {
        op: VIOLATIONS[code] for op, code in zip(arrays.ids, found.violation, strict=True) if code >= 0
    }
    applied = set(arrays.ids[found.applied])
    findings = []
    for place, run in enumerate(runs):
        named = {op_id: _name(place, op_id) for op_id in run.operations}
        audited = {op_id: violations.get(name) for op_id, name in named.items()}
        if failure := _failure(run, audited, not applied.isdisjoint(named.values())):
            findings.append(Finding(run, *failure))
    return findings


def outcome(answers):
    return next((told for told in answers if told != "unknown"), "unknown")


def _failure(run, audited, any_applied):
    if run.errors:
        return "error", run.errors[0]
    wrong = [f"{op_id} {why}" for op_id, found in audited.items() if (why := _violation(run, op_id, found))]
    if run.settled and run.gain and not run.lost:
        wrong.append(f"the total changed by {run.gain}")
    if wrong:
        return "violated", ", ".join(wrong)
    if not run.settled:
        return "unsettled", "work was still going on at the deadline"
    if not any_applied:
        return "inconclusive", "no operation was applied"
    return None if run.fired else ("inconclusive", "no fault struck")


def _violation(run, op_id, audited):
    """`audited` is what the audit found of this operation, if anything."""
    answers, actions = run.answers[op_id], run.actions(op_id)
    if op_id in run.lost:
        # No protocol can keep it whole. But a store loses a step together with its record of that step.
        twice = len(set(actions)) < len(actions)
        return "duplicate" if twice and run.schedule.replica.server != "log" else None
    if op_id in run.mixed:
        return "was recorded as mixed, though nothing was lost"
    if op_id in run.mismatched:
        return "sent one key with two sets of values"
    if audited == "parked":
        why = wrongly_parked(run.operations[op_id], actions, answers)
        return why and f"parked, though {why}"
    if not audited and len(told := sorted(set(answers) - {"unknown"})) > 1:  # the audit is given only one
        return f"was answered both {' and '.join(told)}"
    return audited


def _name(place, op_id):
    """Runs of one seed have the same ids."""
    return f"{place}/{op_id}"


def _history(runs):
    clients, witnesses, unfinished, parked = [], [], [], {}
    for place, run in enumerate(runs):
        for op_id, operation in run.operations.items():
            told, kind = outcome(run.answers[op_id]), operation.params["kind"]
            clients.append({"op_id": _name(place, op_id), "kind": kind, "outcome": told, "answered_s": 0.0})
        witnesses += [row | {"op_id": _name(place, row["op_id"])} for row in run.witnesses]
        unfinished += [_name(place, op_id) for op_id in run.unfinished]
        parked |= {_name(place, op_id): "refused" for op_id in run.parked}
    trial = Trial(
        **dict.fromkeys(("number", "repeat", "seed", "warmup_s", "duration_s", "timeout_s"), 0),
        **dict.fromkeys(("control", "expect_violation"), False),
        protocol="simulated",
        workload="simulated",
        settings={},
        scenario={},
        rate_per_s=None,
        kinds=RECORDS,
        evidence=Evidence(unfinished=unfinished, parked=parked),
    )
    rows = {"clients": clients, "witnesses": witnesses}
    tables = {name: pa.Table.from_pylist(rows.get(name, []), schema) for name, schema in TABLES.items()}
    return History(trial, **{name: table.to_pandas() for name, table in tables.items()})

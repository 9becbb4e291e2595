"""Gives runs to the real audit, many at once, since it costs as much for one as for a hundred."""

from typing import NamedTuple

import pyarrow as pa

from harness.analysis.audit.audit import VIOLATIONS, audit
from harness.analysis.audit.verdict import verdict
from harness.analysis.audit.views import as_audited
from harness.runfolder.history import TABLES, Evidence, History, InvariantRecord, Trial
from tests.simulation.workload import RECORDS

FAILURES = ("violated", "unsettled", "inconclusive", "error")


class Finding(NamedTuple):
    protocol: str
    seed: int
    word: str  # among FAILURES
    why: str


def judge(runs):
    """A finding for each run that does not pass."""
    if not runs:
        return []
    arrays = as_audited(_history(runs))
    found = audit(arrays)
    applied = set(arrays.ids[found.applied])
    word, _, why = verdict(arrays, found, min(len(applied.intersection(run.kinds)) for run in runs))
    if word != "consistent" and len(runs) > 1:
        return judge(runs[: len(runs) // 2]) + judge(runs[len(runs) // 2 :])
    culprits = [
        f"{arrays.ids[op]} {VIOLATIONS[code]}" for op, code in enumerate(found.violation) if code >= 0
    ]
    why += f" ({', '.join(culprits)})" * bool(culprits)
    findings = [(run.schedule, _beyond_the_audit(run, word, why)) for run in runs]
    return [Finding(each.protocol, each.seed, *finding) for each, finding in findings if finding]


def outcome(answers):
    return next((told for told in answers if told != "unknown"), "unknown")


def _beyond_the_audit(run, word, why):
    if run.errors:
        return "error", run.errors[0]
    if word == "violated":
        return word, why
    for op_id, answers in run.answers.items():  # the audit is given only one of them
        if len(told := sorted(set(answers) - {"unknown"})) > 1:
            return "violated", f"{op_id} was answered both {' and '.join(told)}"
    if not run.settled:
        return "unsettled", "work was still going on at the deadline"
    if word != "consistent":
        return "inconclusive", why
    return None if run.fired else ("inconclusive", "no fault struck")


def _history(runs):
    evidence = Evidence(
        prepared=[branch for run in runs for branch in run.prepared],
        unfinished=[op_id for run in runs for op_id in run.unfinished],
        parked={op_id: reason for run in runs for op_id, reason in run.parked.items()},
        invariants=[
            InvariantRecord(name="total", holds=not run.gain if run.settled else None) for run in runs
        ],
    )
    trial = Trial(
        **dict.fromkeys(("number", "repeat", "seed", "warmup_s", "duration_s", "timeout_s"), 0),
        **dict.fromkeys(("control", "expect_violation"), False),
        protocol="simulated",
        workload="simulated",
        settings={},
        scenario={},
        rate_per_s=None,
        kinds=RECORDS,
        evidence=evidence,
    )
    clients = [
        {"op_id": op_id, "kind": kind, "outcome": outcome(run.answers[op_id]), "answered_s": 0.0}
        for run in runs
        for op_id, kind in run.kinds.items()
    ]
    rows = {"clients": clients, "witnesses": [row for run in runs for row in run.witnesses]}
    tables = {name: pa.Table.from_pylist(rows.get(name, []), schema) for name, schema in TABLES.items()}
    return History(trial, **{name: table.to_pandas() for name, table in tables.items()})

"""One run, for a person to read."""

import hashlib

from coordinators.points import COLUMNS

WIDTH = 220


def timeline(run):
    for at_s, who, what in run.timeline:
        if isinstance(what, bytes):
            event = dict(zip(COLUMNS, what.decode().rstrip("\n").split("\t"), strict=True))
            parts = (event[name] for name in ("point", "op_id", "store", "step", "verb", "attempt", "detail"))
            what = " ".join(part for part in parts if part not in ("", "-1"))
        elif isinstance(what, tuple):
            what = f"<{what[0]}> {what[1]}"
        yield f"{at_s:10.6f} {who:14} {what}"


def digest(run):
    return hashlib.sha256("\n".join(timeline(run)).encode()).hexdigest()


def story(run):
    schedule = run.schedule
    yield f"{schedule.protocol}, seed {schedule.seed}: {', '.join(schedule.layout.processes)}"
    yield f"stores {schedule.engines}, retention {schedule.tuning.retention_s} s, {schedule.replica}"
    for request in schedule.requests:
        yield f"at {request.at_s:.4f} s, {request.transaction.name}: {request.params}"
    yield from map(str, schedule.faults)
    yield from (line[:WIDTH] for line in timeline(run))
    for op_id, answers in run.answers.items():
        actions = [f"{verb} {step}" for step, verb in run.actions(op_id)]
        yield f"{op_id}: told {answers}, witnesses {actions}"

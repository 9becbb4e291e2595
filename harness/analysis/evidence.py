"""The measures in each table of a report.

A table that depends on a name in the run, such as a store's or a fault's, is a function of that name.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.audit.arrays import Floats
from harness.analysis.audit.audit import VIOLATIONS
from harness.analysis.figures import JUDGEABLE, Measure, time_measure
from harness.analysis.measures.curves import LONG_S
from harness.analysis.statistics.fixed import Unit
from harness.analysis.summary import PARTS, Recovery


def _at(*path: str) -> Callable[[AnalysedTrial], float | None]:
    """Returns a reader of the value at this path in a trial's summary."""

    def read(trial: AnalysedTrial) -> float | None:
        value: object = trial.summary
        for name in path:
            value = value.get(name) if isinstance(value, dict) else getattr(value, name)
            if value is None:
                return None
        assert isinstance(value, int | float)
        return value

    return read


def _total(label: str, *path: str) -> Measure:
    return Measure(label, "count", _at(*path), "sum")


def _mean(label: str, unit: Unit, *path: str) -> Measure:
    return Measure(label, unit, _at(*path))


def _most(label: str, unit: Unit, *path: str) -> Measure:
    return Measure(label, unit, _at(*path), "max")


def _waited(trial: AnalysedTrial) -> int:
    return int(trial.timeline["long_replies_begun"].sum())


def _processes(trial: AnalysedTrial) -> int | None:
    return len(trial.summary.cost.processes) or None


def _bystanders_failed(trial: AnalysedTrial) -> int | None:
    success = trial.summary.bystander_success
    return None if success is None else round(trial.summary.bystanders * (1 - success))


def _bystanders_waited(trial: AnalysedTrial) -> int | None:
    return trial.timeline["long_bystanders_begun"].sum().item() if trial.summary.bystanders else None


def _server_crashes(trial: AnalysedTrial) -> int:
    stores = trial.trial.store_servers.values()
    struck = [fault for fault in trial.summary.faults if fault.fired]
    return len([fault for fault in struck if fault.standby or (fault.crashes and fault.target in stores)])


def _rejected(trial: AnalysedTrial) -> float | None:
    summary = trial.summary
    return summary.outcomes["rejected"] / summary.scheduled if summary.scheduled else None


def _of_faults(
    label: str, unit: Unit, read: Callable[[Recovery], float | None], name: str | None = None
) -> Measure:
    """Returns the worst of a figure over the faults that struck, or over those that have this name."""

    def worst(trial: AnalysedTrial) -> float | None:
        struck = [fault for fault in trial.summary.faults if fault.fired]
        own = [fault for fault in struck if (fault.name == name if name else not fault.arranged)]
        found = max((value for fault in own if (value := read(fault)) is not None), default=None)
        return None if found == math.inf and "settle" in trial.summary.unmeasured else found

    return Measure(label, unit, worst, "max")


def _most_in_doubt(fault: Recovery) -> int | None:
    return fault.in_doubt.most_at_once if fault.in_doubt else None


def _most_exposed(fault: Recovery) -> int | None:
    return fault.exposed.most_at_once if fault.exposed else None


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None else 1000 * seconds


def _after_restart(fault: Recovery, seconds: float | None) -> float | None:
    """Returns a time in ms, which is infinite if the target came back and the work was never finished."""
    return math.inf if seconds is None and fault.ready_s is not None else _ms(seconds)


def _judged(*names: str) -> dict[str, Measure]:
    return {name: JUDGEABLE[name] for name in names}


_REPLY_MAX = time_measure("longest reply", "reply", "max")
_LOCKED_MAX = time_measure("longest time locked", "locked", "max")

# Each table of the report, by the name of its CSV file, with its columns in order.
TABLES = {
    "comparison": _judged(
        "goodput", "success", "reply_p50", "reply_p99", "settle_p99", "in_doubt_max", "exposed_max"
    ),
    "clients": {
        "operations": _total("operations", "scheduled"),
        "waited": Measure(f"waited over {LONG_S:g} s", "count", _waited, "sum"),
        "aborted": _total("aborted", "outcomes", "aborted"),
        "unanswered": _total("got no answer", "outcomes", "unknown"),
        "unanswered_applied": _total("got no answer, and took effect", "applied_unknown"),
        "reply_max": _REPLY_MAX,
    },
    "bystanders": {
        "bystanders": _total("other operations", "bystanders"),
        "bystanders_failed": Measure("other work that failed", "count", _bystanders_failed, "sum"),
        "bystanders_waited": Measure(
            f"other work that waited over {LONG_S:g} s", "count", _bystanders_waited, "sum"
        ),
        **_judged("bystander_p99"),
        "bystander_max": time_measure("longest reply to other work", "bystander", "max"),
    },
    "lost-writes": {
        "server_crashes": Measure("crashes of a server", "count", _server_crashes, "sum"),
        "lost_writes": _total("lost writes", "lost_writes"),
        **{name: _total(name, "losses", name) for name in ("repaired", "noticed", "silent")},
        **_judged("reply_p50"),
    },
    "lock": {
        "lock_wait_p50": _mean("p50 wait for the lock", "ms", "lock", "wait_ms", "p50"),
        "lock_wait_p99": _mean("p99 wait for the lock", "ms", "lock", "wait_ms", "p99"),
        "lock_wait_max": _most("longest wait for the lock", "ms", "lock", "wait_ms", "max"),
        "lock_given": _mean("requests that got the lock", "share", "lock", "availability"),
        "lock_fairness": _mean("fairness", "share", "lock", "fairness"),
        "lock_commands": _mean("commands", "amount", "lock", "commands_per_acquisition"),
    },
    "lock-expiry": {
        "lock_expired": _total("locks that expired", "lock", "expired"),
        "lock_fenced": _total("steps fenced", "lock", "fenced"),
        "lock_taken_again": _total("locks taken again", "lock", "taken_again"),
    },
    "waits": {
        "round_trips": _mean("round trips in a row", "amount", "time_split", "typical", "round_trips"),
        "fsyncs": _mean("fsyncs in a row", "amount", "time_split", "typical", "fsyncs"),
        "locked_p50": time_measure("p50 time locked", "locked", "p50"),
        "locked_max": _LOCKED_MAX,
    },
    "retries": {
        "retries": _total("retries", "retries"),
        "serialization_failures": _total("serialization failures", "serialization_failures"),
        "lock_timeouts": _total("lock timeouts", "lock_timeouts", "count"),
        "broke_deadlock": _total("timeouts that broke a deadlock", "lock_timeouts", "broke_deadlock"),
        "behind_deadlock": _total("timeouts behind one", "lock_timeouts", "behind_deadlock"),
    },
    "worst-cases": {
        "reply_max": _REPLY_MAX,
        "settle_max": time_measure("longest time to settle", "settle", "max"),
        "locked_max": _LOCKED_MAX,
        **_judged("in_doubt_max", "exposed_max"),
    },
    "readers": {
        "reads": _total("reads", "reads"),
        **_judged("torn_reads"),
        "dirty_reads": _total("possibly dirty reads", "isolation", "possibly_dirty_reads"),
        "dirty_refusals": _total("possibly dirty refusals", "isolation", "possibly_dirty_refusals"),
        "rejected": Measure("rejected by a business rule", "share", _rejected),
    },
    "costs": {
        **{
            f"{name}_per_op": _mean(name.replace("_", " "), "amount", "cost", "counts_per_op", name)
            for name in ("round_trips", "commits", "fsyncs", "messages")
        },
        "cpu": _mean("CPU", "ms", "cost", "protocol_cpu_ms_per_op"),
        "harness_cpu": _mean("harness's share of the CPU", "share", "cost", "harness_cpu_share"),
    },
    "parts": {
        "processes": Measure("processes and servers to keep running", "count", _processes, "max"),
        "tables": _most("tables of its own", "count", "cost", "tables"),
    },
    "messaging": {
        "published": _total("published", "messaging", "published"),
        "relay_lag_p50": _mean("p50 relay lag", "ms", "messaging", "relay_lag_ms", "p50"),
        "relay_lag_p99": _mean("p99 relay lag", "ms", "messaging", "relay_lag_ms", "p99"),
        "backlog": _most("largest backlog", "count", "messaging", "max_backlog"),
        "resends": _total("resends", "messaging", "resends"),
        "duplicates": _total("duplicates absorbed", "messaging", "duplicates_absorbed"),
        "dead_letters": _total("dead letters", "messaging", "expired"),
    },
    "accepted-crashes": {
        "heal": _of_faults("time to heal", "ms", lambda fault: _after_restart(fault, fault.heal_s)),
        "most_in_doubt": _of_faults("in doubt at once", "count", _most_in_doubt),
        "most_exposed": _of_faults("half done at once", "count", _most_exposed),
    },
}
EVIDENCE = {
    **{name: measure for columns in TABLES.values() for name, measure in columns.items()},
    **{kind: _total(kind, "violations", kind) for kind in VIOLATIONS},
    "applied": _total("wholly in effect", "applied"),
    "machine_busy": _most("busiest that the machine was", "share", "cost", "machine_busy"),
    "generator_lag": _most("worst p99 lag of the load generator", "ms", "generator", "lag_ms", "p99"),
}


def fault_measures(name: str, _: Sequence[AnalysedTrial]) -> list[Measure]:
    """Returns the measures of the fault whose FaultRecord.name this is."""

    def times(trial: AnalysedTrial) -> int | None:
        fired = [fault.fired for fault in trial.summary.faults if fault.name == name]
        return fired.count(True) if set(fired) - {None} else None

    return [
        Measure("times that it struck", "count", times, "sum"),
        _of_faults("down", "ms", lambda fault: _ms(fault.down_s), name),
        _of_faults("restart", "ms", lambda fault: _ms(fault.restart_s), name),
        _of_faults("repair", "ms", lambda fault: _after_restart(fault, fault.repair_s), name),
        _of_faults("catch-up", "ms", lambda fault: _after_restart(fault, fault.catch_up_s), name),
        _of_faults("in doubt at once", "count", _most_in_doubt, name),
        _of_faults("half done at once", "count", _most_exposed, name),
    ]


def branch_measure(name: str, when: str) -> Measure:
    """Returns the share of operations that were of this transaction, and took this branch of it."""

    def share(trial: AnalysedTrial) -> float | None:
        own = [each.count for each in trial.summary.transactions if (each.name, each.when) == (name, when)]
        return sum(own) / trial.summary.scheduled if trial.summary.scheduled else None

    return Measure("share of operations", "share", share)


def api_measures(store: str, trials: Sequence[AnalysedTrial]) -> list[Measure]:
    """Returns the measures of an API store, with one for each error that these trials met."""

    def total(label: str, *path: str) -> Measure:
        return _total(label, "apis", store, *path)

    def errors(status: str) -> Measure:
        def read(trial: AnalysedTrial) -> int | None:
            return trial.summary.apis[store].errors.get(status, 0) if store in trial.summary.apis else None

        return Measure(f"calls answered {status}", "count", read, "sum")

    def unconfirmed(trial: AnalysedTrial) -> int | None:
        if not (api := trial.summary.apis.get(store)):
            return None
        left = trial.summary.remains
        return sum(each.count for each in left if "unconfirmed" in map(each.steps.get, api.steps))

    apis = [each.summary.apis[store] for each in trials if store in each.summary.apis]
    return [
        total("calls", "calls"),
        *map(errors, sorted({status for api in apis for status in api.errors})),
        total("calls whose answer was lost", "lost_replies"),
        total("calls made again", "repeats"),
        total("calls that reused a key", "mismatched"),
        total("took effect", "applied"),
        Measure("took effect, and was never confirmed", "count", unconfirmed, "sum"),
        total("took effect, and the client got no answer", "applied_unknown"),
        total("took effect without the rest", "applied_partial"),
        total("took effect twice", "applied_twice"),
    ]


def cpu_measures(process: str, _: Sequence[AnalysedTrial]) -> list[Measure]:
    return [_mean("CPU", "ms", "cost", "cpu_ms_per_op", process)]


def reply_parts(trials: Sequence[AnalysedTrial], which: Literal["typical", "slow"]) -> dict[str, float]:
    """Returns the mean time of each part of a reply, or nothing if no trial split its replies."""
    splits = [getattr(each.summary.time_split, which) for each in trials if each.summary.time_split]
    if not splits:
        return {}
    return {part: sum(split.parts_ms.get(part, 0) for split in splits) / len(splits) for part in PARTS}


def longer_than(timing: str, trials: Sequence[AnalysedTrial]) -> Floats | None:
    """Returns the share of operations that took longer than each of EDGES_MS, if any took time at all."""
    counts = np.sum([each.histograms[timing] for each in trials], axis=0)
    return np.asarray(counts[1:] / counts[0]) if counts[1] else None

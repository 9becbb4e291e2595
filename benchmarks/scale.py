"""How long audit and report take on one large trial, and how much memory they need.

    python benchmarks/scale.py [OPERATIONS ...]

The trial is generated: a two-store transfer with a crash in the middle, in which one operation in ten
is refused. Generating it is not timed. Each report is written by a fresh process, imports included.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from coordinators.marks import Mark
from harness.runfolder import history
from harness.runfolder.records import FaultRecord, KindRecord, Run, StepRecord, Trial

RATE_PER_S = 1000
STORES = ("east", "west")
REPORT = """
import pathlib, sys
from harness.report import write_report
sys.exit(write_report([pathlib.Path(sys.argv[1])]).exit_status)
"""


class Beat(NamedTuple):
    """An event that every committed operation, or every refused one, records."""

    mark: Mark
    step: int
    verb: str = ""


def _action(step: int, verb: str) -> list[Beat]:
    marks = (Mark.PUBLISHED, Mark.STARTED, Mark.APPLY_SENT, Mark.APPLIED, Mark.PUBLISHED, Mark.NONE)
    return [Beat(mark, step, verb) for mark in marks]


def _both(*marks: Mark) -> list[Beat]:
    return [Beat(mark, step) for mark in marks for step in (0, 1)]


_ENDS = [Beat(Mark.NONE, 0)] * 2
_BEGUN = [Beat(Mark.STARTED, 0, "do"), Beat(Mark.STARTED, 1, "do")]
_REFUSED = Beat(Mark.REFUSED, 1, "do")
_PHASES = _both(Mark.PREPARE_SENT, Mark.PREPARED, Mark.COMMIT_SENT, Mark.COMMITTED)
SCRIPTS = {  # for a committed operation, and for a refused one
    "2pc": ([*_BEGUN, *_PHASES, *_ENDS], [*_BEGUN, _REFUSED, *_ENDS]),
    "saga": (
        [*_action(0, "do"), *_action(1, "do"), *_ENDS],
        [*_action(0, "do"), _BEGUN[1], _REFUSED, *_action(0, "undo"), *_ENDS],
    ),
}


def words(codes: Any, names: Any) -> Any:
    return pa.DictionaryArray.from_arrays(np.asarray(codes, np.int32), names)


def events(protocol: str, ids: Any, start_s: Any, took_s: Any, refused: Any) -> Any:
    beats = [beat for script in SCRIPTS[protocol] for beat in script]
    lengths = np.array([len(script) for script in SCRIPTS[protocol]])[refused.astype(int)]
    op = np.repeat(np.arange(len(ids), dtype=np.int32), lengths)
    place = np.arange(len(op)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    t_s = start_s[op] + took_s[op] * (place + 1) / (lengths[op] + 1)
    order = np.argsort(t_s)
    op, beat = op[order], (place + refused[op] * len(SCRIPTS[protocol][0]))[order]

    def each(values: list[str]) -> Any:
        names, codes = np.unique(values, return_inverse=True)
        return words(codes[beat], names.tolist())

    nothing = each([""] * len(beats))
    columns = {
        "t_s": t_s[order],
        "process": each(["coordinator"] * len(beats)),
        "point": nothing,
        "mark": each([b.mark.value for b in beats]),
        "op_id": words(op, ids),
        "store": each([STORES[b.step] for b in beats]),
        "step": np.array([b.step if b.verb else -1 for b in beats], np.int16)[beat],
        "verb": each([b.verb for b in beats]),
        "attempt": words(op, [f"c1-{n:x}" for n in range(len(ids))]) if protocol == "2pc" else nothing,
        "value": np.ones(len(op), np.float32),
        "detail": nothing,
    }
    return pa.table(columns)


def generate(folder: Path, protocol: str, size: int) -> None:
    chance = np.random.default_rng(1)
    ids = pa.array([f"t1-{n}" for n in range(size)])
    duration_s = size / RATE_PER_S
    scheduled_s, refused = np.arange(size) / RATE_PER_S, chance.random(size) < 0.1
    down_s, up_s = duration_s / 2, duration_s / 2 + 3
    start_s = np.where((scheduled_s > down_s) & (scheduled_s < up_s), up_s, scheduled_s)
    took_s = chance.lognormal(-4.5, 0.4, size)
    clients = {
        "op_id": ids,
        "kind": np.zeros(size, np.int16),
        "scheduled_s": scheduled_s,
        "sent_s": scheduled_s,
        "answered_s": start_s + took_s,
        "outcome": words(refused, ["committed", "rejected"]),
        "reason": words(refused, ["", "credit: matched 0 rows, not 1"]),
        "resends": np.zeros(size, np.int16),
        "params": [f'{{"source": {a}, "target": {b}}}' for a, b in chance.integers(1000, size=(size, 2))],
    }
    op = np.repeat(np.flatnonzero(~refused) if protocol == "2pc" else np.arange(size), 2)
    second = np.arange(len(op)) % 2 == 1
    step = (second & ~refused[op]).astype(np.int16)
    witnesses = {
        "store": words(step, STORES),
        "op_id": ids.take(op),
        "kind": np.zeros(len(op), np.int16),
        "step": step,
        "verb": words(second & refused[op], ["do", "undo"]),
    }
    steps = [
        StepRecord(name="debit", store="east", undo=True, key="east/{source}"),
        StepRecord(name="credit", store="west", key="west/{target}"),
    ]
    crash = FaultRecord(
        kind="kill", target="coordinator", fired=True, struck_s=down_s, lifted_s=up_s, ready_s=up_s
    )
    trial = Trial(
        number=1,
        protocol=protocol,
        control=False,
        expect_violation=False,
        repeat=0,
        seed=1,
        settings={},
        scenario={},
        workload="transfer",
        kinds=[KindRecord(name="transfer", steps=steps)],
        prepares=protocol == "2pc",
        rate_per_s=RATE_PER_S,
        warmup_s=0,
        duration_s=duration_s,
        timeout_s=5,
        end_s=duration_s + 5,
        faults=[crash],
    )
    tables = {"clients": pa.table(clients), "witnesses": pa.table(witnesses)}
    tables["events"] = events(protocol, ids, start_s, took_s, refused)
    history.save_trial(history.trial_folder(folder, 1, protocol), trial, tables)
    history.save_run(folder, Run(command="run", scenario="scale", started="2000-01-01", planned_trials=1))


def measure(protocol: str, size: int) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own: a child's peak memory starts from its parent's.
        maker = multiprocessing.get_context("spawn").Process(
            target=generate, args=(Path(folder), protocol, size)
        )
        maker.start()
        maker.join()
        began = time.monotonic()
        pid = os.posix_spawn(sys.executable, [sys.executable, "-c", REPORT, folder], os.environ)
        _, status, usage = os.wait4(pid, 0)
        if status:
            sys.exit(f"the report of {size:,} operations under {protocol} did not find them consistent")
        return time.monotonic() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time audit and report on one large generated trial.")
    parser.add_argument("operations", nargs="*", type=int, default=[100_000, 1_000_000])
    sizes = parser.parse_args().operations
    print(f"{'protocol':<8} {'operations':>11} {'seconds':>8} {'peak MB':>8}")
    for protocol in SCRIPTS:
        for size in sizes:
            seconds, peak_mb = measure(protocol, size)
            print(f"{protocol:<8} {size:>11,} {seconds:>8.1f} {peak_mb:>8,.0f}", flush=True)


if __name__ == "__main__":
    main()

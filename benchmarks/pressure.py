"""Shows what a protocol keeps of its goodput above its capacity, and whether it slows over a long run.

python benchmarks/pressure.py overload [PROTOCOL...]     a closed loop, then three times its goodput
python benchmarks/pressure.py endurance [PROTOCOL...]    40 a second for 150 s, ten times the default
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd
import psutil

from harness.runfolder.history import History, load_trial, trial_folders

INDOUBT = Path(sys.executable).with_name("indoubt")
PARTS = 4
LENGTH = ("load.warmup=4s", "load.duration=6s")
# What limits the goodput: the clients that find its peak, and the setting.
BOUNDS = {
    "cpu": ["load.clients=400"],
    "shared-cpu": ["load.clients=400"],  # with the load generator, whose own work triples
    "lock": [
        "load.clients=16",
        "params.source.skew=4",
        "network.rtt=20ms",
        "transaction.west-to-east.weight=0",
    ],
}


def run(out: Path, protocol: str, *sets: str, apart: bool = False) -> tuple[dict, History, list[float]]:
    """One trial's summary and history, with its coordinator's memory in MB twice a second.

    With `apart`, the load generator has one core to itself, and all else has the rest.
    """
    (out.parent / "scenario.toml").write_text(
        'workload = "transfer"\nreader.rate = 0\nparams.source.skew = 0\nparams.target.skew = 0\n'
    )
    command = [INDOUBT, "run", out.parent / "scenario.toml", "--protocol", protocol, "--out", out]
    sizes, coordinator = [], None
    *cores, last = sorted(os.sched_getaffinity(0))
    command += (f"--set={each}" for each in sets)
    pin = partial(os.sched_setaffinity, 0, cores) if apart else None
    with psutil.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=pin) as harness:
        while harness.poll() is None:
            with suppress(psutil.Error):
                for child in harness.children(recursive=True) if apart and not coordinator else ():
                    if "harness.load.server" in child.cmdline():
                        child.cpu_affinity([last])
                coordinator = coordinator or find_coordinator(harness)
                if coordinator and (size := coordinator.memory_info().rss):
                    sizes.append(size / 2**20)
            time.sleep(0.5)
    (summary,) = json.loads((out / "summary.json").read_text())["trials"]
    return summary, load_trial(trial_folders(out)[0]), sizes


def find_coordinator(harness: psutil.Process) -> psutil.Process | None:
    for child in harness.children(recursive=True):
        if "harness.systems.fork_server" in child.cmdline() and any(
            file.path.endswith("coordinator.tsv") for file in child.open_files()
        ):
            return child
    return None


def show(summary: dict, history: History, sizes: list[float]) -> None:
    trial, clients = history.trial, history.clients
    committed = clients[(clients["outcome"] == "committed") & (clients["scheduled_s"] >= trial.warmup_s)]
    waited_ms = 1000 * (committed["answered_s"] - committed["scheduled_s"])
    medians = waited_ms.groupby(pd.cut(committed["scheduled_s"], PARTS), observed=False).median()
    peaks = pd.Series(sizes).groupby(pd.cut(range(len(sizes)), PARTS), observed=False).max()
    settling_s = trial.end_s - trial.warmup_s - trial.duration_s
    print(
        f"{trial.protocol} at {trial.rate_per_s:.0f}/s: {summary['verdict']}, settled in {settling_s:.1f} s"
    )
    print(f"  goodput {summary['goodput_per_s']:.0f}/s; {summary['outcomes']}")
    print("  by quarter, coordinator MB:", *(f"{size:.0f}" for size in peaks))
    print("  by quarter, median ms of committed:", *(f"{ms:.1f}" for ms in medians), flush=True)


def overload(protocol: str, bound: str, repeats: int) -> None:
    clients, *sets = BOUNDS[bound]
    apart = bound == "cpu"
    peaks, kept, verdicts, largest = [], [], set(), 0.0
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            peak, _, _ = run(Path(folder, "peak"), protocol, *sets, *LENGTH, clients, apart=apart)
            peaks.append(peak["goodput_per_s"])
            load = f"load.rate={3 * peaks[-1]:.0f}", *LENGTH
            summary, _, sizes = run(Path(folder, "run"), protocol, *sets, *load, apart=apart)
        kept.append(summary["goodput_per_s"] / peaks[-1])
        verdicts.add(summary["verdict"])
        largest = max([largest, *sizes])
    print(
        f"{protocol}, bound by {bound}: peak {median(peaks):.0f}/s, kept {median(kept):.0%}"
        f" ({min(kept):.0%} to {max(kept):.0%}), {' and '.join(sorted(verdicts))}, {largest:.0f} MB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["overload", "endurance"])
    parser.add_argument("protocols", nargs="*", default=["2pc", "saga"])
    parser.add_argument("--bound", choices=list(BOUNDS), action="append")
    parser.add_argument("--repeat", type=int, default=3)
    asked = parser.parse_args()
    for protocol in asked.protocols:
        if asked.mode == "overload":
            # Only two-phase commit holds a lock over a round trip, so no other reaches that bound.
            for bound in asked.bound or [name for name in BOUNDS if name != "lock" or protocol == "2pc"]:
                overload(protocol, bound, asked.repeat)
            continue
        with tempfile.TemporaryDirectory() as folder:
            show(*run(Path(folder, "run"), protocol, "load.rate=40", "load.duration=150s"))


if __name__ == "__main__":
    main()

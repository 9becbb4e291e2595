"""Shows whether memory and latency stay flat above capacity, and over a long run.

python benchmarks/pressure.py overload [PROTOCOL...]     three times the goodput of 256 clients, for 20 s
python benchmarks/pressure.py endurance [PROTOCOL...]    40 a second for 150 s, ten times the default
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from harness.runfolder.history import History, load_trial, trial_folders

INDOUBT = Path(sys.executable).with_name("indoubt")
PARTS = 4


def run(out: Path, protocol: str, *sets: str) -> tuple[dict, History, list[float]]:
    """One trial's summary and history, with its coordinator's memory in MB twice a second."""
    (out.parent / "scenario.toml").write_text(
        'workload = "transfer"\nreader.rate = 0\nparams.source.skew = 0\nparams.target.skew = 0\n'
    )
    command = [INDOUBT, "run", out.parent / "scenario.toml", "--protocol", protocol, "--out", out]
    sizes, coordinator = [], None
    with psutil.Popen([*command, *(f"--set={each}" for each in sets)], stdout=subprocess.DEVNULL) as harness:
        while harness.poll() is None:
            with suppress(psutil.Error):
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


def main(mode: str = "overload", *protocols: str) -> None:
    for protocol in protocols or ("2pc", "saga"):
        with tempfile.TemporaryDirectory() as folder:
            if mode == "overload":
                peak, _, _ = run(Path(folder, "peak"), protocol, "load.clients=256", "load.duration=4s")
                load = f"load.rate={3 * peak['goodput_per_s']:.0f}", "load.duration=20s"
            else:
                load = "load.rate=40", "load.duration=150s"
            show(*run(Path(folder, "run"), protocol, *load))


if __name__ == "__main__":
    main(*sys.argv[1:])

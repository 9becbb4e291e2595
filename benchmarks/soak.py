"""Runs soak.toml over as many seeds as it takes to strike 3,000 faults, and fails unless all is consistent.

Other arguments go to `indoubt run`, as in `--set tuning.batch_commits=false`.
"""

import argparse
import json
import subprocess
import sys
import time
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Lock

SCENARIO = Path(__file__).with_name("soak.toml")
INDOUBT = Path(sys.executable).with_name("indoubt")
PROTOCOLS = tomllib.loads(SCENARIO.read_text())["protocols"]


class Soak:
    def __init__(self, wanted: int, first_seed: int, more: list[str]) -> None:
        self.folder = Path("results") / f"{time.strftime('%Y%m%d-%H%M%S')}-soak"
        self.trials: list[dict] = []
        self.troubles: list[str] = []
        self._wanted, self._more, self._lock = wanted, more, Lock()
        self._runs = zip(count(first_seed), (name for _ in count() for name in PROTOCOLS))

    def faults(self) -> Counter[str]:
        return Counter(fault["kind"] for trial in self.trials for fault in trial["faults"] if fault["fired"])

    def lane(self) -> None:
        """Each run has one protocol, a seed of its own, and its own servers."""
        while True:
            with self._lock:
                if self.faults().total() >= self._wanted or self.troubles:
                    return
                seed, protocol = next(self._runs)
            out = self.folder / f"{seed}-{protocol}"
            words = ["--protocol", protocol, "--set", f"seed={seed}", "--out", out, *self._more]
            done = subprocess.run([INDOUBT, "run", SCENARIO, *words], capture_output=True, text=True)
            with self._lock:
                self._add(out, done)

    def _add(self, out: Path, done: subprocess.CompletedProcess[str]) -> None:
        summary = out / "summary.json"
        trials = json.loads(summary.read_text())["trials"] if summary.exists() else []
        self.trials += (trial for trial in trials if trial["verdict"] != "not-applicable")
        if done.returncode:
            self.troubles.append(f"{out} ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
        print(f"{out}: status {done.returncode}; {self.faults().total():,} faults so far", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=3000)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--lanes", type=int, default=2, help="runs side by side")
    asked, more = parser.parse_known_args()
    soak = Soak(asked.faults, asked.first_seed, more)
    with ThreadPoolExecutor(asked.lanes) as pool:
        for lane in [pool.submit(soak.lane) for _ in range(asked.lanes)]:
            lane.result()
    outcomes = sum((Counter(trial["outcomes"]) for trial in soak.trials), Counter[str]())
    for name, counts in {
        "trials": Counter(f"{trial['protocol']} {trial['verdict']}" for trial in soak.trials),
        "faults": soak.faults(),
        "operations": outcomes,
    }.items():
        print(f"{counts.total():,} {name}: {', '.join(f'{n:,} {what}' for what, n in counts.most_common())}")
    print(*soak.troubles, sep="\n")
    return 1 if soak.troubles else 0


if __name__ == "__main__":
    sys.exit(main())

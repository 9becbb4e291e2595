"""Runs the chaos scenario over many seeds, and fails on a violation or on too little evidence.

Arguments go to `indoubt run`, as in `--protocol choreography --set saga.relay=log`.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

SEEDS, FAULTS, OPERATIONS = 20, 500, 50_000


def main() -> int:
    out = Path("results") / f"{time.strftime('%Y%m%d-%H%M%S')}-soak"
    indoubt = Path(sys.executable).with_name("indoubt")
    command = [indoubt, "run", "chaos", "--set", f"repeat={SEEDS}", "--out", out, *sys.argv[1:]]
    if status := subprocess.run(command).returncode:
        return status
    trials = json.loads((out / "summary.json").read_text())["trials"]
    faults = sum(fault["fired"] is True for trial in trials for fault in trial["faults"])
    operations = sum(trial["scheduled"] for trial in trials)
    print(f"No violation in {len(trials)} trials, {faults:,} faults and {operations:,} operations.")
    if faults < FAULTS or operations < OPERATIONS:
        print(f"A soak needs {FAULTS:,} faults and {OPERATIONS:,} operations.")
        return 3
    return 0


if __name__ == "__main__":
    sys.exit(main())

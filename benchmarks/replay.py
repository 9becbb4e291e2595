"""How long a large order log takes to load, and how much memory that needs.

    python benchmarks/replay.py [ROWS]

The log is generated, in no order, over a week. Each spelling is loaded by a fresh process, imports included.
"""

import os
import random
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

SCENARIO = """
workload = "card-checkout"
params.shopper = { column = "customer" }
params.postage = { column = "total" }
load.replay = { file = "orders.csv", time = "placed_at", speed = 1000 }
"""
LOAD = """
import sys
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
load_scenario(sys.argv[1], catalog=CATALOG)
"""
SPELLINGS = {
    "ISO": ("%Y-%m-%dT%H:%M:%S.%f", ",", "."),
    "German spreadsheet": ("%d.%m.%Y %H:%M:%S,%f", ";", ","),
    "American, with month names": ("%b %d %Y %I:%M:%S.%f %p", "\t", "."),
}


def write(path: Path, rows: int, pattern: str, separator: str, mark: str) -> None:
    chance, start = random.Random(1), datetime(2026, 3, 2)
    with path.open("w") as file:
        print("placed_at", "customer", "total", sep=separator, file=file)
        for _ in range(rows):
            at = start + timedelta(days=7 * chance.random())
            total = f"{chance.uniform(1, 300):.2f}".replace(".", mark)
            print(at.strftime(pattern), f"{chance.randrange(10**6):07d}", total, sep=separator, file=file)


def main(rows: int) -> None:
    for name, spelling in SPELLINGS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, "orders.csv"), rows, *spelling)
            (scenario := Path(folder, "scenario.toml")).write_text(SCENARIO)
            began = time.monotonic()
            pid = os.posix_spawn(sys.executable, [sys.executable, "-c", LOAD, str(scenario)], os.environ)
            _, status, usage = os.wait4(pid, 0)
            if status:
                sys.exit(f"{name}: the log was not loaded")
            print(f"{name}: {rows:,} rows, {time.monotonic() - began:.1f} s, {usage.ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)

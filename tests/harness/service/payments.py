"""Scenarios for tests/support/service.py, in which each system is named after its flaws."""

import json
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
WORKLOAD = (ROOT / "examples/payments.toml").read_text()
LOAD = 'load = { rate = 20, warmup = 0, duration = "300ms", timeout = "60s" }\n'


def system(name, *flaws):
    start = json.dumps([sys.executable, str(ROOT / "tests/support/service.py"), *flaws])
    return f'system.{name} = {{ start = {start}, quiet = "100ms" }}\n'


def scenario(folder, *parts, workload=WORKLOAD):
    (folder / "w.toml").write_text(workload)
    (folder / "s.toml").write_text("".join(['workload = "w.toml"\n', LOAD, *parts]))
    return folder / "s.toml"


def on_one_line(output):
    return " ".join(output.split())

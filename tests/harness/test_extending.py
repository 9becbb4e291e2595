"""A system and a kind of fault are each one new file and one line in a table."""

import shutil
from pathlib import Path

from tests.support.running import indoubt, urls

ROOT = Path(__file__).parents[2]

SYSTEM = """
from coordinators.model import Outcome, Reply
from coordinators.points import Point, Subject
from harness.systems.system import Layout, System


class Boaster:
    def __init__(self, points):
        self.points = points

    async def execute(self, operation):
        await self.points.reach("before-boast", Subject(operation.id))
        return Reply(Outcome.COMMITTED)


class Toy(System):
    def layout(self, setting):
        return Layout(setting)

    def assemble(self, resources):
        return Boaster(resources.points)


TOY = Toy(about="It says yes and does nothing.", points=(Point("before-boast"),))
"""
FAULT = """
from harness.faults.fault_type import FaultType


class Nap(FaultType):
    async def strike(self, strike):
        target = strike.targets.by_name[strike.record.target]
        await target.pause()
        strike.struck()
        await strike.last()
        await target.start()
        strike.ended()


NAP = Nap("{} took a nap")
"""
SCENARIO = """
workload = "transfer"
protocols = ["toy", "2pc"]
load = { rate = 10, warmup = 0, duration = "3500ms" }
fault = [
    { kind = "nap", target = "coordinator", at = "200ms", for = "300ms" },
    { kind = "nap", target = "coordinator", at = "600ms", for = "100ms", point = "before-boast" },
]
"""


def add(folder, file, text, name, entry):
    (folder / file).write_text(text)
    module = ".".join(("harness", folder.name, *Path(file).with_suffix("").parts))
    table = folder / "table.py"
    row = f'    "{name}": {entry},\n'
    table.write_text(f"from {module} import {entry}\n" + table.read_text().replace("\n}\n", f"\n{row}}}\n"))


def test_a_toy_system_and_a_toy_fault_run_through_to_the_report(servers, tmp_path):
    harness = shutil.copytree(ROOT / "harness", tmp_path / "source" / "harness")
    add(harness / "systems", "toy.py", SYSTEM, "toy", "TOY")
    add(harness / "faults", "kinds/nap.py", FAULT, "nap", "NAP")
    (tmp_path / "s.toml").write_text(SCENARIO)
    env = urls(servers) | {"PYTHONPATH": str(harness.parent)}
    done = indoubt("run", tmp_path / "s.toml", out=tmp_path / "run", env=env)
    assert (done.status, done.verdicts) == (1, {"toy": "violated", "2pc": "consistent"}), done.output
    assert done.of("toy")["violations"]["lost"] > 0
    assert [fault["fired"] for trial in done.trials for fault in trial["faults"]] == [True, True, True, None]

    # The report needs neither file: the unchanged source builds it too.
    assert indoubt("report", done.folder, out=tmp_path / "again").status == 1
    report = (tmp_path / "again" / "report.md").read_text()
    assert "It says yes and does nothing." in report
    assert "coordinator took a nap" in report

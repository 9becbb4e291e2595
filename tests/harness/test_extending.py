"""A system, a kind of fault and an engine are each one new file and one line in a table."""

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


class WithIdler(Layout):
    @property
    def servers(self):
        return super().servers | {"idler": "idler"}


class Toy(System):
    def layout(self, setting):
        return WithIdler(setting)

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
ENGINE = """
from harness.engines.engine import Engine
from harness.engines.findings import Finding, Level
from harness.engines.model import Description


async def describe(address):
    return Description("0.7", {})


async def check(server, demands):
    yield Finding(Level.OK, f"{server.name} idles")


IDLER = Engine(
    name="idler",
    title="Idler",
    ports={"idle": 7},
    database="",
    package="idler",
    version="0",
    programs=("true", "sleep"),
    settings={},
    prepare=lambda home, password: [home.programs["true"]],
    command=lambda home, port: [home.programs["sleep"], "600"],
    ping=describe,
    describe=describe,
    check=check,
)
"""
SCENARIO = """
workload = "transfer"
protocols = ["toy", "2pc"]
load = { rate = 10, warmup = 0, duration = "1s" }
fault = [
    { kind = "nap", target = "coordinator", at = "200ms", for = "300ms" },
    { kind = "nap", target = "coordinator", at = "600ms", for = "100ms", point = "before-boast" },
]
"""


def add(folder, file, text, name, entry):
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_text(text)
    module = ".".join(("harness", folder.name, *Path(file).with_suffix("").parts))
    table = folder / "table.py"
    row = f'    "{name}": {entry},\n'
    table.write_text(f"from {module} import {entry}\n" + table.read_text().replace("\n}\n", f"\n{row}}}\n"))


def test_a_toy_system_fault_and_engine_run_through_to_the_report(servers, tmp_path):
    harness = shutil.copytree(ROOT / "harness", tmp_path / "source" / "harness")
    add(harness / "systems", "toy.py", SYSTEM, "toy", "TOY")
    add(harness / "faults", "kinds/nap.py", FAULT, "nap", "NAP")
    add(harness / "engines", "idler/engine.py", ENGINE, "idler", "IDLER")
    (tmp_path / "s.toml").write_text(SCENARIO)
    env = urls(servers) | {"PYTHONPATH": str(harness.parent), "INDOUBT_BINARIES": "/bin"}
    done = indoubt("run", tmp_path / "s.toml", out=tmp_path / "run", env=env)
    assert (done.status, done.verdicts) == (1, {"toy": "violated", "2pc": "consistent"}), done.output
    assert done.of("toy")["violations"]["lost"] > 0
    assert [fault["fired"] for trial in done.trials for fault in trial["faults"]] == [True, True, True, None]

    # The report needs none of the files: the unchanged source builds it too.
    assert indoubt("report", done.folder, out=tmp_path / "again").status == 1
    report = (tmp_path / "again" / "report.md").read_text()
    assert "It says yes and does nothing." in report
    assert "coordinator took a nap" in report
    assert "| idler | 0.7 |" in report and "idler" in done.of("toy")["cost"]["processes"]

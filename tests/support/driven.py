"""One real trial in the test's own loop. The test sends each operation, and strikes and heals each fault."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from harness.analysis.analysed import analyse_folder
from harness.engines.launch import open_servers
from harness.engines.options import ServerOptions
from harness.faults.outages import Outages
from harness.runfolder.history import load_trial
from harness.runner.driving import CRASH_TRIES
from harness.runner.errands import Errands
from harness.runner.shared import Options, Shared
from harness.runner.trial import open_trial
from harness.scenario.file import load_scenario
from harness.scenario.model import Fault
from harness.systems.needs import needed_servers
from harness.systems.table import CATALOG
from tests.support import warm
from tests.support.running import PATIENT, undeclared_points
from tests.support.waiting import until


class Driven:
    """Once the trial has ended, it has `summary`, `operations` and `history`."""

    def __init__(self, trial, generator):
        self.trial = trial
        self.stores = trial.deployment.databases.stores
        self.errands = Errands(generator, trial.job(), trial.feed)
        self._sending = []

    def send(self, count=1):
        """Sends these at once. The task ends when each has its answer or has timed out."""
        self._sending.append(self.trial.watch(self.errands.send(count)))
        return self._sending[-1]

    async def strike(self, kind, target, point=None):
        """Sends operations until the fault has struck, and returns its record. It lasts until `heal`."""
        trial = self.trial
        task = trial.inflict(Fault(kind, target, point=point), from_s=trial.now_s())
        record = trial.faults[-1][1]
        if point or kind == "drop-reply":
            search = self.errands.search(lambda: record.struck_s is not None, CRASH_TRIES)
            self._sending.append(trial.watch(search))
        await until(lambda: record.fired or task.done())
        assert record.fired, record
        return record

    async def answered(self):
        await asyncio.gather(*self._sending)

    async def heal(self):
        self.trial.fault_schedule.heal()
        await self.trial.await_faults()

    def has_passed(self, process, point):
        lines = self.trial.deployment.nodes[process].spec.events.read_text().splitlines()
        return any(point in line.split("\t") for line in lines)

    async def _end(self):
        await self.heal()
        await self.answered()
        self.trial.enough.set()
        await self.trial.finish(self.errands.told)
        analysed, self.operations = analyse_folder(self.trial.folder)
        self.summary, self.history = analysed.summary.model_dump(), load_trial(self.trial.folder)


@pytest.fixture(scope="session")
def generator():
    return warm.generator()


@pytest.fixture
def drive(servers, supervisor, fork_server, generator, tmp_path):
    """Given a scenario, whose own faults are left out. Any server that it names is started for it."""

    @asynccontextmanager
    async def drive(scenario, protocol, *sets, case=None, breakable=False):
        sets = ["load.warmup=0", *PATIENT, *sets]
        plans = load_scenario(str(scenario), catalog=CATALOG, protocols=[protocol], sets=sets).plans
        [plan] = [plan for plan in plans if plan.labels.get("case") == case]
        named = {name: engine for name, engine in needed_servers([plan]).items() if name not in servers}
        folder = tmp_path / "driven"
        async with open_servers(named, ServerOptions(), supervisor, folder / "logs") as own:
            shared = Shared(
                folder, Options(), supervisor, servers | own, fork_server, generator, Outages(), print
            )
            async with open_trial(shared, plan, 1, breakable=breakable, timed=False) as trial:
                trial.begin(observed=True)
                yield (driven := Driven(trial, generator))
                await driven._end()
        assert not undeclared_points(folder)

    return drive

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import pytest

from coordinators.model import now_ms
from harness.engines.invariants import Invariants
from harness.engines.launch import open_servers
from harness.engines.options import ServerOptions
from harness.faults.outages import Outages
from harness.runfolder.history import trial_folder
from harness.runfolder.manifest import LOCK
from harness.runner import records
from harness.runner.deployment import Deployment
from harness.runner.shared import Options, Shared
from harness.scenario.file import load_scenario
from harness.systems.databases import Databases
from harness.systems.needs import needed_servers
from harness.systems.table import CATALOG
from tests.support.outside import Outside
from tests.support.running import url
from workloads.schedule import Draw

PATIENT = ("tuning.call_timeout=1m", "tuning.retry_budget=2m", "tuning.lease=10m")


@dataclass
class Stopped:
    outside: Outside
    folder: Path
    trial: Path
    databases: Databases
    op_id: str  # the operation that was at the point

    async def recover(self, *words):
        return await self.outside.indoubt("recover", self.folder, *words)

    async def prepared(self):
        return (await self.outside.left(self.folder))[1]

    async def finish_by_hand(self, store, commit):
        [attempt] = await self.databases.stores[store].prepared()
        assert await self.databases.stores[store].finish(attempt, commit)


async def send(deployment, draw, seq):
    kind, params = draw.at(seq)
    at = deployment.endpoints["coordinator"]
    body = {"kind": kind, "params": params, "created_ms": now_ms(), "resent": False}
    token = {"Authorization": f"Bearer {at.password}"}
    with suppress(aiohttp.ClientError):
        async with aiohttp.request("POST", f"http://{at.host}:{at.port}", json=body, headers=token) as answer:
            await answer.read()


async def run_until(deployment, draw, point):
    """Send one operation at a time: two that end, and more until one is at the point. Returns its id."""
    for seq in range(2):
        await send(deployment, draw, seq)
    with deployment.nodes.armed(list(deployment.nodes), "trap", point, None) as sprung:
        await asyncio.gather(*(node.status(60) for node in deployment.nodes.values()))  # all are armed
        while not sprung.done():
            sending = asyncio.create_task(send(deployment, draw, seq := seq + 1))
            await asyncio.wait([sending, sprung], return_when=asyncio.FIRST_COMPLETED)
        await deployment.halt()
    await sending
    return draw.at(seq)[1]["op_id"]


@pytest.fixture
async def stop(servers, supervisor, fork_server, tmp_path):
    """Leaves a run folder and databases as kill -9 of the harness does, with one operation at a point.

    The servers are the user's, but for those that `died` with the run.
    """
    stack, outside, folder = AsyncExitStack(), Outside(servers), tmp_path / "run"
    outside.env["INDOUBT_SERVER_CARDS_API_DB_URL"] = url(servers["log"])
    urls = {name: url(server) for name, server in {**servers, "cards-api-db": servers["log"]}.items()}

    async def stop(protocol, point, workload="transfer", more="", died=()):
        (tmp_path / "s.toml").write_text(f'workload = "{workload}"\n{more}')
        scenario = load_scenario(
            str(tmp_path / "s.toml"), catalog=CATALOG, protocols=[protocol], sets=PATIENT
        )
        [plan], trial = scenario.plans, trial_folder(folder, 1, protocol)
        opening = open_servers(needed_servers([plan]), ServerOptions(urls), supervisor, folder / "logs")
        opened = await stack.enter_async_context(opening)
        for name in died:
            opened[name].local = True
        (folder / LOCK).touch()
        for name in ("events", "logs"):
            (trial / name).mkdir(parents=True)
        shared = Shared(folder, Options(), supervisor, opened, fork_server, None, Outages(), print)
        deployment = Deployment(shared, plan, 1, trial, stack, breakable=False)
        stack.callback(deployment.databases.close)
        stack.push_async_callback(deployment.halt)
        deployment.databases.save_manifest(trial, protocol)
        await deployment.databases.create()
        await (invariants := Invariants(plan.setting.workload, deployment.databases.stores)).begin()
        records.save_start(trial, plan.setting, deployment.prefix, invariants.totals)
        await deployment.build()
        await deployment.launch()
        draw = Draw(plan.setting.workload, plan.setting.seed, deployment.prefix)
        op_id = await run_until(deployment, draw, point)
        for name in died:
            await (deployment.databases.log if name == "log" else deployment.databases.stores["cards"]).drop()
        return Stopped(outside, folder, trial, deployment.databases, op_id)

    async with stack:
        yield stop

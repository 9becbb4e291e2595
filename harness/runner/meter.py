"""What a protocol costs to run, over the measured window. An API store's work is another company's."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import psutil

from coordinators.runtime.spec import BYSTANDER
from harness.engines.databases import fsyncs
from harness.processes.process import Process
from harness.runfolder.records import Cost
from harness.runner.deployment import Deployment

T = TypeVar("T")

RSS_EVERY_S = 2.0


@dataclass(frozen=True)
class _Reading:
    processes: dict[str, Process]
    cpu_s: dict[str, float]
    busy_s: float
    all_s: float
    counts: Counter[str] | None


class Meter:
    def __init__(self, deployment: Deployment, locust: Process) -> None:
        self._deployment = deployment
        self._locust = locust
        self._providers = {*deployment.layout.providers, *deployment.layout.provider_servers}
        self._readings: list[_Reading] = []
        self._rss_mb: dict[str, float] = {}
        self._fsyncs: dict[str, int | None] = {}
        self._first: dict[str, Process] = {}
        self._commits = 0

    async def begin(self) -> None:
        """Call this before the protocol's processes start."""
        self._first = self._processes()
        self._fsyncs = await self._read_fsyncs()

    async def read(self) -> None:
        """Call this at each end of the window."""
        processes = self._processes()
        counts = await self._counts()
        cpu_s = await asyncio.to_thread(lambda: {name: each.cpu_s() for name, each in processes.items()})
        times = psutil.cpu_times()
        idle_s = times.idle + getattr(times, "iowait", 0)
        cpu_s["harness"] = time.process_time()
        self._readings.append(_Reading(processes, cpu_s, sum(times) - idle_s, sum(times), counts))
        self._note_rss(await asyncio.to_thread(lambda: {n: each.rss_mb() for n, each in processes.items()}))

    async def watch_memory(self) -> None:
        while True:
            await asyncio.sleep(RSS_EVERY_S)
            nodes = self._without_providers(self._deployment.nodes).items()
            self._note_rss({name: node.process.rss_mb(tree=False) for name, node in nodes if node.process})

    async def settled(self) -> None:
        """Call this while the processes still run."""
        self._commits = (await self._counts() or Counter())["commits"]

    async def cost(self, alone: bool) -> Cost:
        """Call this once they have ended. A server's work for several trials cannot be told apart."""
        deployment = self._deployment
        cost = Cost(
            processes=list(self._without_providers(deployment.targets.by_name)),
            tables=deployment.tables,
            peak_rss_mb=self._rss_mb,
        )
        if len(self._readings) < 2:
            return cost
        start, end = self._readings
        unbroken = [name for name in end.cpu_s if start.processes.get(name) is end.processes.get(name)]
        cost.cpu_s = {name: end.cpu_s[name] - start.cpu_s[name] for name in unbroken}
        if end.all_s > start.all_s:
            cost.machine_busy = (end.busy_s - start.busy_s) / (end.all_s - start.all_s)
        if not alone:
            cost.cpu_s = {}
        elif start.counts is not None and end.counts is not None and len(unbroken) == len(end.cpu_s):
            cost.counts = {"round_trips": 0, "commits": 0, "messages": 0, **(end.counts - start.counts)}
            if self._commits and BYSTANDER not in deployment.nodes and (total := await self._new_fsyncs()):
                # PostgreSQL reports a session's fsyncs late, so the whole trial's are shared out by commits.
                cost.counts["fsyncs"] = round(total * cost.counts["commits"] / self._commits)
        return cost

    async def _new_fsyncs(self) -> int | None:
        now, total = self._processes(), 0
        for name, after in (await self._read_fsyncs()).items():
            before = self._fsyncs[name]
            if before is None or after is None or self._first.get(name) is not now.get(name):
                return None
            total += after - before
        return total

    async def _read_fsyncs(self) -> dict[str, int | None]:
        servers = self._without_providers(self._deployment.databases.servers).items()
        return {name: await fsyncs(each) for name, each in servers if each.engine.storage}

    async def _counts(self) -> Counter[str] | None:
        """None if a process cannot be asked."""
        nodes = [
            node
            for name, node in self._without_providers(self._deployment.nodes).items()
            if name != BYSTANDER
        ]
        total = Counter[str]()
        for status in await asyncio.gather(*(node.status() for node in nodes)):
            if status is None:
                return None
            total.update(status.counts)
        return total

    def _processes(self) -> dict[str, Process]:
        nodes, servers = self._deployment.nodes, self._deployment.databases.servers
        running = {
            **{n: each.process for n, each in nodes.items()},
            **{n: s.process for n, s in servers.items()},
        }
        counted = self._without_providers(running).items()
        return {name: process for name, process in counted if process} | {"locust": self._locust}

    def _without_providers(self, by_name: Mapping[str, T]) -> dict[str, T]:
        return {name: each for name, each in by_name.items() if name not in self._providers}

    def _note_rss(self, rss_mb: dict[str, float | None]) -> None:
        for name, size in rss_mb.items():
            if size is not None:
                self._rss_mb[name] = max(size, self._rss_mb.get(name, 0))

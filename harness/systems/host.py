"""What starts a system's processes in one trial, says when they have settled, and adds to their audit."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple, Protocol

import pyarrow as pa

from coordinators.model import Address
from coordinators.runtime.spec import Spec
from harness.engines.engine import Server, StoreDatabase
from harness.errors import ungrouped
from harness.faults.wire.tap import Taps
from harness.processes.nodes import Node, Nodes
from harness.processes.supervisor import Supervisor
from harness.runfolder.records import Trial
from harness.scenario.model import Plan
from harness.service.watch import Audited
from harness.systems.log_database import LogDatabase
from harness.systems.settle import settle


class Ground(NamedTuple):
    """What a trial lends its host."""

    plan: Plan
    processes: Collection[str]  # the system's own, by name
    stores: Mapping[str, StoreDatabase]
    outside: Mapping[str, Server]  # by store
    log: LogDatabase | None
    nodes: Nodes
    taps: Taps | None
    supervisor: Supervisor
    scratch: Path  # a folder that it may create
    stack: AsyncExitStack


class Host(Protocol):
    """Its methods are called in this order."""

    async def build(self, spec_of: Callable[[str], Awaitable[Spec]]) -> dict[str, Address]:
        """Add its processes to the nodes, and start none. Returns where each takes operations, if it does."""

    async def prepare(self) -> None:
        """Bring the stores to the state from which the audit counts."""

    async def start(self) -> None: ...

    async def before_load(self) -> None: ...

    async def settle(self, audited: Audited) -> bool:
        """Wait until nothing is left to do. False if settle.timeout came first."""

    async def halt(self) -> None:
        """End whatever it runs beside the nodes. It may be called at any time, and again."""

    async def look_back(self, away: Collection[str]) -> None:
        """Read what only it needs, before the evidence is read. `away` is the servers that are gone."""

    def audit(self, trial: Trial, clients: pa.Table, witnesses: pa.Table) -> None:
        """Add what it has seen to a trial that has its evidence."""

    async def close(self) -> None:
        """Let go of the stores, however the trial has ended."""


class ProtocolHost:
    """Of a built-in protocol, whose processes can be asked what is left, and whose steps leave witnesses."""

    def __init__(self, ground: Ground) -> None:
        self._ground = ground

    async def build(self, spec_of: Callable[[str], Awaitable[Spec]]) -> dict[str, Address]:
        nodes, names = self._ground.nodes, self._ground.processes
        for name in names:
            nodes[name] = Node(await spec_of(name), nodes)
        return {name: address for name in names if (address := nodes[name].spec.listen)}

    async def prepare(self) -> None:
        """The workload's setup has done it all."""

    async def start(self) -> None:
        async with ungrouped(), asyncio.TaskGroup() as group:
            for name in self._ground.processes:
                group.create_task(self._ground.nodes[name].start())

    async def before_load(self) -> None:
        pass

    async def settle(self, audited: Audited) -> bool:
        ground = self._ground
        return await settle(ground.nodes, ground.stores, ground.log, ground.plan.setting.settle_timeout_s)

    async def halt(self) -> None:
        pass

    async def look_back(self, away: Collection[str]) -> None:
        pass

    def audit(self, trial: Trial, clients: pa.Table, witnesses: pa.Table) -> None:
        pass

    async def close(self) -> None:
        pass

"""The user's service in one trial: its processes, its commands, its clients, and the watch over it."""

import json
import secrets
import shutil
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import aiohttp
import pyarrow as pa

from coordinators.model import Address
from coordinators.runtime.spec import Spec
from harness.analysis.wording import listed
from harness.engines.engine import Server, StoreDatabase
from harness.engines.http.stand_in import stand_ins
from harness.engines.local import claim_port, is_free
from harness.engines.model import LOOPBACK
from harness.errors import RunError
from harness.faults.wire.tap import Taps
from harness.processes.listener import listening
from harness.processes.nodes import Nodes
from harness.processes.supervisor import Supervisor
from harness.runfolder.records import Trial
from harness.scenario.model import COMMAND, Plan
from harness.scenario.secrets import secrets_of
from harness.service.calls import Call, Calls
from harness.service.client import Client
from harness.service.command import Commands
from harness.service.environment import Home
from harness.service.front import Front
from harness.service.node import ServiceNode
from harness.service.watch import Audited, ServiceWatch

SERVER = "coordinator"  # the name of the process that takes requests


class ServiceHost:
    """It is a `Host`, as harness/systems/host.py describes one."""

    _commands: Commands
    _front_at: Address

    def __init__(
        self,
        plan: Plan,
        stores: Mapping[str, StoreDatabase],
        outside: Mapping[str, Server],
        nodes: Nodes,
        taps: Taps,
        supervisor: Supervisor,
        state: Path,
        stack: AsyncExitStack,
    ) -> None:
        """`state` is a folder to create, in which the service may keep files."""
        self.service = service = plan.setting.services[plan.protocol]
        self.state = state
        addresses = [store.address for store in stores.values()] + [each.address for each in outside.values()]
        self.secrets = secrets_of(service.texts, service.folder, (each.password for each in addresses))
        self.stand_ins = stand_ins(outside)
        for name, stand_in in self.stand_ins.items():
            stand_in.serve(plan.setting.workload.outside[name], self.secrets)
        self._plan = plan
        self._nodes = nodes
        self._taps = taps
        self._stack = stack
        self._home = Home(service, supervisor, nodes, state, self.secrets)
        self._watch = ServiceWatch(plan, service, stores, taps)
        self._front: Front | None = None

    async def build(self, spec_of: Callable[[str], Awaitable[Spec]]) -> dict[str, Address]:
        self.state.mkdir(mode=0o700)
        self._stack.callback(shutil.rmtree, self.state, ignore_errors=True)
        for name in self.service.programs:
            spec = replace(await spec_of(name), events=None)
            if name == SERVER and self.service.port:
                spec = replace(spec, listen=self._fixed_address())
            self._nodes[name] = ServiceNode(spec, self._nodes, self._home, self.troubles)
        self._commands = Commands(await spec_of(COMMAND), self._home)
        port = self._stack.enter_context(claim_port()).getsockname()[1]
        self._front_at = Address(LOOPBACK, port, password=secrets.token_urlsafe(16))
        return {SERVER: self._front_at}

    async def prepare(self) -> None:
        await self._watch.before_start()
        await self._commands.prepare()

    async def start(self) -> None:
        for name in self.service.programs:
            await self._nodes[name].start()

    async def kill(self, process: str) -> None:
        await (self._commands if process == COMMAND else self._nodes[process]).kill()

    def process_using(self, port: int) -> str | None:
        """The name of the one that has a socket on this local port."""
        for name in self.service.programs:
            if (process := self._nodes[name].process) and process.uses(port):
                return name
        return COMMAND if self._commands.use(port) else None

    def troubles(self) -> list[str]:
        """Why some of what it sent was not read, or not answered."""
        return [
            *self._taps.troubles(),
            *(text for each in self.stand_ins.values() for text in each.troubles()),
        ]

    def client(self, call: Call, timeout_s: float, shared: aiohttp.BaseConnector | None = None) -> Client:
        at = self._nodes[SERVER].spec.listen if SERVER in self._nodes else None
        base = f"http://{at.host}:{at.port}" if at else ""
        return Client(base, self._commands, call.variables, timeout_s, self.secrets, shared)

    async def before_load(self) -> None:
        calls = Calls(self._plan.setting, self.service, "")
        self._front = Front(self._plan, calls, self.client, self.secrets, self._nodes.fail)
        self._stack.enter_context(listening(self._front_at, self._front.handle, cancels=True))
        await self._watch.before_load()

    async def settle(self, audited: Audited) -> bool:
        return await self._watch.settle(audited)

    async def halt(self) -> None:
        if self._front:
            await self._front.close()

    async def look_back(self, away: Collection[str]) -> None:
        await self._watch.look_back(away)

    async def close(self) -> None:
        await self._watch.close()

    def audit(self, trial: Trial, clients: pa.Table, witnesses: pa.Table) -> None:
        self._watch.audit(trial, clients, witnesses)
        trial.unjudged += [*self.troubles(), *self._unchecked_calls()]

    def _unchecked_calls(self) -> Iterator[str]:
        """Under load, a call cannot be tied to its operation."""
        ignored = {name.casefold() for name in self.service.ignore}
        for store, stand_in in self.stand_ins.items():
            called = sorted(route.name for route in stand_in.called if route.has_rows)
            if routes := [name for name in called if name.casefold() not in ignored]:
                line = json.dumps([*self.service.ignore, *routes], ensure_ascii=False)
                yield (
                    f'it called {listed(routes)} at "{store}", which only indoubt crash checks. To leave that'
                    f" out here, write system.{self._plan.protocol}.ignore = {line}"
                )

    def _fixed_address(self) -> Address:
        """It must be free, or requests would go to a program that is not ours."""
        if not is_free(port := self.service.port):
            raise RunError(f"system.{self._plan.protocol}.port: port {port} is in use, or is not allowed")
        return Address(LOOPBACK, port)

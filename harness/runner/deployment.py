"""One system, running: fresh databases, its processes, and the links between them."""

import asyncio
import re
import secrets
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from coordinators.model import Address
from coordinators.runtime.spec import BYSTANDER, LOCKS, LOG, Site, Spec
from harness.engines.local import claim_port
from harness.engines.model import LOOPBACK
from harness.engines.mosquitto.engine import packet_limit
from harness.errors import ungrouped
from harness.faults.network import API, CLIENT, Network
from harness.faults.pair import Pair
from harness.faults.targets import Targets
from harness.processes.nodes import Node, Nodes
from harness.runner.shared import Shared
from harness.runner.standbys import most_lost_s
from harness.scenario.model import Plan
from harness.systems.databases import Databases
from harness.systems.provider import ProviderSpec
from harness.systems.system import BROKER, LOCK_SERVER
from harness.systems.table import SYSTEMS


class Deployment:
    def __init__(
        self, shared: Shared, plan: Plan, folder: Path, stack: AsyncExitStack, breakable: bool
    ) -> None:
        """`breakable` puts a proxy on every link."""
        self.system = system = SYSTEMS[plan.protocol]
        self.layout = system.layout(plan.setting)
        self.databases = databases = Databases(self.layout, shared.servers)
        self.network = Network(plan.setting, stack, breakable)
        self.nodes = Nodes(shared.fork_server, plan.setting.workload.source)
        self.targets = Targets(
            plan.setting,
            databases.namespace,
            system.points,
            system.prepares,
            self.nodes,
            databases.servers,
            databases.stores,
            self.network,
            shared.outages,
        )
        self.endpoints: dict[str, Address] = {}  # where clients reach each process that takes requests
        self.tables = 0  # the system's own
        self._plan = plan
        self._lag_s = most_lost_s(plan.setting, breakable=breakable)
        self._shared = shared
        self._folder = folder
        self._stack = stack
        self._token = secrets.token_urlsafe(16)

    async def start(self) -> None:
        for name, server in self.databases.servers.items():
            if isinstance(server, Pair):
                await server.begin()
                self.network.add_standby(name, server.link)
        if self.system.module:
            self.nodes.fork_server = await self._shared.fork_server.importing(self.system.module)
        for name in self.layout.providers:
            self.nodes[name] = Node(await self._provider_spec(name), self.nodes)
        for name in self.layout.processes:
            self.nodes[name] = Node(await self._spec(name), self.nodes)
        async with ungrouped(), asyncio.TaskGroup() as group:
            for node in self.nodes.values():
                group.create_task(node.start())
        stores = [self.databases.stores[name] for name in self.layout.own_stores]
        self.tables = await self.system.tables(self.layout, self.databases.log, stores)

    async def halt(self) -> None:
        await asyncio.gather(*(node.kill() for node in self.nodes.values()))

    async def _spec(self, name: str) -> Spec:
        """Each process is given a route only to what it uses."""
        setting, layout, databases = self._plan.setting, self.layout, self.databases
        role, _, own_store = name.partition(":")
        apis, log, broker, lock, listen, limit = {}, None, None, None, None, None
        stores = await self._sites(name, [own_store] if role == "service" else layout.own_stores)
        if role in ("coordinator", BYSTANDER) or (role, own_store) == ("service", layout.calling_store):
            for store in setting.workload.api_stores:
                provider = self.nodes[f"{API}:{store}"].spec
                assert provider.listen
                apis[store] = await self.network.route(name, provider.name, provider.listen)
        if layout.lock and role in ("coordinator", "service"):
            address = replace(databases.servers[LOCK_SERVER].address, database=databases.namespace)
            lock = layout.lock, await self.network.route(name, LOCKS, address)
        if role in ("coordinator", BYSTANDER):
            host = self._shared.options.workers.host  # loopback, unless remote workers were asked for
            listen = Address(host, self._free_port(), password=self._token)
            self.endpoints[name] = await self.network.route(CLIENT, name, listen, host)
        if databases.log and role in ("coordinator", "relay"):
            log = await self.network.route(name, LOG, databases.log.address)
        if layout.messages and role != BYSTANDER:
            broker = await self.network.route(name, BROKER, databases.servers[BROKER].address)
            limit = packet_limit(databases.servers[BROKER].settings)
        events, output = self._files(name)
        return Spec(
            name=name,
            protocol=self._plan.protocol,
            namespace=databases.namespace,
            transactions=tuple(kind.transaction for kind in setting.workload.kinds),
            stores=stores,
            log=log,
            broker=broker,
            coordinators=layout.coordinators,
            apis=apis,
            synchronous=setting.synchronous,
            lag_s=self._lag_s,
            extra_relays=layout.extra_relays,
            relay=setting.relay,
            tuning=setting.tuning,
            lock=lock,
            packet_limit=limit,
            listen=listen,
            events=events,
            output=output,
        )

    async def _provider_spec(self, name: str) -> ProviderSpec:
        """Another company's service has none of the scenario's tuning, and no client's token opens it."""
        setting, store = self._plan.setting, name.partition(":")[2]
        api, (events, output) = setting.workload.stores[store].api, self._files(name)
        assert api
        return ProviderSpec(
            name=name,
            protocol=self._plan.protocol,
            namespace=self.databases.namespace,
            transactions=tuple(kind.transaction for kind in setting.workload.kinds),
            stores=await self._sites(name, [store]),
            log=None,
            broker=None,
            coordinators=(),
            synchronous=setting.synchronous,
            listen=Address(LOOPBACK, self._free_port(), password=secrets.token_urlsafe(16)),
            events=events,
            output=output,
            api=api,
            seed=setting.seed,
        )

    async def _sites(self, name: str, stores: list[str]) -> dict[str, Site]:
        sites = {}
        for store in stores:
            place, address = self.databases.stores[store].place, self.databases.stores[store].address
            route = await self.network.route(name, place.server.name, address)
            sites[store] = Site(place.store.engine, route, place.server.name)
        return sites

    def _free_port(self) -> int:
        return int(self._stack.enter_context(claim_port()).getsockname()[1])

    def _files(self, name: str) -> tuple[Path, Path]:
        """For a process's events and its output."""
        file = re.sub(r"\W", "-", name)
        return (
            self._folder / "events" / f"{len(self.nodes)}-{file}.tsv",
            self._folder / "logs" / f"{file}.log",
        )

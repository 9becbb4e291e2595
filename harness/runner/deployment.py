"""One system, running: fresh databases, its processes, and the links between them."""

import asyncio
import re
import secrets
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from coordinators.engines import LOCK_SERVER
from coordinators.model import Address
from coordinators.points import Point
from coordinators.runtime.spec import BYSTANDER, LOCKS, LOG, Site, Spec
from harness.engines.local import claim_port
from harness.engines.model import LOOPBACK
from harness.engines.mosquitto.engine import packet_limit
from harness.errors import ungrouped
from harness.faults.network import API, CLIENT, Network
from harness.faults.pair import Pair
from harness.faults.targets import Targets
from harness.processes.nodes import Node, Nodes
from harness.runner.brokers import Brokers
from harness.runner.shared import Shared
from harness.runner.standbys import most_lost_s
from harness.runner.wiring import id_prefix, open_taps
from harness.scenario.model import COMMAND, PROCESS, Plan
from harness.scenario.wire_points import wire_points
from harness.systems.databases import Databases
from harness.systems.host import Ground
from harness.systems.needs import system_of
from harness.systems.provider import ProviderSpec
from harness.systems.system import BROKER


class Deployment:
    def __init__(
        self, shared: Shared, plan: Plan, number: int, folder: Path, stack: AsyncExitStack, breakable: bool
    ) -> None:
        """`breakable` puts a proxy on every link."""
        self.system = system = system_of(plan)
        self.layout = system.layout(plan.setting)
        self.databases = databases = Databases(self.layout, shared.servers)
        self.network = Network(plan.setting, stack, breakable)
        self.brokers = Brokers(databases.outside, self.network)
        self.nodes = Nodes(shared.fork_server, plan.setting.workload.source)
        self.prefix = id_prefix(self.layout, number)  # of its operations' ids
        self.taps = (
            open_taps(databases, self.nodes, self.prefix, folder, stack) if self.layout.wired else None
        )
        on_the_wire = wire_points(plan.setting.workload) if self.taps else []
        self.targets = Targets(
            plan.setting,
            databases.namespace,
            (*system.points, *map(Point, on_the_wire)),
            system.prepares or bool(self.layout.service),
            self.nodes,
            databases.servers,
            databases.stores,
            self.network,
            shared.outages,
            own=bool(self.layout.service),
        )
        ground = Ground(
            plan=plan,
            processes=self.layout.own_processes,
            stores=databases.stores,
            outside=databases.outside,
            log=databases.log,
            nodes=self.nodes,
            taps=self.taps,
            supervisor=shared.supervisor,
            scratch=shared.supervisor.folder / databases.namespace,
            stack=stack,
        )
        self.host = system.host(ground)
        self.endpoints: dict[str, Address] = {}  # where clients reach each process that takes requests
        self.tables: int | None = None  # the system's own
        self._plan = plan
        self._lag_s = most_lost_s(plan.setting, breakable=breakable)
        self._shared = shared
        self._folder = folder.absolute()
        self._stack = stack
        self._token = secrets.token_urlsafe(16)

    @property
    def prepares(self) -> bool:
        """Of the user's own service, that is known only once it has."""
        return self.system.prepares or bool(self.taps and self.taps.traffic.branches)

    async def build(self) -> None:
        """Give each process its addresses, and start none."""
        for name, server in self.databases.servers.items():
            if isinstance(server, Pair):
                await server.begin()
                self.network.add_standby(name, server.link)
        if self.system.module:
            assert self._shared.fork_server
            self.nodes.fork_server = await self._shared.fork_server.importing(self.system.module)
        for name in self.layout.providers:
            self.nodes[name] = Node(await self._provider_spec(name), self.nodes)
        listening = await self.host.build(self._spec)
        if BYSTANDER in self.layout.processes:
            self.nodes[BYSTANDER] = Node(spec := await self._spec(BYSTANDER), self.nodes)
            assert spec.listen
            listening[BYSTANDER] = spec.listen
        for name, address in listening.items():
            self.endpoints[name] = await self.network.route(CLIENT, name, address, address.host)

    async def launch(self) -> None:
        async with ungrouped(), asyncio.TaskGroup() as group:
            for name in self.nodes.keys() - self.layout.own_processes:
                group.create_task(self.nodes[name].start())
        await self.host.start()
        stores = [self.databases.stores[name] for name in self.layout.own_stores]
        self.tables = await self.system.tables(self.layout, self.databases.log, stores)

    async def halt(self) -> None:
        await asyncio.gather(self.host.halt(), *(node.kill() for node in self.nodes.values()))
        if self.taps:
            await self.taps.cut()

    async def _spec(self, name: str) -> Spec:
        """Each process is given a route only to what it uses."""
        setting, layout, databases = self._plan.setting, self.layout, self.databases
        role, _, own_store = name.partition(":")
        apis, log, broker, lock, listen, limit = {}, None, None, None, None, None
        stores = await self._sites(name, [own_store] if role == "service" else layout.own_stores)
        further = name.startswith(PROCESS) or name == COMMAND
        if (
            further
            or role in ("coordinator", BYSTANDER)
            or (role, own_store) == ("service", layout.calling_store)
        ):
            for store in setting.workload.api_stores:
                provider = self.nodes[f"{API}:{store}"].spec
                assert provider.listen
                apis[store] = await self.network.route(name, provider.name, provider.listen)
        if layout.lock and role in ("coordinator", "service"):
            address = replace(databases.servers[LOCK_SERVER].address, database=databases.namespace)
            lock = layout.lock, await self.network.route(name, LOCKS, address)
        if further:
            listen = Address(LOOPBACK, self._free_port())
        elif role in ("coordinator", BYSTANDER):
            host = self._shared.options.workers.host  # loopback, unless remote workers were asked for
            listen = Address(host, self._free_port(), password=self._token)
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
            outside=await self._outside(name),
            bystanders=frozenset(kind.transaction.index for kind in setting.workload.kinds if kind.bystander),
            synchronous=setting.synchronous,
            forgetful=frozenset(name for name, mode in setting.standbys.items() if mode != "sync"),
            lag_s=self._lag_s,
            extra_relays=layout.extra_relays,
            relay=setting.relay,
            tuning=setting.tuning,
            lock=lock,
            packet_limit=limit,
            patience_s=None if setting.load.clients else setting.load.timeout_s,
            listen=listen,
            events=events,
            output=output,
        )

    async def _provider_spec(self, name: str) -> ProviderSpec:
        """Another company's service has none of the scenario's tuning, and no client's token opens it.

        The user's own service is given only its URL, so it then has no token.
        """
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
            listen=Address(
                LOOPBACK, self._free_port(), password="" if self.layout.service else secrets.token_urlsafe(16)
            ),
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
            if self.taps and name != BYSTANDER and store in self.taps.traffic.wires:
                fixed = place.store.port if self.layout.service else 0
                route = await self.taps.route(name, store, place.server.name, route, fixed)
            sites[store] = Site(place.store.engine, route, place.server.name)
        return sites

    async def _outside(self, name: str) -> dict[str, tuple[str, Address]]:
        found = {}
        for store in self._plan.setting.workload.outside.values():
            address = self.databases.outside[store.name].address
            found[store.name] = store.engine, await self.network.route_outside(name, store, address)
        return found

    def _free_port(self) -> int:
        return int(self._stack.enter_context(claim_port()).getsockname()[1])

    def _files(self, name: str) -> tuple[Path, Path]:
        """For a process's events and its output."""
        file = re.sub(r"\W", "-", name)
        return (
            self._folder / "events" / f"{len(self.nodes)}-{file}.tsv",
            self._folder / "logs" / f"{file}.log",
        )

"""One system, running: fresh databases, its processes, and the links between them."""

import asyncio
import re
import secrets
import shutil
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from coordinators.engines import LOCK_SERVER
from coordinators.model import Address
from coordinators.points import Point
from coordinators.runtime.spec import BYSTANDER, LOCKS, LOG, Site, Spec
from harness.engines.local import claim_port, is_free
from harness.engines.model import LOOPBACK
from harness.engines.mosquitto.engine import packet_limit
from harness.errors import RunError, ungrouped
from harness.faults.network import API, CLIENT, Network
from harness.faults.pair import Pair
from harness.faults.targets import Targets
from harness.processes.nodes import Node, Nodes
from harness.runner.shared import Shared
from harness.runner.standbys import most_lost_s
from harness.runner.wiring import id_prefix, open_taps
from harness.scenario.model import PROCESS, Plan
from harness.scenario.secrets import secrets_of
from harness.scenario.wire_points import wire_points
from harness.service.command import COMMAND, Commands
from harness.service.environment import Home
from harness.systems.databases import Databases
from harness.systems.needs import system_of
from harness.systems.provider import ProviderSpec
from harness.systems.service_node import ServiceNode
from harness.systems.system import BROKER


class Deployment:
    commands: Commands  # of the user's own service, once it is built

    def __init__(
        self, shared: Shared, plan: Plan, number: int, folder: Path, stack: AsyncExitStack, breakable: bool
    ) -> None:
        """`breakable` puts a proxy on every link."""
        self.system = system = system_of(plan)
        self.layout = system.layout(plan.setting)
        self.databases = databases = Databases(self.layout, shared.servers)
        self.network = Network(plan.setting, stack, breakable)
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

    @cached_property
    def secrets(self) -> list[str] | None:
        """What no log and no saved answer of the user's own service may hold. None for any other system."""
        if not (service := self.layout.service):
            return None
        passwords = (store.address.password for store in self.databases.stores.values())
        return secrets_of(service.texts, service.folder, passwords)

    @property
    def state(self) -> Path:
        """The folder in which the user's own service may keep files."""
        return self._shared.supervisor.folder / self.databases.namespace

    @property
    def base(self) -> str:
        """The address of the user's own service."""
        at = self.endpoints.get("coordinator")
        return f"http://{at.host}:{at.port}" if at else ""

    async def start(self) -> None:
        await self.build()
        if self.layout.service:
            await self.commands.prepare()
        await self.launch()

    async def build(self) -> None:
        """Give each process its addresses, and start none."""
        for name, server in self.databases.servers.items():
            if isinstance(server, Pair):
                await server.begin()
                self.network.add_standby(name, server.link)
        if self.system.module:
            self.nodes.fork_server = await self._shared.fork_server.importing(self.system.module)
        for name in self.layout.providers:
            self.nodes[name] = Node(await self._provider_spec(name), self.nodes)
        for name in self.layout.processes:
            self.nodes[name] = self._node(await self._spec(name))
        if self.layout.service:
            self.commands = Commands(await self._spec(COMMAND), self._home)

    async def launch(self) -> None:
        in_turn = list(self.layout.service.programs) if self.layout.service else []
        async with ungrouped(), asyncio.TaskGroup() as group:
            for name in self.nodes.keys() - in_turn:
                group.create_task(self.nodes[name].start())
        for name in in_turn:
            await self.nodes[name].start()
        if not self.layout.service:
            stores = [self.databases.stores[name] for name in self.layout.own_stores]
            self.tables = await self.system.tables(self.layout, self.databases.log, stores)

    async def halt(self) -> None:
        await asyncio.gather(*(node.kill() for node in self.nodes.values()))
        if self.taps:
            await self.taps.cut()

    def _node(self, spec: Spec) -> Node:
        if not self.layout.service or not self.taps or spec.name == BYSTANDER:
            return Node(spec, self.nodes)
        return ServiceNode(replace(spec, events=None), self.nodes, self._home, self.taps.troubles)

    @cached_property
    def _home(self) -> Home:
        assert self.layout.service
        self.state.mkdir(mode=0o700)
        self._stack.callback(shutil.rmtree, self.state, ignore_errors=True)
        return Home(self.layout.service, self._shared.supervisor, self.nodes, self.state, self.secrets or [])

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
            listen = Address(host, self._fixed_port(name) or self._free_port(), password=self._token)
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

    def _fixed_port(self, name: str) -> int:
        """It must be free, or requests would go to a program that is not ours."""
        port = self.layout.service.port if self.layout.service and name == "coordinator" else 0
        if port and not is_free(port):
            raise RunError(f"system.{self._plan.protocol}.port: port {port} is in use, or is not allowed")
        return port

    def _free_port(self) -> int:
        return int(self._stack.enter_context(claim_port()).getsockname()[1])

    def _files(self, name: str) -> tuple[Path, Path]:
        """For a process's events and its output."""
        file = re.sub(r"\W", "-", name)
        return (
            self._folder / "events" / f"{len(self.nodes)}-{file}.tsv",
            self._folder / "logs" / f"{file}.log",
        )

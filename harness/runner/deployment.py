"""One protocol, running: fresh databases, its processes, and the links between them."""

import asyncio
import re
import secrets
import shlex
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from coordinators.model import Address, Failed, Invalid
from coordinators.runtime.spec import BYSTANDER, LOCKS, LOG, Site, Spec
from harness.engines import inspection
from harness.engines.databases import drop_database, end_sessions
from harness.engines.inspection import Place
from harness.engines.local import claim_port
from harness.engines.mosquitto.server import packet_limit
from harness.errors import ProtocolError, RunError, in_words, ungrouped
from harness.faults import network
from harness.faults.outages import Breakable
from harness.processes.awaiting import together, uninterrupted
from harness.runfolder.manifest import save_manifest
from harness.runfolder.trail import read_trail
from harness.runner.shared import Shared
from harness.scenario.model import Setting
from harness.systems.log_database import LogDatabase
from harness.systems.nodes import Node, Nodes
from harness.systems.peer_tables import count_tables
from harness.systems.redis_rules import lock_of, set_durability
from harness.systems.table import PROTOCOLS


def sends_messages(protocol: str, setting: Setting) -> bool:
    if (peer := PROTOCOLS[protocol].peer) and peer.follow_ups:
        return False
    return PROTOCOLS[protocol].messages or any(kind.transaction.follow_ups for kind in setting.workload.kinds)


def roles(protocol: str, setting: Setting) -> list[str]:
    """The servers that a trial needs."""
    needed: list[str] = [store.engine for store in setting.workload.stores.values()]
    needed += [LOG] * (PROTOCOLS[protocol].log is not None) + ["broker"] * sends_messages(protocol, setting)
    needed += ["redis"] * bool(lock_of(protocol, setting))
    return list(dict.fromkeys(needed))


class Deployment:
    def __init__(
        self,
        shared: Shared,
        protocol: str,
        setting: Setting,
        folder: Path,
        stack: AsyncExitStack,
        breakable: bool,
    ) -> None:
        self.name = protocol
        self.protocol = PROTOCOLS[protocol]
        self.setting = setting
        self.lock = lock_of(protocol, setting)
        self.namespace = f"indoubt_{secrets.token_hex(4)}"
        self.servers = {role: shared.servers[role] for role in roles(protocol, setting)}
        self.network = network.Network(setting, stack, breakable)
        self.nodes = Nodes(shared.fork_server, setting.workload.source)
        self.warm_up: set[str] = set()  # the operations that a schedule has before its measured window
        self.endpoints: dict[str, Address] = {}  # where clients reach each process that takes requests
        self.stores = {
            name: inspection.ENGINES[store.engine](
                Place(store, number, self.namespace, self._database(name, number), self.servers[store.engine])
            )
            for number, (name, store) in enumerate(setting.workload.stores.items())
        }
        self.log = (
            LogDatabase(self.servers[LOG], self.namespace, self.protocol) if LOG in self.servers else None
        )
        self._shared = shared
        self._folder = folder
        self._stack = stack
        self._peer_tables: int | None = None
        self._token = secrets.token_urlsafe(16)

    @property
    def targets(self) -> Mapping[str, Breakable]:
        return {**{name: node for name, node in self.nodes.items() if name != BYSTANDER}, **self.servers}

    @property
    def databases(self) -> dict[str, str]:
        return {name: store.place.database for name, store in self.stores.items()}

    @property
    def tables(self) -> int:
        """The protocol's own tables, in the log and in every store."""
        if self._peer_tables is not None:
            return self._peer_tables
        in_log = sum(statement.startswith("CREATE TABLE") for statement in self.protocol.log or ())
        messages = "broker" in self.servers
        in_store = 2 * (self.protocol.inbox or messages) + messages  # inbox and watermark; outbox
        in_store += bool(self.lock and self.lock.fencing)
        return in_log + self.protocol.commands + in_store * len(self.stores)

    async def create(self) -> None:
        save_manifest(self._folder, self.name, self.namespace, self.stores, self.servers)
        messages, tailed = "broker" in self.servers, self.setting.relay == "log"
        source, inbox = self.setting.workload.source, self.protocol.inbox or messages
        creations = [
            store.create(
                source,
                inbox=inbox,
                outbox=messages,
                tailed=tailed,
                fenced=bool(self.lock and self.lock.fencing),
            )
            for store in self.stores.values()
        ]
        creations += [self.log.create(tailed=tailed)] if self.log else []
        await together(creations)
        if "redis" in self.servers:
            await set_durability(self.servers["redis"], self.setting)

    async def start(self) -> None:
        setting = self.setting
        coordinators = ("coordinator", "coordinator:2")[: setting.coordinators]
        messages = "broker" in self.servers
        relays = tuple(f"relay:{n}" for n in range(2, setting.relays + 1) if messages)
        services = [f"service:{name}" for name in self.stores if messages]
        bystander = [BYSTANDER] * any(kind.bystander for kind in setting.workload.kinds)
        common = Spec(
            name="",
            protocol=self.name,
            namespace=self.namespace,
            transactions=tuple(kind.transaction for kind in setting.workload.kinds),
            stores={},
            log=None,
            broker=None,
            coordinators=coordinators,
            extra_relays=relays,
            relay=setting.relay,
            tuning=setting.tuning,
            packet_limit=packet_limit(self.servers["broker"].settings) if messages else None,
        )
        if peer := self.protocol.peer:
            self.nodes.fork_server = await self._shared.fork_server.importing(peer.module)
        for name in (*services, *relays, *coordinators, *bystander):
            self.nodes[name] = Node(await self._spec(replace(common, name=name)), self.nodes)
        async with ungrouped(), asyncio.TaskGroup() as group:
            for node in self.nodes.values():
                group.create_task(node.start())
        if peer and peer.schema:
            self._peer_tables = await count_tables(peer.schema, self.log, self.stores.values())

    async def halt(self) -> None:
        await asyncio.gather(*(node.kill() for node in self.nodes.values()))

    async def drop(self) -> None:
        await together(scratch.drop() for scratch in (*self.stores.values(), self.log) if scratch)
        if self.lock:
            await drop_database(self.servers["redis"], self.namespace)

    async def quiet(self) -> dict[str, str]:
        """After a trial that was cut short: every server up, and no write of ours still on its way.

        Returns why that failed, by role.
        """
        self.network.cut()
        self.close()
        places = [(store.place.store.engine, store.place.database) for store in self.stores.values()]
        lost: dict[str, str] = {}

        async def calm(role: str) -> None:
            try:
                await self.servers[role].start()
                for name in (name for owner, name in [*places, (LOG, self.namespace)] if owner == role):
                    await end_sessions(self.servers[role], name)
            except (RunError, OSError) as error:
                lost[role] = in_words(error)

        await together(map(calm, self.servers))
        return lost

    async def clear(self, lost: Collection[str] = ()) -> list[str]:
        """End each prepared branch as was decided, on every server that answers. Returns what is left."""
        left, log_lost = [], LOG in lost
        for name, store in self.stores.items():
            if store.place.store.engine in lost:
                continue
            try:
                stay: set[str] = set()
                while attempts := set(await store.prepared()) - stay:
                    if not log_lost:
                        try:
                            commits = {a: bool(self.log and await self.log.settle(a)) for a in attempts}
                        except (Failed, Invalid):
                            log_lost = True
                    if log_lost:
                        commits = dict.fromkeys(attempts & read_trail(self._folder).commits_sent, True)
                        stay |= attempts - commits.keys()
                    for attempt, commit in commits.items():
                        await store.finish(attempt, commit)
                left += [
                    f'{a} stays prepared in "{name}", since the log cannot be read' for a in sorted(stay)
                ]
            except (Failed, Invalid) as failure:
                left.append(f'could not finish the prepared branches in "{name}": {failure}')
        return left

    def close(self) -> None:
        for scratch in filter(None, (*self.stores.values(), self.log)):
            scratch.close()

    async def _spec(self, spec: Spec) -> Spec:
        name, role = spec.name, spec.role

        async def route(site: str, address: Address | None, users: Iterable[str]) -> Address | None:
            return await self.network.route(name, site, address) if address and role in users else None

        stores = {}
        for store in [spec.store] if role == "service" else self.stores:
            engine, address = self.stores[store].place.store.engine, self.stores[store].address
            stores[store] = Site(engine, await self.network.route(name, engine, address))
        if self.lock and role in ("coordinator", "service"):
            locks = replace(self.servers["redis"].address, database=self.namespace)
            spec = replace(spec, lock=(self.lock, await self.network.route(name, LOCKS, locks)))
        listen = None
        if role in ("coordinator", BYSTANDER):
            claim = self._stack.enter_context(claim_port())
            host = self._shared.options.workers.host  # loopback, unless remote workers were asked for
            listen = Address(host, claim.getsockname()[1], password=self._token)
            self.endpoints[name] = await self.network.route(network.CLIENT, name, listen, host)
        broker = self.servers.get("broker")
        file = re.sub(r"\W", "-", name)
        return replace(
            spec,
            stores=stores,
            log=await route(LOG, self.log.address if self.log else None, ("coordinator", "relay")),
            broker=await route(
                "broker", broker.address if broker else None, ("coordinator", "service", "relay")
            ),
            listen=listen,
            events=self._folder / "events" / f"{len(self.nodes)}-{file}.tsv",
            output=self._folder / "logs" / f"{file}.log",
        )

    def _database(self, store: str, number: int) -> str:
        plain = re.fullmatch(r"[a-z0-9_]+", store)
        return f"{self.namespace}_{store if plain else f'store-{number + 1}'}"


@asynccontextmanager
async def deploy(
    shared: Shared, protocol: str, setting: Setting, folder: Path, *, breakable: bool
) -> AsyncIterator[Deployment]:
    """Create the databases, and clean up however the trial ends. `breakable` puts a proxy on every link."""
    for name in ("events", "logs"):
        (folder / name).mkdir(parents=True)
    async with AsyncExitStack() as stack:
        deployment = Deployment(shared, protocol, setting, folder, stack, breakable)
        stack.callback(deployment.close)
        try:
            await deployment.create()
            yield deployment
        except BaseException as error:
            await uninterrupted(_abandon(deployment, shared, run_goes_on=isinstance(error, ProtocolError)))
            raise
        await uninterrupted(_clean_up(deployment, shared, {}))


async def _abandon(deployment: Deployment, shared: Shared, *, run_goes_on: bool) -> None:
    await deployment.halt()
    # Our own servers are thrown away when the run ends.
    if run_goes_on or not all(server.local for server in deployment.servers.values()):
        try:
            await _clean_up(deployment, shared, await deployment.quiet())
        except RunError as error:
            shared.say(str(error))


async def _clean_up(deployment: Deployment, shared: Shared, lost: Mapping[str, str]) -> None:
    """If anything is left, so is every database: they hold the evidence of how it must end."""
    await deployment.halt()
    deployment.network.cut()
    left = [f"{why}. What the trial has there stays" for role, why in lost.items() if role != "broker"]
    if deployment.nodes:
        left += await deployment.clear(lost)
    if not left and not shared.options.keep:
        try:
            await deployment.drop()
        except RunError as error:
            left.append(str(error))
    if left:
        again = shlex.join(["indoubt", "recover", str(shared.folder), "--apply", "--drop"])
        raise RunError("\n".join([*left, f"No other branch is prepared. To finish the clean-up: {again}"]))

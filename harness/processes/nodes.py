"""The harness's side of a protocol's processes: starting them, signalling them, and arming their points."""

import asyncio
import itertools
import json
import pickle
import sys
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from coordinators.runtime.spec import Spec
from harness.errors import ProtocolError, RunError
from harness.processes.logs import tail
from harness.processes.process import Process
from harness.processes.supervisor import Supervisor
from workloads.errors import InputError

START_TIMEOUT_S = 120.0
STOP_TIMEOUT_S = 5.0


@dataclass(frozen=True)
class ForkServer:
    socket: Path
    supervisor: Supervisor
    log: Path
    program: str  # the module that it runs
    _others: dict[str, "ForkServer"] = field(default_factory=dict)

    @classmethod
    async def start(cls, supervisor: Supervisor, log: Path, program: str, *modules: str) -> Self:
        path = supervisor.folder / f"fork-server-{next(_ids)}.sock"
        process = await supervisor.spawn([sys.executable, "-P", "-m", program, path, *modules], log=log)
        while not path.exists():
            if not process.alive:
                raise RunError(f"could not load the protocols{tail(log)}")
            await asyncio.sleep(0.02)
        return cls(path, supervisor, log, program)

    async def importing(self, module: str) -> "ForkServer":
        """One for a peer alone: its restarts pay for no import, and no other protocol holds its library."""
        if module not in self._others:
            self._others[module] = await self.start(self.supervisor, self.log, self.program, module)
        return self._others[module]


class Status(NamedTuple):
    in_flight: int
    counts: dict[str, int]


class Sprung(NamedTuple):
    node: "Node"
    what: Any  # a trap's subject, or a loss's port


@dataclass(frozen=True)
class Hook:
    order: list[Any]  # its kind, its id, and then its details
    nodes: Collection[str]
    sprung: asyncio.Future[Sprung] = field(default_factory=asyncio.Future)
    released: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def details(self) -> list[Any]:
        return self.order[2:]

    async def spring(self, node: "Node", what: object) -> None:
        """On a process's behalf, from within the harness."""
        self.sprung.set_result(Sprung(node, what))
        await self.released.wait()


_ids = itertools.count()


class Nodes(dict[str, "Node"]):
    """The processes of one deployment, by name."""

    def __init__(self, fork_server: ForkServer | None, source: str) -> None:
        self.fork_server = fork_server
        self.source = source  # the workload's file
        self.hooks: dict[int, Hook] = {}
        self.failure: asyncio.Future[Exception] = asyncio.Future()

    def fail(self, error: Exception) -> None:
        if not self.failure.done():
            self.failure.set_result(error)

    def waiting(self, name: str, kind: str) -> list[Hook]:
        """The hooks of this kind that the process could spring."""
        own = (hook for hook in self.hooks.values() if hook.order[0] == kind and name in hook.nodes)
        return [hook for hook in own if not hook.sprung.done()]

    @contextmanager
    def armed(self, names: Collection[str], kind: str, *details: object) -> Iterator[asyncio.Future[Sprung]]:
        """Arm a trap or a loss, through restarts too. Whoever springs it waits until the block ends."""
        id = next(_ids)
        hook = self.hooks[id] = Hook([kind, id, *details], names)
        for name in names:
            self[name].tell(hook.order)
        try:
            yield hook.sprung
        finally:
            self.hooks.pop(id).released.set()
            for name in names:
                self[name].tell(["release", id])


class Node:
    """It can be broken and healed like a `Server`."""

    def __init__(self, spec: Spec, nodes: Nodes) -> None:
        self.spec = spec
        self.process: Process | None = None
        self._nodes = nodes
        self._writer: asyncio.StreamWriter | None = None
        self._listener: asyncio.Task[None] | None = None
        self._asked: deque[asyncio.Future[Status | None]] = deque()
        self._wanted = False  # false while its end is our doing

    async def start(self) -> None:
        if self.process and self.process.alive:
            return self.process.resume()
        if self._listener:
            await self._listener
        assert self._nodes.fork_server
        reader, writer = await asyncio.open_unix_connection(self._nodes.fork_server.socket)
        orders = {id: hook.order for id, hook in self._nodes.hooks.items() if self.spec.name in hook.nodes}
        writer.write(pickle.dumps((self.spec, list(orders.values()))))
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                self.process = Process(int(await reader.readline()))
                first = json.loads(await reader.readline())
        except (ValueError, OSError):
            writer.close()
            raise RunError(f"{self.spec.name} could not start{self._tail()}") from None
        self._writer, self._wanted = writer, True
        self._hear(first)
        for id, hook in self._nodes.hooks.items():  # what changed while it started
            if self.spec.name in hook.nodes and not orders.pop(id, None):
                self.tell(hook.order)
        for id in orders:
            self.tell(["release", id])
        self._listener = asyncio.create_task(self._listen(reader, writer))
        return None

    async def kill(self) -> None:
        self._wanted = False
        if self.process:
            await self.process.kill()

    async def stop(self) -> None:
        self._wanted = False
        if self.process:
            await self.process.stop(STOP_TIMEOUT_S)

    async def pause(self) -> None:
        if self.process:
            await self.process.pause()

    async def resume(self) -> None:
        if self.process:
            self.process.resume()

    async def status(self, timeout_s: float = 1.0) -> Status | None:
        """None if it is down or does not answer."""
        if self._writer is None:
            return None
        self._asked.append(answer := asyncio.Future[Status | None]())
        self.tell(["status"])
        await asyncio.wait([answer], timeout=timeout_s)
        return answer.result() if answer.done() else None

    def tell(self, order: list[Any]) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(json.dumps(order).encode() + b"\n")

    async def _listen(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            async for line in reader:
                self._hear(json.loads(line))
        self._writer = None
        writer.close()
        while self._asked:
            self._asked.popleft().set_result(None)
        if self._wanted and self.process:
            await self.process.wait()  # its last words follow the channel's end
            self._nodes.fail(
                RunError(f"{self.spec.name} of {self.spec.protocol} ended by itself{self._tail()}")
            )

    def _hear(self, message: list[Any]) -> None:
        match message:
            case ["sprung", id, what]:
                hook = self._nodes.hooks.get(id)
                if hook and not hook.sprung.done():
                    hook.sprung.set_result(Sprung(self, what))
            case ["status", in_flight, counts]:
                self._asked.popleft().set_result(Status(in_flight, counts))
            case ["unable", text]:
                self._nodes.fail(ProtocolError(f"{self._nodes.source}: {text}"))
            case ["invalid", text]:
                self._nodes.fail(InputError(f"{self._nodes.source}: {text}"))

    def _tail(self) -> str:
        return tail(self.spec.output) if self.spec.output else ""

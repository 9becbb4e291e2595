"""One process of a protocol or an API store, and its side of the control channel to the harness.

Messages on the channel are lines of JSON. The process ends when the channel does. SIGTERM cancels its
work where it stands, so that every clean-up path runs; recovery is left to finish the rest.
"""

import asyncio
import json
import os
import signal
import socket
from collections.abc import Coroutine, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from coordinators.controls.dual_write import dual_write
from coordinators.model import Coordinator, Invalid
from coordinators.points import Loss, Points, Subject, Trap
from coordinators.runtime.resources import Resources
from coordinators.runtime.spec import BYSTANDER, Spec
from coordinators.unable import Unable
from harness.errors import first_cause
from harness.processes.listener import listening
from harness.systems.endpoint import Endpoint
from harness.systems.provider import Provider, ProviderSpec
from harness.systems.table import SYSTEMS


def assemble(resources: Resources) -> Coordinator | None:
    if resources.spec.role == BYSTANDER:  # its local transactions are no part of the system
        return dual_write(resources)
    system = SYSTEMS[resources.spec.protocol]
    resources.points.declared = {point.name for point in system.points}
    return system.assemble(resources)


async def serve(spec: Spec, orders: Sequence[list[Any]], channel: socket.socket) -> None:
    """`orders` are the hooks that were armed before this start."""
    assert spec.events
    events = os.open(spec.events, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
    reader, writer = await asyncio.open_unix_connection(sock=channel)
    control = _Control(Points(partial(os.write, events)), writer)
    for order in orders:
        control.obey(order)
    work = asyncio.create_task(_work(spec, control, reader))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, work.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await work
    except* Invalid as mistakes:
        mistake = first_cause(mistakes)
        control.tell("unable" if isinstance(mistake, Unable) else "invalid", str(mistake))
        await reader.read()


class _Tasks(asyncio.TaskGroup):
    """Requests, messages and timers still come while a process stops. Their work is cancelled too."""

    def create_task(self, coro: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]:  # type: ignore[override]
        try:
            return super().create_task(coro, **options)
        except RuntimeError:
            coro.close()
            task = asyncio.create_task(asyncio.sleep(0))
            task.cancel()
            return task


async def _work(spec: Spec, control: "_Control", reader: asyncio.StreamReader) -> None:
    async with _Tasks() as tasks:
        with closing(Resources(spec, control.points, tasks)) as resources, ExitStack() as opened:
            if isinstance(spec, ProviderSpec):
                control.endpoint = opened.enter_context(closing(Provider(spec, control.points, tasks)))
            elif coordinator := assemble(resources):
                control.endpoint = Endpoint(spec, coordinator, control.points, tasks)
            if endpoint := control.endpoint:
                assert spec.listen
                cancels = isinstance(endpoint, Provider)  # a lost answer waits for that
                opened.enter_context(listening(spec.listen, endpoint.handle, cancels=cancels))
            control.tell("ready")
            resources.start()
            async for line in reader:
                control.obey(json.loads(line))
            os._exit(0)


class _Control:
    def __init__(self, points: Points, writer: asyncio.StreamWriter) -> None:
        self.points = points
        self.endpoint: Endpoint | Provider | None = None
        self._writer = writer
        self._hooks: dict[int, Trap | Loss] = {}
        self._released: dict[int, asyncio.Event] = {}

    def tell(self, *message: object) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")

    def obey(self, order: list[Any]) -> None:
        match order:
            case ["trap", id, point, stores]:
                trap = self._hooks[id] = Trap(point, partial(self._sprung, id), stores)
                self.points.traps.append(trap)
            case ["loss", id, site, op_id]:
                loss = self._hooks[id] = Loss(site, op_id, partial(self._sprung, id))
                self.points.losses.append(loss)
            case ["release", id]:
                hook = self._hooks.pop(id, None)
                self.points.traps[:] = [each for each in self.points.traps if each is not hook]
                self.points.losses[:] = [each for each in self.points.losses if each is not hook]
                if released := self._released.pop(id, None):
                    released.set()
            case ["status"]:
                self.tell("status", len(self.endpoint.in_flight) if self.endpoint else 0, self.points.counts)

    async def _sprung(self, id: int, what: Subject | int) -> None:
        released = self._released[id] = asyncio.Event()
        self.tell("sprung", id, what)
        await released.wait()

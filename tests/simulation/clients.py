"""Clients. One that gets no answer sends the same operation again, to each coordinator in turn."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

from coordinators.model import Operation, now_ms

CLIENT = "client"
PATIENCE_S = (0.1, 1.0, 3.0)
RECONNECT_S = 0.2
RESENDS = (0, 2, 2)  # a resend can heal what a bug has done


class Clients:
    def __init__(self, network, loop, coordinators):
        self.operations = []
        self.answers = {}  # by operation: every outcome that reached its client, however late
        self._network = network
        self._loop = loop
        self._coordinators = coordinators
        self._tasks = []

    @property
    def done(self):
        return all(task.done() for task in self._tasks)

    def send(self, request):
        self._tasks.append(self._loop.create_task(self._perform(request)))

    def repeat(self, delay_s):
        """A copy of some request arrives late, whether or not the first was answered."""
        operation = self._network.dice.choice(self.operations)
        self._tasks.append(self._loop.create_task(self._converse(operation, delay_s)))
        return operation.id

    async def _perform(self, request):
        await asyncio.sleep(request.at_s - self._network.clock.now)
        operation = Operation(request.params["op_id"], request.transaction, request.params, now_ms())
        self.operations.append(operation)
        self.answers[operation.id] = []
        await self._converse(operation)

    async def _converse(self, operation, delay_s=0):
        network, coordinators = self._network, self._coordinators
        turn, sent, patience_s = network.dice.randrange(2), 0, network.dice.choice(PATIENCE_S)
        resends = network.dice.choice(RESENDS)
        await asyncio.sleep(delay_s)
        while sent <= resends:
            process = coordinators[(turn := turn + 1) % len(coordinators)]
            if process.state == "dead":
                await asyncio.sleep(RECONNECT_S / len(coordinators))
                continue
            heard = asyncio.Queue()
            process.links.append(SimpleNamespace(close=lambda heard=heard: heard.put_nowait(None)))
            for delay_s in network.carry("request", process.name, CLIENT):
                process.loop.call_later(delay_s, self._serve, process, operation, sent > 0, heard)
            sent += 1
            with suppress(TimeoutError):
                async with asyncio.timeout(patience_s):
                    if await heard.get():
                        return

    def _serve(self, process, operation, resent, heard):
        async def serve(endpoint):
            reply = await endpoint._execute(operation, resent)
            for delay_s in self._network.carry("reply", process.name, CLIENT):
                self._loop.call_later(delay_s, self._hear, operation, reply, heard)

        if process.endpoint:
            process.loop.create_task(serve(process.endpoint))

    def _hear(self, operation, reply, heard):
        self._network.note(CLIENT, f"{operation.id} is {reply.outcome} {reply.reason}")
        self.answers[operation.id].append(reply.outcome.value)
        heard.put_nowait(reply)

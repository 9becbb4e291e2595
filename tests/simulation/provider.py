"""An in-memory API store, and what takes the place of HTTP under the real `HttpApi`."""

import asyncio

from coordinators.model import Failed, Unknown
from coordinators.stores.api.client import HttpApi, idempotency_key
from tests.simulation.workload import CARD


class Provider:
    """A key gets one answer for ever."""

    def __init__(self, network):
        self.up = True
        self.takings = 0
        self.witnesses = []
        self._network = network
        self._answers = {}

    def crash(self):
        self.up = False

    def restart(self):
        self.up = True

    def serve(self, caller, operation, step, verb, hear):
        if not self.up:
            return
        key, params = idempotency_key(operation, step, verb), operation.params
        self._network.note(CARD, (caller, key))
        if key not in self._answers and params["refused"]:
            self._answers[key] = 422, {"reason": "declined"}
        elif key not in self._answers:
            self._answers[key] = 200, {}
            self.takings += params["amount"]
            self.witnesses.append(
                {"op_id": operation.id, "kind": params["kind"], "step": step.index, "verb": str(verb)}
            )
        for delay_s in self._network.carry("reply", caller, CARD):
            self._network.clock.after(delay_s, hear, self._answers[key])


class Api(HttpApi):
    def __init__(self, store, address, tuning, points):
        self._timeout_s = tuning.call_timeout_s
        self._points = points

    async def run(self):
        """There is nothing to close."""

    async def _post(self, operation, step, verb):
        process, answers = asyncio.get_running_loop().process, asyncio.Queue()
        network, provider = process.network, process.servers[CARD]
        if not provider.up:
            raise Failed(f"cannot connect to {CARD}")
        for delay_s in network.carry("request", process.name, CARD):
            network.clock.after(
                delay_s, provider.serve, process.name, operation, step, verb, answers.put_nowait
            )
        try:
            async with asyncio.timeout(self._timeout_s):
                return await answers.get()
        except TimeoutError:
            raise Unknown(f"no answer from {CARD}") from None

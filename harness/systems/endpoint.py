"""The HTTP side of a process that takes requests: the same for every protocol."""

import asyncio
import json
import math
import time

from aiohttp import web

from coordinators.model import Coordinator, Operation, Outcome, Reply
from coordinators.points import Points
from coordinators.retry import slowest_s
from coordinators.runtime.spec import Spec
from harness.systems.admission import Admission

OVERLOADED = Reply(Outcome.ABORTED, "overloaded")


class Endpoint:
    def __init__(
        self, spec: Spec, coordinator: Coordinator, points: Points, tasks: asyncio.TaskGroup
    ) -> None:
        self._spec = spec
        self._coordinator = coordinator
        self._points = points
        self._tasks = tasks
        delay_s = max(slowest_s(each.steps) for each in spec.transactions)
        self._admission = Admission(spec.tuning, delay_s, spec.patience_s or math.inf)
        self.in_flight: dict[str, asyncio.Task[Reply]] = {}

    async def handle(self, request: web.BaseRequest) -> web.Response:
        try:
            body = json.loads(await request.read())
        except ConnectionError:
            return web.Response(status=400, text="the request was cut short")
        transaction = self._spec.transactions[body["kind"]]
        params = transaction.typed(body["params"])
        operation = Operation(body["params"]["op_id"], transaction, params, body["created_ms"])
        reply = await self._execute(operation, body["resent"])
        if self._points.losses and request.transport:
            port = request.transport.get_extra_info("peername")[1]
            await self._points.sending(f"client of {self._spec.name}", [operation.id], port)
        answer = json.dumps({"outcome": reply.outcome, "reason": reply.reason})
        return web.Response(body=answer.encode(), content_type="application/json")

    async def _execute(self, operation: Operation, resent: bool) -> Reply:
        """An operation goes on when its client leaves, and a repeat joins it."""
        task = self.in_flight.get(operation.id)
        if task is None:
            if len(self.in_flight) >= self._admission.limit:
                # Only of a first request do we know that it has had no effect.
                return OVERLOADED._replace(outcome=Outcome.UNKNOWN) if resent else OVERLOADED
            task = self.in_flight[operation.id] = self._tasks.create_task(self._serve(operation))
            task.add_done_callback(lambda _: self.in_flight.pop(operation.id))
        return await asyncio.shield(task)

    async def _serve(self, operation: Operation) -> Reply:
        admitted_s = time.monotonic()
        reply = await self._coordinator.execute(operation)
        # A closed loop slows down by itself, and a client that was refused would only send the sooner.
        if self._spec.patience_s and reply.outcome in (Outcome.COMMITTED, Outcome.REJECTED):
            self._admission.served(admitted_s, time.monotonic())
        return reply

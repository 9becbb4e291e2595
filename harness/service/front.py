"""Where the load reaches the user's service.

To the load generator it is one more coordinator. It sends each operation on with the service's own client.
"""

import asyncio
import json
import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import aiohttp
from aiohttp import web

from coordinators.model import Outcome
from harness.load.job import NO_ANSWER, NOT_SENT
from harness.scenario.model import Plan
from harness.scenario.operations import Request
from harness.scenario.secrets import scrubbed
from harness.service.calls import Call, Calls
from harness.service.client import Client, Heard
from harness.service.requests import OUTCOMES, HttpRequest, NoSuchValue, outcome_in, parsed, told_by
from workloads.errors import InputError

IDLE_S = 1.0  # for a connection: less than a server keeps one, so that no request meets its closing
MAX_REASON_LENGTH = 200
WRONG_SHAPE = "an answer in the wrong shape"  # how such a reason begins
T = TypeVar("T")


@dataclass
class _Visit:
    """One operation. It outlives a request that failed, so that a repeat has the same cookies and values."""

    call: Call
    client: Client
    until_s: float  # when the load generator has given it up
    given: int = 0  # how many of those have been answered


class Front:
    def __init__(
        self,
        plan: Plan,
        calls: Calls,
        client_for: Callable[[Call, float, aiohttp.BaseConnector], Client],
        secrets: Sequence[str],
        fail: Callable[[Exception], None],
    ) -> None:
        self._name = plan.protocol
        self._timeout_s = plan.setting.load.timeout_s
        self._longest_s = self._timeout_s + plan.setting.settle_timeout_s  # for a command
        self._calls = calls
        self._client_for = client_for
        self._secrets = secrets
        self._fail = fail
        self._connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_S)
        self._visits: dict[str, _Visit] = {}  # the oldest first
        self._working: set[asyncio.Task[Any]] = set()
        self._closed = False

    async def handle(self, request: web.BaseRequest) -> web.Response:
        body = json.loads(await request.read())
        if self._closed:
            return web.Response(status=NOT_SENT, text="the trial has ended")
        visit = self._visit(body["kind"], body["params"])
        try:
            return await self._start(self._carry_out(visit))
        except NoSuchValue as error:
            self._fail(InputError(f'system.{self._name}.operation "{visit.call.name}": {error}'))
            return _reply(Outcome.UNKNOWN, "its request could not be built")

    async def close(self) -> None:
        """Ends all that is under way. Nothing more reaches the service, though the load may still come."""
        self._closed = True
        for task in self._working:
            task.cancel()
        await asyncio.gather(*self._working, return_exceptions=True)
        await self._connector.close()

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._working.add(task := asyncio.create_task(work))
        task.add_done_callback(self._working.discard)
        return task

    def _visit(self, kind: int, params: dict[str, object]) -> _Visit:
        now_s, op_id = time.monotonic(), str(params["op_id"])
        while self._visits and self._visits[oldest := next(iter(self._visits))].until_s < now_s:
            del self._visits[oldest]
        if op_id not in self._visits:
            call = self._calls.of(kind, params)
            client = self._client_for(call, self._longest_s, self._connector)
            self._visits[op_id] = _Visit(call, client, now_s + self._timeout_s)
        return self._visits[op_id]

    async def _carry_out(self, visit: _Visit) -> web.Response:
        for request in visit.call.given[visit.given :]:
            heard = await self._send(visit, request)
            if heard.status is None:
                return _silence(heard)
            if told_by(request, heard.status) != "yes" and not 300 <= heard.status < 400:
                return _reply(
                    Outcome.UNKNOWN, f"request {visit.given + 1} of its given: status {heard.status}"
                )
            visit.given += 1
        heard = await self._send(visit, visit.call.request)
        if heard.status is None:
            return _silence(heard)
        if isinstance(visit.call.request, HttpRequest):
            return self._in_its_json(heard)
        told = told_by(visit.call.request, heard.status)
        if told == "unknown":
            return web.Response(status=NO_ANSWER, text=f"status {heard.status}")
        return _reply(OUTCOMES[told], "" if told == "yes" else f"status {heard.status}")

    async def _send(self, visit: _Visit, request: Request | HttpRequest) -> Heard:
        """A command goes on when its client leaves, since to end it would be to crash it."""
        if isinstance(request, HttpRequest) or not request.run:
            return await visit.client.hear(request)
        return await asyncio.shield(self._start(visit.client.hear(request)))

    def _in_its_json(self, heard: Heard) -> web.Response:
        """An answer with no outcome is not quoted, since it may hold a secret."""
        answer = parsed(heard.text)
        if outcome := outcome_in(answer)[1]:
            reason = " ".join(str(answer.get("reason") or "").split()).encode(errors="replace").decode()
            return _reply(outcome, scrubbed(reason, self._secrets)[:MAX_REASON_LENGTH])
        lack = (
            'no "outcome" of committed, rejected or aborted' if isinstance(answer, dict) else "no JSON object"
        )
        return web.Response(status=NO_ANSWER, text=f"{WRONG_SHAPE}: status {heard.status}, with {lack}")


def _reply(outcome: str, reason: str) -> web.Response:
    return web.json_response({"outcome": outcome, "reason": reason})


def _silence(heard: Heard) -> web.Response:
    return web.Response(status=NO_ANSWER if heard.sent else NOT_SENT, text="the connection was lost")

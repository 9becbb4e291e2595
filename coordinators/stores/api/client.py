"""Calls to an API store over HTTP.

A call's key is its operation, step and verb, never the attempt. So whoever asks again, in whichever
process, makes the same call.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, Protocol
from urllib.parse import quote

import aiohttp

from coordinators.marks import Mark
from coordinators.model import (
    Address,
    Failed,
    Invalid,
    Operation,
    Params,
    Refused,
    Step,
    Tuning,
    Unknown,
    Verb,
)
from coordinators.points import Need, Point, Points, Subject, around
from coordinators.stores import codec
from coordinators.stores.action import note_failure

_KEY = "Idempotency-Key"
_DONE, _MISTAKE, _REFUSED = 200, 400, 422
TOO_MANY_REQUESTS = 429  # unlike a 5xx, it says that nothing happened
KEY_REUSED = "idempotency_key_reused"  # the `error` of a 400 for a known key with other parameters


def call_points(process: str) -> tuple[Point, Point]:
    """A refusal does not pass the second, so a fault there always follows a call that took effect."""
    return around("call", process, Need.CALL)


def idempotency_key(operation: Operation, step: Step, verb: Verb) -> str:
    return f"{operation.id}/{step.index}/{verb}"


def _is_key_reused(status: int, answer: Mapping[str, Any]) -> bool:
    return status == _MISTAKE and answer.get("error") == KEY_REUSED


def refusal_parks(operation: Operation, step: Step, verb: Verb) -> bool:
    """Any other refusal would turn the operation back, as if the key's first call had done nothing."""
    return verb is not Verb.DO or step in operation.transaction.follow_ups


class Api(Protocol):
    async def call(self, operation: Operation, step: Step, verb: Verb, attempt: str = "") -> Params:
        """Ask once, and return the step's columns. After Unknown it may have taken effect, or may yet."""


class HttpApi:
    def __init__(self, store: str, address: Address, tuning: Tuning, points: Points) -> None:
        self._site = f"api:{store}"
        self._timeout_s = tuning.call_timeout_s
        self._points = points
        self._session = aiohttp.ClientSession(
            f"http://{address.host}:{address.port}",
            connector=_Connector(self._site, points),
            headers={"Authorization": f"Bearer {address.password}"} if address.password else None,
            timeout=aiohttp.ClientTimeout(),
        )

    async def run(self) -> None:
        """Close the connections when the process stops."""
        async with self._session:
            await asyncio.Future()

    async def call(self, operation: Operation, step: Step, verb: Verb, attempt: str = "") -> Params:
        subject = Subject(operation.id, step.store, step.index, verb, attempt)
        self._points.note("started", subject, Mark.STARTED)
        await self._points.reach("before-call", subject, Mark.APPLY_SENT)
        try:
            status, answer = await self._post(operation, step, verb)
            if _is_key_reused(status, answer) and refusal_parks(operation, step, verb):
                status = _REFUSED  # a failover forgot the first call, and no retry can have its values
            self._check_decided(status, answer)
        except Failed as failure:
            note_failure(failure, subject, self._points)
            raise
        if status == _MISTAKE:
            raise Invalid(f'step "{step.name}", {verb}: {answer["reason"]}')
        if status == _REFUSED:
            self._points.note("refused", subject, Mark.REFUSED, answer["reason"], value=1)
            raise Refused(f"{step.name}: {answer['reason']}")
        await self._points.reach("after-call", subject, Mark.APPLIED, value=1)
        return answer

    def _check_decided(self, status: int, answer: Mapping[str, Any]) -> None:
        """Raise unless the answer says what became of the call's key."""
        if status not in (_DONE, _MISTAKE, _REFUSED) or _is_key_reused(status, answer):
            failure = Failed if status == TOO_MANY_REQUESTS else Unknown
            raise failure(f"{self._site} answered with status {status}: {answer.get('reason')}")

    async def _post(self, operation: Operation, step: Step, verb: Verb) -> tuple[int, dict[str, Any]]:
        headers = {
            _KEY: idempotency_key(operation, step, verb),
            "Indoubt-Transaction": str(operation.transaction.index),
            "Content-Type": "application/json",
        }
        path, body = f"/{quote(step.name, safe='')}/{verb}", codec.dumps(operation.params)
        self._points.counts["round_trips"] += 1
        try:
            async with (
                asyncio.timeout(self._timeout_s + step.latency_s),
                self._session.post(path, data=body, headers=headers) as response,
            ):
                return response.status, await response.json(loads=codec.loads, content_type=None)
        except aiohttp.ClientConnectorError:
            raise Failed(f"cannot connect to {self._site}") from None
        except (aiohttp.ClientError, TimeoutError, ValueError):
            raise Unknown(f"no answer from {self._site}") from None


class _Connector(aiohttp.TCPConnector):
    """Tells a fault which connection a call will use.

    It has no limit of its own: a call that queued here would spend its time before it was sent.
    """

    def __init__(self, site: str, points: Points) -> None:
        super().__init__(limit=0)
        self._site = site
        self._points = points

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> aiohttp.connector.Connection:
        connection = await super().connect(req, traces, timeout)
        if self._points.losses and connection.transport:
            op_id = req.headers[_KEY].rsplit("/", 2)[0]
            port = connection.transport.get_extra_info("sockname")[1]
            await self._points.sending(self._site, [op_id], port)
        return connection

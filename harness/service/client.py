"""The client of the user's service: one visitor, with cookies, who sends each request exactly once."""

import asyncio
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import aiohttp
from yarl import URL

from harness.runfolder.crashes import Answer, Told
from harness.scenario.operations import Request
from harness.scenario.secrets import scrubbed
from harness.service.command import Commands
from harness.service.requests import (
    HttpRequest,
    filled_word,
    http_request,
    outcome_in,
    parsed,
    told_by,
)

MAX_ANSWER_BYTES = 1 << 20
MAX_REDIRECTS = 10
SHOWN_LENGTH = 300
_KEEP_THEIR_METHOD = (307, 308)


class _NoAnswer(Exception):
    """The library knows no such error, and so never sends the request again."""


class _NotSent(_NoAnswer):
    """There was no connection."""


class Heard(NamedTuple):
    status: int | None  # None if no answer came
    text: str  # its body, or why none came
    sent: bool = True  # False if the request surely had no effect


class Client:
    def __init__(
        self,
        base: str,
        commands: Commands,
        values: Mapping[str, Any],
        timeout_s: float,
        secrets: Sequence[str],
        shared: aiohttp.BaseConnector | None = None,
    ) -> None:
        """`values` are its operation's variables. Sending raises `NoSuchValue` if a request names another.

        With `shared` connections, it needs no closing.
        """
        self._base = URL(base)
        self._commands = commands
        self._values = {**values, "base": base}
        self._timeout_s = timeout_s
        self._secrets = secrets
        self._session = aiohttp.ClientSession(
            connector=shared or aiohttp.TCPConnector(force_close=True),
            cookie_jar=aiohttp.CookieJar(
                unsafe=True, quote_cookie=False, treat_as_secure_origin=[base] if base else []
            ),
            timeout=aiohttp.ClientTimeout(),
            middlewares=[_only_once],
        )
        if shared:
            weakref.finalize(self, self._session.detach)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send(self, request: Request | HttpRequest) -> Answer:
        """One that is built already is to POST /operations, whose answer is in its JSON."""
        status, text, _ = await self.hear(request)
        told: Told = "unknown"
        outcome = ""
        if isinstance(request, HttpRequest):
            told, outcome = outcome_in(parsed(text) if status else None)
        elif status is not None:
            told = told_by(request, status)
        shown = " ".join(scrubbed(text, self._secrets).split())
        shown = (
            shown[-SHOWN_LENGTH:] if isinstance(request, Request) and request.run else shown[:SHOWN_LENGTH]
        )
        return Answer(told=told, status=status, text=shown, outcome=outcome)

    async def hear(self, request: Request | HttpRequest) -> Heard:
        """Send it, and return the answer whole. That may hold a secret."""
        values = self._values | {"cookie": {cookie.key: cookie.value for cookie in self._session.cookie_jar}}
        try:
            async with asyncio.timeout(self._timeout_s):
                if isinstance(request, HttpRequest):
                    return await self._exchange(request)
                if request.run:
                    heard = Heard(*await self._commands.run([filled_word(w, values) for w in request.run]))
                else:
                    heard = await self._exchange(http_request(request, values))
        except TimeoutError:
            return Heard(None, f"none came in {self._timeout_s:g} s")
        except (_NoAnswer, aiohttp.ClientError, ValueError) as error:
            return Heard(None, str(error) or type(error).__name__)
        if request.kept_as and heard.status is not None:
            self._values[request.kept_as] = parsed(heard.text)
        return heard

    async def _exchange(self, request: HttpRequest) -> Heard:
        """It follows redirects as a browser does, but never away from the service."""
        method, target, headers, body = request
        url = URL(f"{self._base}{target}", encoded=True)
        for redirects in range(MAX_REDIRECTS):
            try:
                response = await self._session.request(
                    method, url, headers=headers, data=body, allow_redirects=False
                )
            except _NotSent as error:
                return Heard(None, str(error), sent=redirects > 0)
            async with response:
                status, content = response.status, bytearray()
                while len(content) < MAX_ANSWER_BYTES and (chunk := await response.content.readany()):
                    content += chunk
            location = response.headers.get("Location") if 300 <= status < 400 else None
            if not location or (url := url.join(URL(location))).origin() != self._base.origin():
                break
            if status not in _KEEP_THEIR_METHOD:
                method, body = "GET", None
                headers = {name: value for name, value in headers.items() if name != "Content-Type"}
        return Heard(status, content.decode(errors="replace"))


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    try:
        return await send(request)
    except aiohttp.ClientConnectorError as error:
        raise _NotSent(str(error)) from None
    except aiohttp.ClientConnectionError as error:
        raise _NoAnswer(str(error)) from None

"""Connections to Redis, under the same deadlines and pool sizes as the SQL ones.

redis-py's client repeats a command whose answer was lost, which applies a write twice. Only its
connection is used here: each command is sent once, and a lost answer to a write is `Unknown`.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, Self

from redis.asyncio import Connection
from redis.exceptions import RedisError, ResponseError

from coordinators.model import Address, Failed, Invalid, StoreError, Tuning, Unknown
from coordinators.points import Points
from coordinators.stores.connection import Lost
from coordinators.stores.pool import Pool
from coordinators.stores.tls import tls_context

Argument = str | bytes | int | float
Command = Sequence[Argument]

# The server is starting, busy, full or not the primary for now.
TRANSIENT = {"LOADING", "BUSY", "OOM", "MISCONF", "READONLY", "MASTERDOWN", "NOREPLICAS", "NOSCRIPT"}


class _Driver(Connection):
    """Every use of redis-py's private parts."""

    def __init__(self, address: Address) -> None:
        super().__init__(
            host=address.host,
            port=address.port,
            db=address.number,
            username=address.user or None,
            password=address.password or None,
            socket_timeout=None,
            socket_connect_timeout=None,
            protocol=2,
            driver_info=None,
        )
        self._tls = address.tls and tls_context(address.tls)

    def _connection_arguments(self) -> Mapping[str, Any]:
        return {**super()._connection_arguments(), "ssl": self._tls}

    @property
    def closed(self) -> bool:
        return self._reader is None or self._reader.at_eof() or self._reader.exception() is not None

    def close(self) -> None:
        self._close()  # type: ignore[no-untyped-call]

    @property
    def local_port(self) -> int:
        return int(self._writer.get_extra_info("sockname")[1]) if self._writer else 0


class Link:
    """One connection. After a timeout it is closed, never reused or reopened."""

    def __init__(self, address: Address, site: str, timeout_s: float, points: Points) -> None:
        self._driver = _Driver(address)
        self._site = site
        self._timeout_s = timeout_s
        self._points = points
        self.round_trips = 0  # since its user last set it
        self._loaded: set[str] = set()  # a restart empties the script cache, but also ends this connection

    async def open(self) -> Self:
        try:
            async with asyncio.timeout(self._timeout_s):
                await self._driver.connect()  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise Lost(f"no answer from {self._site}") from None
        except RedisError as error:
            raise Lost(f"cannot connect to {self._site}") from error
        return self

    @property
    def closed(self) -> bool:
        return self._driver.closed

    @property
    def reusable(self) -> bool:
        return not self.closed

    def close(self) -> None:
        self._driver.close()

    async def call(self, *commands: Command) -> Any:
        """Send the commands in one round trip, and return the last one's answer."""
        if self.closed:  # the driver would connect again, and so forget what is watched
            raise Lost(f"lost the connection to {self._site}")
        self._points.counts["round_trips"] += 1
        self.round_trips += 1
        packed = self._driver.pack_commands(commands)
        try:
            async with asyncio.timeout(self._timeout_s):
                await self._driver.send_packed_command(packed)
                return [await self.receive() for _ in commands][-1]
        except TimeoutError:
            raise Lost(f"no answer from {self._site}") from None
        except RedisError as error:
            raise Lost(f"lost the connection to {self._site}") from error

    async def write(self, *commands: Command, op_ids: Collection[str] = ()) -> Any:
        """A call that changes something. If its answer is lost, it may still have happened."""
        if self.closed:
            raise Lost(f"lost the connection to {self._site}")
        if self._points.losses:
            await self._points.sending(self._site, op_ids, self._driver.local_port)
        self._points.counts["commits"] += 1
        try:
            return await self.call(*commands)
        except Lost as lost:
            raise Unknown(str(lost)) from lost

    async def receive(self) -> Any:
        """The next answer or published message, however long it takes."""
        try:
            return await self._driver.read_response()
        except ResponseError as error:
            raise self.failure(error) from None
        except RedisError as error:
            raise Lost(f"lost the connection to {self._site}") from error

    def failure(self, error: ResponseError) -> StoreError | Invalid:
        self.close()  # other answers may be on their way, or a MULTI open
        return Failed(str(error)) if error.status_code in TRANSIENT else Invalid(str(error))

    async def script(self, source: str, *arguments: Argument) -> Command:
        """The command that runs this script."""
        if source not in self._loaded:
            await self.call(("SCRIPT", "LOAD", source))
            self._loaded.add(source)
        return ("EVALSHA", _digest(source), 0, *arguments)


@cache
def _digest(source: str) -> str:
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


def key_prefix(address: Address) -> str:
    """Every key and channel of one scratch database starts with this."""
    return f"{address.database}:"


class Keyspace:
    """A pool of connections to the keys under one prefix: what a scratch database is in Redis."""

    def __init__(self, address: Address, tuning: Tuning, points: Points, *, site: str = "redis") -> None:
        self.prefix = key_prefix(address)
        self.points = points
        self._address = address
        self._site = site
        self._timeout_s = tuning.call_timeout_s
        self._pool = Pool(self.connect, site, tuning)

    async def connect(self) -> Link:
        """A connection outside the pool."""
        return await Link(self._address, self._site, self._timeout_s, self.points).open()

    @asynccontextmanager
    async def session(self, *, chore: bool = False) -> AsyncIterator[Link]:
        link = await self._pool.take(chore)
        try:
            yield link
        except asyncio.CancelledError:
            link.close()
            raise
        except Failed:
            if link.closed:
                self.close()  # the idle ones may be half open too, and each would cost a timeout
            raise
        finally:
            self._pool.give_back(link, chore)

    def close(self) -> None:
        self._pool.close_idle()

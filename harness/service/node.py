"""One process of the user's own service: starting it, and waiting until it is ready."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

import aiohttp

from coordinators.runtime.spec import Spec
from harness.errors import ProtocolError, RunError
from harness.processes.nodes import Node, Nodes, Status
from harness.service.environment import Home
from workloads.reading import duration_text

POLL_S = 0.05
HEALTH_TIMEOUT_S = 5.0


class ServiceNode(Node):
    def __init__(self, spec: Spec, nodes: Nodes, home: Home, troubles: Callable[[], Iterable[str]]) -> None:
        """`troubles` says what its database connections have shown to be wrong."""
        super().__init__(spec, nodes)
        self._home = home
        self._service = home.service
        self._program = home.service.programs[spec.name]
        self._troubles = troubles
        self._title = spec.protocol if spec.name == "coordinator" else f"{spec.name} of {spec.protocol}"

    async def start(self) -> None:
        if self.process and self.process.alive:
            return self.process.resume()
        # A service that cannot come back after a fault is a finding, and the run goes on.
        failure = ProtocolError if self.process else RunError
        assert self.spec.output
        self.process = process = await self._home.spawn(self._program.words, self.spec, self.spec.output)
        ended = asyncio.ensure_future(process.wait())
        silence: str | None = "no answer"
        with suppress(TimeoutError):
            async with asyncio.timeout(self._service.start_timeout_s):
                while (silence := await self._silence()) and not ended.done():
                    await asyncio.wait([ended], timeout=POLL_S)
        if silence:
            limit = duration_text(self._service.start_timeout_s)
            cause = f"was not ready {limit} after its start ({silence})"
            if ended.done():
                cause = f"{_ending(ended.result())} before it was ready"
            await self.kill()
            raise failure(f"{self._title} {cause}{self._account()}")
        self._wanted = True
        ended.add_done_callback(self._ended)
        return None

    async def kill(self) -> None:
        await super().kill()
        await self._home.kill_orphans(self.spec)

    async def stop(self) -> None:
        await super().stop()
        await self._home.kill_orphans(self.spec)

    async def status(self, timeout_s: float = 1.0) -> Status | None:
        """It has no channel on which to be asked."""
        return None

    def _ended(self, ended: asyncio.Future[int | None]) -> None:
        if self._wanted and self.process and not self.process.alive and not ended.cancelled():
            self._nodes.fail(ProtocolError(f"{self._title} {_ending(ended.result())}{self._account()}"))

    async def _silence(self) -> str | None:
        """Why it is not ready, or None if it is."""
        address, path = self.spec.listen, self._program.ready
        assert address
        try:
            if path:
                url, timeout = f"http://{address.host}:{address.port}{path}", HEALTH_TIMEOUT_S
                async with (
                    aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session,
                    session.get(url, allow_redirects=False) as response,
                ):
                    return None if 200 <= response.status < 300 else f"GET {path} gave {response.status}"
            if self._program.listens:
                (await asyncio.open_connection(address.host, address.port))[1].close()
        except (aiohttp.ClientConnectorError, ConnectionRefusedError):
            is_fixed = address.port == self._service.port
            return f"nothing listens on 127.0.0.1 at {f'port {address.port}' if is_fixed else 'INDOUBT_PORT'}"
        except (aiohttp.ClientError, OSError):
            return f"GET {path} got no answer"
        return None

    def _account(self) -> str:
        return "".join(f"; {trouble}" for trouble in self._troubles()) + self._tail()


def _ending(status: int | None) -> str:
    if status is None:
        return "ended by itself"
    if status < 0:
        return f"was ended by signal {-status}"
    return f"ended by itself with status {status}" + " (it must stay in the foreground)" * (status == 0)

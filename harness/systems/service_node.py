"""One process of the user's own service: its environment and its start."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import aiohttp

from coordinators.runtime.spec import Spec
from coordinators.stores.redis.commands import DATA
from coordinators.stores.redis.connection import key_prefix
from harness.engines.table import ENGINES
from harness.errors import ProtocolError, RunError
from harness.processes.nodes import Node, Nodes, Status
from harness.processes.supervisor import Supervisor
from harness.scenario.model import PROCESS, Service
from harness.scenario.secrets import expanded, secrets_of, unset_variables
from harness.scenario.services import variable
from workloads.errors import InputError
from workloads.reading import duration_text

POLL_S = 0.05
HEALTH_TIMEOUT_S = 5.0


class ServiceNode(Node):
    def __init__(
        self,
        spec: Spec,
        nodes: Nodes,
        service: Service,
        supervisor: Supervisor,
        state: Path,
        troubles: Callable[[], Iterable[str]],
    ) -> None:
        """`troubles` says what its database connections have shown to be wrong."""
        super().__init__(spec, nodes)
        self._service = service
        self._program = service.programs[spec.name]
        self._supervisor = supervisor
        self._state = state
        self._troubles = troubles
        self._title = spec.protocol if spec.name == "coordinator" else f"{spec.name} of {spec.protocol}"

    async def start(self) -> None:
        if self.process and self.process.alive:
            return self.process.resume()
        # A service that cannot come back after a fault is a finding, and the run goes on.
        failure = ProtocolError if self.process else RunError
        environment = self._environment()
        if unset := unset_variables(self._program.words, environment):
            raise InputError(f"{self._title}: its command has ${{{unset[0]}}}, and there is no such variable")
        assert self.spec.output
        self.process = process = await self._supervisor.spawn(
            [expanded(word, environment) for word in self._program.words],
            log=self.spec.output,
            env=environment,
            cwd=self._service.folder,
            secrets=self.secrets,
        )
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
        await self._clear_up()

    async def stop(self) -> None:
        await super().stop()
        await self._clear_up()

    async def status(self, timeout_s: float = 1.0) -> Status | None:
        """It has no channel on which to be asked."""
        return None

    @cached_property
    def secrets(self) -> list[str]:
        """What no log and no saved answer of the service may hold."""
        words = [word for program in self._service.programs.values() for word in program.words]
        return secrets_of(
            words, self._service.folder, (at.password for _, at, _ in self.spec.stores.values())
        )

    def _ended(self, ended: asyncio.Future[int | None]) -> None:
        if self._wanted and self.process and not self.process.alive and not ended.cancelled():
            self._nodes.fail(ProtocolError(f"{self._title} {_ending(ended.result())}{self._account()}"))

    async def _clear_up(self) -> None:
        assert self.spec.listen
        marks = {"INDOUBT_STATE_DIR": str(self._state), "INDOUBT_PORT": str(self.spec.listen.port)}
        for orphan in self._supervisor.orphans(marks):
            await orphan.kill()

    async def _silence(self) -> str | None:
        """Why it is not ready, or None if it is."""
        address = self.spec.listen
        assert address
        try:
            if self.spec.name == "coordinator":
                url, timeout = f"http://{address.host}:{address.port}/health", HEALTH_TIMEOUT_S
                async with (
                    aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session,
                    session.get(url, allow_redirects=False) as response,
                ):
                    return None if 200 <= response.status < 300 else f"GET /health gave {response.status}"
            if self._program.listens:
                (await asyncio.open_connection(address.host, address.port))[1].close()
        except (aiohttp.ClientConnectorError, ConnectionRefusedError):
            return "nothing listens on 127.0.0.1 at INDOUBT_PORT"
        except (aiohttp.ClientError, OSError):
            return "GET /health got no answer"
        return None

    def _environment(self) -> dict[str, str]:
        spec = self.spec
        assert spec.listen
        ours = {"PORT": str(spec.listen.port), "STATE_DIR": str(self._state)}
        for name, node in self._nodes.items():
            if name.startswith(PROCESS) and node.spec.listen:
                ours[f"PROCESS_{variable(name.removeprefix(PROCESS))}_PORT"] = str(node.spec.listen.port)
        for name, at in spec.apis.items():
            ours[f"STORE_{variable(name)}_URL"] = f"http://{at.host}:{at.port}"
        for name, (engine, at, _) in spec.stores.items():
            storage = ENGINES[engine].storage
            assert storage
            scheme, path = (storage.wire.scheme, at.database) if storage.wire else (engine, at.number)
            login = f"{quote(at.user, safe='')}:{quote(at.password, safe='')}"
            database = at.database if storage.sql else f"{key_prefix(at)}{DATA}".removesuffix(":")
            parts = {"HOST": at.host, "PORT": str(at.port), "DATABASE": database, "USER": at.user}
            parts |= {"PASSWORD": at.password, "URL": f"{scheme}://{login}@{at.host}:{at.port}/{path}"}
            ours |= {f"STORE_{variable(name)}_{key}": value for key, value in parts.items()}
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("INDOUBT_")}
        return inherited | {f"INDOUBT_{key}": value for key, value in ours.items()}

    def _account(self) -> str:
        return "".join(f"; {trouble}" for trouble in self._troubles()) + self._tail()


def _ending(status: int | None) -> str:
    if status is None:
        return "ended by itself"
    if status < 0:
        return f"was ended by signal {-status}"
    return f"ended by itself with status {status}" + " (it must stay in the foreground)" * (status == 0)

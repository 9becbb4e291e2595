"""A server that the harness runs itself, on loopback, with data that it throws away."""

import asyncio
import os
import secrets
import shutil
import socket
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from coordinators.model import Address
from harness.engines.engine import Engine, Server
from harness.engines.model import LOOPBACK, USER, Command, Home
from harness.errors import RunError
from harness.processes.logs import tail
from harness.processes.process import Process
from harness.processes.supervisor import Supervisor

UNPRIVILEGED_USER = "nobody"
STOP_TIMEOUT_S = 30.0
PORT_RACES = 5
# Below the ports that Linux and macOS hand to outgoing connections, one of which could
# otherwise take the port of a server while it is down.
PORTS = range(15000, 32768)


class LocalServer(Server):
    local = True

    def __init__(
        self, name: str, engine: Engine, programs: Mapping[str, Path], supervisor: Supervisor, log: Path
    ) -> None:
        address = Address(LOOPBACK, 0, USER, secrets.token_hex(16), engine.database)
        super().__init__(name, engine, address, log)
        self.flags: list[str] = []  # beyond its engine's own, from its next start on
        self._supervisor = supervisor
        self._prepared = False
        self._blank: LocalServer | None = None
        self._starting = asyncio.Lock()
        self._claim: socket.socket | None = None
        folder = Path(tempfile.mkdtemp(prefix=f"{engine.name}-", dir=supervisor.folder))
        self.home = Home(folder, programs, UNPRIVILEGED_USER if os.geteuid() == 0 else None)

    async def twin(self, log: Path) -> "LocalServer":
        """A new, empty server, yet to be opened. Twins have one origin, so that one can follow another."""
        assert self.engine.replication
        async with self._starting:
            if not self._blank:
                blank = LocalServer(self.name, self.engine, self.home.programs, self._supervisor, self.log)
                await blank._prepare()
                self._blank = blank
        twin = LocalServer(self.name, self.engine, self.home.programs, self._supervisor, log)
        twin.address, twin._prepared = self._blank.address, True
        await asyncio.to_thread(_copy, self._blank.home, twin.home, self.engine.replication.own_files)
        return twin

    async def open(self) -> None:
        if not self._prepared:
            await self._prepare()
        for races_left in reversed(range(PORT_RACES)):
            self._claim = claim_port()
            self.address = replace(self.address, port=self._claim.getsockname()[1])
            try:
                await self.start()
                break
            except RunError:
                ports = range(self.address.port, self.address.port + self.engine.port_count)
                if not races_left or all(map(is_free, ports)):
                    raise
                self._claim.close()
        await self._describe()
        reported = self.settings.keys() & self.engine.settings.keys()  # a broker reports none of them
        self.settings = {
            **({} if reported else self.engine.settings),
            **self.settings,
            "data_filesystem": _filesystem(self.home.folder),
        }

    async def close(self) -> None:
        await self.kill()
        if self._claim:
            self._claim.close()
        await asyncio.to_thread(shutil.rmtree, self.home.folder, ignore_errors=True)

    def can(self, kind: str) -> bool:
        return kind in ("kill", "stop", "pause")

    async def kill(self) -> None:
        if self.process:
            await self.process.kill()

    async def stop(self) -> None:
        if self.process:
            await self.process.stop(STOP_TIMEOUT_S, self.engine.stop_signal)

    async def pause(self) -> None:
        if self.process:
            await self.process.pause()

    async def resume(self) -> None:
        if self.process:
            self.process.resume()

    async def start(self) -> None:
        async with self._starting:
            if self.process and self.process.alive:
                self.process.resume()
                process = self.process
            else:
                await self.kill()  # returns once the last one is reaped
                process = await self._spawn([*self.engine.command(self.home, self.address.port), *self.flags])
            answered = asyncio.create_task(self._await_answer())
            ended = asyncio.create_task(process.wait())
            try:
                await asyncio.wait([answered, ended], return_when=asyncio.FIRST_COMPLETED)
                if not answered.done():
                    raise RunError(f"{self} ended with status {ended.result()} as it started{tail(self.log)}")
                answered.result()
            except RunError:
                await self.kill()
                raise
            finally:
                answered.cancel()
                ended.cancel()

    async def _prepare(self) -> None:
        command = self.engine.prepare(self.home, self.address.password)
        if self.home.owner:
            shutil.chown(self.home.folder, self.home.owner)
        process = await self._spawn(command)
        with suppress(TimeoutError):
            if await asyncio.wait_for(process.wait(), self.start_timeout_s) == 0:
                return
        raise RunError(f"{command[0]} could not set up the {self.name} server{tail(self.log)}")

    async def _spawn(self, command: Command) -> Process:
        # None of the user's PG*, MYSQL_*, locale or time zone variables reach a server.
        env = {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC", "HOME": str(self.home.folder)}
        self.process = await self._supervisor.spawn(command, log=self.log, env=env, user=self.home.owner)
        return self.process


def _copy(source: Home, copy: Home, without: tuple[str, ...]) -> None:
    shutil.copytree(source.data, copy.data, ignore=shutil.ignore_patterns(*without))
    if copy.owner:
        for path in (copy.folder, *copy.folder.rglob("*")):
            shutil.chown(path, copy.owner)


def claim_port() -> socket.socket:
    """Hold the UDP twin of a free TCP port: it keeps other runs off, even while the server is down."""
    for _ in range(200):
        port = secrets.choice(PORTS)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        with suppress(OSError):
            claim.bind((LOOPBACK, port))
            if is_free(port):
                return claim
        claim.close()
    raise RunError(f"found no free port on {LOOPBACK} from {PORTS[0]} to {PORTS[-1]}")


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def _filesystem(folder: Path) -> str:
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((mounts[parent] for parent in folder.parents if parent in mounts), "unknown")

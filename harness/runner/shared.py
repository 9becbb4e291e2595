"""What the trials of one run share: the servers, the load generator and the run folder."""

import asyncio
import resource
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.engines.engine import Server
from harness.engines.launch import open_servers
from harness.engines.options import ServerOptions
from harness.errors import RunError, ungrouped
from harness.faults.outages import Outages
from harness.load.generator import Generator
from harness.load.options import Workers
from harness.processes.logs import tail
from harness.processes.nodes import ForkServer
from harness.processes.supervisor import Supervisor
from harness.runfolder.manifest import holding

FORK_SERVER = "harness.systems.fork_server"
OPEN_FILES = 65536  # a stalled operation holds a socket in Locust, in the proxy and in its coordinator


@dataclass(frozen=True)
class Options:
    """The command line's choices that are no part of a scenario."""

    servers: ServerOptions = field(default_factory=ServerOptions)
    keep: bool = False
    workers: Workers = field(default_factory=Workers)
    page_port: int | None = None  # of Locust's web UI


@dataclass(frozen=True)
class Shared:
    folder: Path
    options: Options
    supervisor: Supervisor
    servers: Mapping[str, Server]
    fork_server: ForkServer | None  # these two are not started for a run that needs neither
    locust: Generator | None
    outages: Outages
    say: Callable[[str], None]

    @property
    def generator(self) -> Generator:
        assert self.locust
        return self.locust

    async def revive(self) -> None:
        """Start each server that a failed trial left down. Raises RunError if no trial could run now."""
        if self.locust and not self.locust.process.alive:
            raise RunError(f"Locust ended by itself{tail(self.generator.log)}")
        for server in self.servers.values():
            await server.start()


@asynccontextmanager
async def open_shared(
    folder: Path,
    engines: Mapping[str, str],
    commands: Mapping[str, Mapping[str, Sequence[str]]],
    options: Options,
    say: Callable[[str], None],
    servers_only: bool = False,
) -> AsyncIterator[Shared]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))
    logs = folder / "logs"
    logs.mkdir(exist_ok=True)
    async with Supervisor() as supervisor, AsyncExitStack() as stack:
        stack.enter_context(holding(folder))  # so that recover leaves a living run alone
        opening = open_servers(engines, options.servers, supervisor, logs, commands=commands, say=say)
        if servers_only:
            servers = await stack.enter_async_context(opening)
            yield Shared(folder, options, supervisor, servers, None, None, Outages(), say)
            return
        async with ungrouped(), asyncio.TaskGroup() as group:
            fork_server = group.create_task(
                ForkServer.start(supervisor, logs / "fork-server.log", FORK_SERVER)
            )
            generator = group.create_task(
                Generator.start(supervisor, logs / "locust.log", options.workers, options.page_port, say)
            )
            servers = await stack.enter_async_context(opening)
        stack.push_async_callback(generator.result().close)
        yield Shared(
            folder, options, supervisor, servers, fork_server.result(), generator.result(), Outages(), say
        )

"""Bring up all the servers of a run at once, and take them down."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from types import MappingProxyType

from harness.engines.engine import InProcess, Server
from harness.engines.install import find_programs
from harness.engines.local import LocalServer
from harness.engines.options import ServerOptions
from harness.engines.remote import RemoteServer
from harness.engines.table import ENGINES
from harness.processes.supervisor import Supervisor


@asynccontextmanager
async def open_servers(
    engines: Mapping[str, str],
    options: ServerOptions,
    supervisor: Supervisor,
    logs: Path,
    *,
    commands: Mapping[str, Mapping[str, Sequence[str]]] = MappingProxyType({}),
    say: Callable[[str], None] = lambda _: None,
) -> AsyncIterator[dict[str, Server]]:
    """`engines` are by server. Connect to each that has a URL, and start the others, which log to `logs`."""
    logs.mkdir(parents=True, exist_ok=True)

    async def open_one(name: str) -> Server:
        server: LocalServer | RemoteServer | InProcess
        engine, log = ENGINES[engines[name]], logs / f"{name}.log"
        if engine.in_process:
            server = engine.in_process(name, engine, log)
        elif address := options.address(name, engine):
            server = RemoteServer(name, engine, address, commands.get(name, {}), log, say)
        else:
            programs = await find_programs(engine, options, supervisor, say)
            server = LocalServer(name, engine, programs, supervisor, log)
        stack.push_async_callback(server.close)
        await server.open()
        if server.settings.get("data_filesystem") in ("tmpfs", "ramfs"):
            say(
                f"The {name} server's data is in memory, where fsync is free. Set TMPDIR to a folder on disk."
            )
        return server

    async with AsyncExitStack() as stack:
        try:
            async with asyncio.TaskGroup() as group:
                tasks = {name: group.create_task(open_one(name)) for name in engines}
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        yield {name: task.result() for name, task in tasks.items()}

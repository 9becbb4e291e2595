"""Bring up all the servers of a run at once, and take them down."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from types import MappingProxyType

from harness.engines.install import find_programs
from harness.engines.local import LocalServer
from harness.engines.options import ServerOptions
from harness.engines.remote import RemoteServer
from harness.engines.server import Server
from harness.engines.table import ROLES
from harness.processes.supervisor import Supervisor


@asynccontextmanager
async def open_servers(
    roles: Iterable[str],
    options: ServerOptions,
    supervisor: Supervisor,
    logs: Path,
    *,
    commands: Mapping[str, Mapping[str, Sequence[str]]] = MappingProxyType({}),
    say: Callable[[str], None] = lambda _: None,
) -> AsyncIterator[dict[str, Server]]:
    """Connect to each role that has a URL, and start the others. Their output goes to `logs`/ROLE.log."""
    logs.mkdir(parents=True, exist_ok=True)

    async def open_one(role: str) -> Server:
        server: LocalServer | RemoteServer
        log = logs / f"{role}.log"
        if address := options.address(role):
            server = RemoteServer(role, address, commands.get(role, {}), log)
        else:
            programs = await find_programs(ROLES[role], options, supervisor, say)
            server = LocalServer(role, programs, supervisor, log)
        stack.push_async_callback(server.close)
        await server.open()
        if server.settings.get("data_filesystem") in ("tmpfs", "ramfs"):
            say(
                f"The {role} server's data is in memory, where fsync is free. Set TMPDIR to a folder on disk."
            )
        return server

    async with AsyncExitStack() as stack:
        try:
            async with asyncio.TaskGroup() as group:
                tasks = {role: group.create_task(open_one(role)) for role in dict.fromkeys(roles)}
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        yield {role: task.result() for role, task in tasks.items()}

"""A stand-in for the harness: starts the roles named, pauses the first, reports, and waits for a line."""

import asyncio
import json
import signal
import sys

from harness.engines.launch import open_servers
from harness.engines.options import ServerOptions
from harness.processes.supervisor import Supervisor
from harness.scenario.model import DEFAULT_SERVERS


async def main(roles):
    options = ServerOptions.from_environment()
    engines = {role: DEFAULT_SERVERS[role] for role in roles}
    async with (
        Supervisor() as supervisor,
        open_servers(engines, options, supervisor, supervisor.folder / "logs") as servers,
    ):
        await supervisor.spawn(["sh", "-c", "(sleep 600 &); sleep 600"], log=supervisor.folder / "orphan.log")
        await servers[roles[0]].pause()
        ports = [server.address.port for server in servers.values()]
        print(json.dumps({"folder": str(supervisor.folder), "ports": ports}), flush=True)
        asked = asyncio.Event()
        asyncio.get_running_loop().add_reader(0, asked.set)
        await asked.wait()
        if input() == "fail":
            raise RuntimeError("as asked")


signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job is born ignoring it
asyncio.run(main(sys.argv[1:]))

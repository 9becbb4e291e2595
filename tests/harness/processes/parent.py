"""A stand-in for the harness: starts two servers, pauses one, reports, and waits for a line."""

import asyncio
import json
import signal

from harness.engines.options import ServerOptions
from harness.processes.supervisor import Supervisor
from tests.support import blanks
from tests.support.servers import open_servers


async def main():
    options = ServerOptions.from_environment()
    async with (
        Supervisor() as supervisor,
        open_servers(["postgres", "broker"], options, supervisor, supervisor.folder / "logs") as servers,
    ):
        await supervisor.spawn(["sh", "-c", "(sleep 600 &); sleep 600"], log=supervisor.folder / "orphan.log")
        await servers["postgres"].pause()
        ports = [server.address.port for server in servers.values()]
        print(json.dumps({"folder": str(supervisor.folder), "ports": ports}), flush=True)
        asked = asyncio.Event()
        asyncio.get_running_loop().add_reader(0, asked.set)
        await asked.wait()
        if input() == "fail":
            raise RuntimeError("as asked")


signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job is born ignoring it
blanks.use()
asyncio.run(main())

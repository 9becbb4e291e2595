"""The harness's side of the Locust process, which lives for the whole run."""

import asyncio
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.json

from harness.errors import RunError
from harness.history import CLIENTS
from harness.load.job import Job
from harness.process import Process
from harness.servers.server import tail
from harness.warden import Warden

_PLAIN = pa.schema({f.name: pa.string() if pa.types.is_dictionary(f.type) else f.type for f in CLIENTS})


@dataclass(frozen=True)
class Generator:
    process: Process
    socket: Path
    log: Path

    @classmethod
    async def start(cls, warden: Warden, log: Path) -> Self:
        path = warden.folder / "locust.sock"
        process = await warden.spawn([sys.executable, "-P", "-m", "harness.load.server", path], log=log)
        while not path.exists():
            if not process.alive:
                raise RunError(f"could not start Locust{tail(log)}")
            await asyncio.sleep(0.02)
        return cls(process, path, log)

    async def drive(self, job: Job, enough: asyncio.Event) -> pa.Table:
        """Send the load and wait for every answer or timeout. Once `enough` is set, nothing new is sent."""
        reader, writer = await asyncio.open_unix_connection(self.socket)

        async def stop() -> None:
            await enough.wait()
            writer.write(b"stop\n")

        writer.write(pickle.dumps(job))
        stopper = asyncio.create_task(stop())
        try:
            finished = await reader.readline()
        except ConnectionError:
            finished = b""
        finally:
            stopper.cancel()
            writer.close()
        if not finished:
            raise RunError(f"Locust stopped in the middle of the load{tail(self.log)}")
        if not job.results.stat().st_size:
            return CLIENTS.empty_table()
        options = pyarrow.json.ParseOptions(explicit_schema=_PLAIN)
        return pyarrow.json.read_json(job.results, parse_options=options).sort_by("scheduled_s")

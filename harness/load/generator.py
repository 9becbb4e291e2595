"""The harness's side of the Locust process, which lives for the whole run."""

import asyncio
import json
import os
import pickle
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.json

from harness.engines.local import claim_port
from harness.errors import RunError
from harness.load.job import TOKEN, Gauge, Job, Setup
from harness.load.options import Workers
from harness.processes.logs import tail
from harness.processes.process import Process
from harness.processes.supervisor import Supervisor
from harness.runfolder.tables import CLIENTS

JOIN_TIMEOUT_S = 600.0
DISMISS_TIMEOUT_S = 5.0

_PLAIN = pa.schema({f.name: pa.string() if pa.types.is_dictionary(f.type) else f.type for f in CLIENTS})


@dataclass
class Feed:
    """What passes between the harness and one job while it runs."""

    warnings: list[str] = field(default_factory=list)
    gauge: Gauge = field(default_factory=Gauge)
    # By kind: when an operation that has lately committed was sent, on the monotonic clock.
    committed_s: dict[int, float] = field(default_factory=dict)
    rates: asyncio.Queue[tuple[float, float]] = field(default_factory=asyncio.Queue)  # as in Load.changes


@dataclass(frozen=True)
class Generator:
    process: Process
    socket: Path
    log: Path
    workers: Workers

    @classmethod
    async def start(
        cls,
        supervisor: Supervisor,
        log: Path,
        workers: Workers,
        page_port: int | None,
        say: Callable[[str], None],
    ) -> Self:
        path = supervisor.folder / "locust.sock"
        with claim_port() as claim:
            port = workers.port or claim.getsockname()[1]
            setup = Setup(workers.local, workers.remote, workers.host, port, page_port)
            process = await supervisor.spawn(
                [sys.executable, "-P", "-m", "harness.load.server", path, json.dumps(setup)],
                log=log,
                env={**os.environ, TOKEN: workers.token or secrets.token_urlsafe(16)},
            )
            if workers.remote:
                say(
                    f"Waiting for {workers.remote} remote worker{'s' * (workers.remote > 1)}."
                    f" With the same {TOKEN}, run: indoubt worker {workers.host}:{port}"
                )
            with suppress(TimeoutError):
                async with asyncio.timeout(JOIN_TIMEOUT_S):
                    while process.alive and not path.exists():
                        await asyncio.sleep(0.02)
        if not path.exists():
            cause = "its workers did not all join in ten minutes" if process.alive else "it ended"
            raise RunError(f"could not start Locust: {cause}{tail(log)}")
        return cls(process, path, log, workers)

    async def close(self) -> None:
        """The supervisor ends what runs here, but only the master can dismiss a remote worker."""
        if self.workers.remote:
            await self.process.stop(DISMISS_TIMEOUT_S)

    async def drive(self, job: Job, enough: asyncio.Event, feed: Feed) -> pa.Table:
        """Send the load and wait for every answer or timeout. Once `enough` is set, nothing new is sent."""
        try:
            finished = await self._converse(job, enough, feed)
        except ConnectionError:
            finished = False
        if not finished:
            raise RunError(f"Locust stopped in the middle of the load{tail(self.log)}")
        if not job.results.stat().st_size:
            return _PLAIN.empty_table()
        options = pyarrow.json.ParseOptions(explicit_schema=_PLAIN)
        return pyarrow.json.read_json(job.results, parse_options=options).sort_by("scheduled_s")

    async def _converse(self, job: Job, enough: asyncio.Event, feed: Feed) -> bool:
        reader, writer = await asyncio.open_unix_connection(self.socket)

        async def stop() -> None:
            await enough.wait()
            writer.write(b'["stop"]\n')

        async def change_rates() -> None:
            while True:
                writer.write(json.dumps(["rate", *await feed.rates.get()]).encode() + b"\n")

        writer.write(pickle.dumps(job.trimmed()))
        orders = asyncio.create_task(stop()), asyncio.create_task(change_rates())
        try:
            async for line in reader:
                match json.loads(line):
                    case ["gauge", figures]:
                        feed.gauge = Gauge(*figures)
                    case ["committed", kind, sent_s]:
                        feed.committed_s[kind] = max(sent_s, feed.committed_s.get(kind, sent_s))
                    case ["warn", text]:
                        feed.warnings.append(text)
                    case ["done"]:
                        return True
            return False
        finally:
            for task in orders:
                task.cancel()
            writer.close()

"""One of the user's own servers. Only the user's commands can break it."""

import asyncio
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any

from coordinators.model import Address
from harness.engines.engine import POLL_S, Engine, Server
from harness.errors import RunError
from harness.processes.logs import END_BYTES, Log, tail
from harness.scenario.secrets import expanded, program_name, secrets_of

CURES = {"kill": "start", "stop": "start", "pause": "resume"}
SILENCE_S = 0.25  # a server that takes longer than this to answer counts as paused


def commands_for(kind: str) -> list[str]:
    """Those that cause a fault and heal it. A failover's one command does both."""
    return [kind, CURES[kind]] if kind in CURES else [kind]


class RemoteServer(Server):
    local = False
    command_timeout_s = 60.0
    effect_timeout_s = 10.0

    def __init__(
        self,
        name: str,
        engine: Engine,
        address: Address,
        commands: Mapping[str, Sequence[str]],
        log: Path,
        say: Callable[[str], None] = print,
    ) -> None:
        super().__init__(name, engine, address, log)
        self._commands = commands
        self._say = say
        self._running: set[asyncio.Task[None]] = set()
        self._paused = False
        self._down = False
        self._healing = asyncio.Lock()

    async def open(self) -> None:
        await self._describe()

    async def close(self) -> None:
        """Leave the server running, as it was found."""
        if self._running:
            await asyncio.wait(self._running)
        if self._paused or self._down:
            await self.start()

    def can(self, kind: str) -> bool:
        return set(commands_for(kind)) <= self._commands.keys()

    async def kill(self) -> None:
        await self._strike("kill")

    async def stop(self) -> None:
        await self._strike("stop")

    async def pause(self) -> None:
        if not self._paused:
            await self._strike("pause")

    async def lose_primary(self) -> None:
        await self.resume()
        await self._finish("failover", self._bring_up("failover"))

    async def resume(self) -> None:
        async with self._healing:
            if self._paused:
                await self._finish("resume", self._unpause())

    async def start(self) -> None:
        await self.resume()
        async with self._healing:
            if reason := await self._silence():
                if "start" not in self._commands:
                    raise RunError(f"{self} does not answer: {reason}")
                await self._finish("start", self._bring_up("start"))
            self._down = False

    async def _strike(self, kind: str) -> None:
        if not self.can(kind):
            raise RunError(f"to {kind} {self}, give {kind} and {CURES[kind]} in [commands.{self.name}]")
        if self._down:
            return
        await self.resume()
        # Noted first: a command that is interrupted may still have had its effect.
        self._paused, self._down = kind == "pause", kind != "pause"
        try:
            await self._finish(kind, self._run(kind))
        except RunError:
            if not await self._silence(SILENCE_S):
                self._paused = self._down = False  # nothing to heal, and trying to would hide this error
            raise
        deadline = time.monotonic() + self.effect_timeout_s
        while not await self._silence(SILENCE_S):
            if time.monotonic() > deadline:
                raise RunError(f"commands.{self.name}.{kind} succeeded, but {self} still answers")
            await asyncio.sleep(POLL_S)

    async def _bring_up(self, name: str) -> None:
        await self._run(name)
        await self._await_answer()

    async def _unpause(self) -> None:
        await self._run("resume")
        self._paused = False

    async def _finish(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        """See a command through, even if the trial is given up: half a failover leaves no primary."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            if not task.done():
                limit = f"{self.command_timeout_s:g} s"
                self._say(f"Waiting for commands.{self.name}.{name}, which has {limit} to end.")
                await asyncio.wait([task])
            if not task.cancelled() and (error := task.exception()):
                self._say(str(error))
            raise

    async def _run(self, name: str) -> None:
        key, words = f"commands.{self.name}.{name}", [str(word) for word in self._commands[name]]
        log = Log(self.log, secrets_of(words, Path.cwd(), [self.address.password]))
        # A server that the command leaves running must outlive us. So no supervisor, and no pipe to break.
        with tempfile.TemporaryFile("a+b") as output:
            try:
                child = subprocess.Popen(
                    [expanded(word, os.environ) for word in words],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise RunError(f"{key} could not run {program_name(words)}: {error.strerror}") from None
            try:
                status = await self._status(key, child)
            finally:
                for offset in range(0, os.fstat(output.fileno()).st_size, END_BYTES):
                    log.take(os.pread(output.fileno(), END_BYTES, offset))
                log.flush()
        if status is None:
            cause = f"did not end in {self.command_timeout_s:g} s, and was killed half way; look at {self}"
            raise RunError(f"{key} {cause}{tail(self.log)}")
        if status:
            raise RunError(f"{key} ended with status {status}{tail(self.log)}")

    async def _status(self, key: str, child: subprocess.Popen[bytes]) -> int | None:
        """A command's exit status, or None if it outlasted its time and was killed."""
        deadline = time.monotonic() + self.command_timeout_s
        try:
            while child.poll() is None and time.monotonic() < deadline:
                await asyncio.sleep(POLL_S)
        except asyncio.CancelledError:
            self._say(f"{key} is left running, as process {child.pid}. Look at {self} once it has ended.")
            raise
        if child.returncode is not None:
            return child.returncode
        os.killpg(child.pid, signal.SIGKILL)
        await asyncio.to_thread(child.wait)
        return None

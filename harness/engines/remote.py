"""One of the user's own servers. Only the user's commands can break it."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from coordinators.model import Address
from harness.engines.engine import POLL_S, Engine, Server
from harness.errors import RunError
from harness.processes.logs import tail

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
        self, name: str, engine: Engine, address: Address, commands: Mapping[str, Sequence[str]], log: Path
    ) -> None:
        super().__init__(name, engine, address, log)
        self._commands = commands
        self._paused = False
        self._down = False
        self._healing = asyncio.Lock()

    async def open(self) -> None:
        await self._describe()

    async def close(self) -> None:
        """Leave the server running, as it was found."""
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
        await self._run("failover")
        await self._await_answer()

    async def resume(self) -> None:
        async with self._healing:
            if self._paused:
                await self._run("resume")
                self._paused = False

    async def start(self) -> None:
        await self.resume()
        async with self._healing:
            if reason := await self._silence():
                if "start" not in self._commands:
                    raise RunError(f"{self} does not answer: {reason}")
                await self._run("start")
                await self._await_answer()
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
            await self._run(kind)
        except RunError:
            if not await self._silence(SILENCE_S):
                self._paused = self._down = False  # nothing to heal, and trying to would hide this error
            raise
        deadline = time.monotonic() + self.effect_timeout_s
        while not await self._silence(SILENCE_S):
            if time.monotonic() > deadline:
                raise RunError(f"commands.{self.name}.{kind} succeeded, but {self} still answers")
            await asyncio.sleep(POLL_S)

    async def _run(self, name: str) -> None:
        # Not through the supervisor, which would kill a server that `start` leaves running.
        key = f"commands.{self.name}.{name}"
        try:
            with self.log.open("ab") as output:
                child = await asyncio.create_subprocess_exec(
                    *self._commands[name],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
        except OSError as error:
            raise RunError(f"{key} could not run {self._commands[name][0]}: {error.strerror}") from None
        try:
            status = await asyncio.wait_for(child.wait(), self.command_timeout_s)
        except TimeoutError:
            raise RunError(f"{key} did not end in {self.command_timeout_s:g} s{tail(self.log)}") from None
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)
                await child.wait()
        if status:
            raise RunError(f"{key} ended with status {status}{tail(self.log)}")

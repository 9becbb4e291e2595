"""What a run can do to a server, whoever started it."""

import asyncio
from abc import ABC, abstractmethod
from pathlib import Path

from coordinators.model import Address
from harness.engines.model import QueryError
from harness.engines.table import ROLES
from harness.errors import RunError
from harness.processes.process import Process

ANSWER_TIMEOUT_S = 10.0
POLL_S = 0.02
TAIL_BYTES = 4000
TAIL_LINES = 15


class Server(ABC):
    local: bool
    start_timeout_s = 120.0

    def __init__(self, role: str, address: Address, log: Path) -> None:
        self.role = role
        self.kind = ROLES[role]
        self.address = address
        self.log = log
        self.version = ""
        self.settings: dict[str, str] = {}
        self.process: Process | None = None

    def __str__(self) -> str:
        return f"the {self.role} server at {self.address.host}:{self.address.port}"

    @abstractmethod
    def can(self, kind: str) -> bool:
        """Whether this fault (kill, stop or pause) can be both caused and healed."""

    @abstractmethod
    async def kill(self) -> None: ...

    @abstractmethod
    async def stop(self) -> None: ...

    @abstractmethod
    async def pause(self) -> None: ...

    @abstractmethod
    async def resume(self) -> None: ...

    @abstractmethod
    async def start(self) -> None:
        """Return once the server answers, with the port and data that it had. A paused one is resumed."""

    async def _describe(self) -> None:
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                self.version, self.settings, refusal = await self.kind.describe(self.address)
        except (QueryError, TimeoutError) as error:
            reason = str(error) or f"no answer in {ANSWER_TIMEOUT_S:g} s"
            raise RunError(f"cannot connect to {self}: {reason}") from None
        if refusal:
            raise RunError(f"cannot use {self}: {refusal}")

    async def _silence(self, timeout_s: float = ANSWER_TIMEOUT_S) -> str | None:
        """Why the server does not answer, or None if it does."""
        try:
            async with asyncio.timeout(timeout_s):
                await self.kind.ping(self.address)
        except (QueryError, TimeoutError) as error:
            return str(error) or "no answer"
        return None

    async def _await_answer(self) -> None:
        reason: str | None = "no answer"
        try:
            async with asyncio.timeout(self.start_timeout_s):
                while reason := await self._silence():
                    await asyncio.sleep(POLL_S)
        except TimeoutError:
            raise RunError(
                f"{self} did not answer {self.start_timeout_s:g} s after its start: {reason}{tail(self.log)}"
            ) from None


def tail(log: Path) -> str:
    """The last lines of a log, ready to end an error with."""
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - TAIL_BYTES))
        lines = file.read().decode(errors="replace").splitlines()[-TAIL_LINES:]
    return "".join([f"\n{log.name} ends:", *(f"\n  {line}" for line in lines)]) if lines else ""

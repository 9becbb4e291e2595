"""The commands of the user's service that run to their end: its `prepare`, and the `run` of a request."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from coordinators.runtime.spec import Spec
from harness.errors import RunError
from harness.processes.awaiting import uninterrupted
from harness.processes.logs import tail
from harness.processes.process import Process
from harness.scenario.model import COMMAND
from harness.scenario.secrets import program_name
from harness.service.environment import Home


class Commands:
    def __init__(self, spec: Spec, home: Home) -> None:
        assert spec.output
        self._spec = spec
        self._home = home
        self._logs = spec.output.parent
        self._numbers = itertools.count(1)
        self._running: set[Process] = set()

    async def prepare(self) -> None:
        log = self._logs / "prepare.log"
        for number, words in enumerate(self._home.service.prepare, 1):
            if status := await self._run(words, log):
                which = f"command {number} of its prepare ({program_name(words)})"
                raise RunError(
                    f"{self._spec.protocol}: {which} ended with status {status}; see {log}{tail(log)}"
                )

    async def run(self, words: Sequence[str]) -> tuple[int | None, str]:
        """Returns its status, or None if it was killed, and what it printed."""
        log = self._logs / f"{COMMAND}-{next(self._numbers)}.log"
        status = await self._run(words, log)
        output = log.read_text(errors="replace") if log.exists() else ""
        if not output:
            log.unlink(missing_ok=True)
        return (None if status is None or status < 0 else status), output

    def use(self, port: int) -> bool:
        """Whether one that is running has a socket on this local port."""
        return any(process.uses(port) for process in self._running)

    async def kill(self) -> None:
        for process in list(self._running):
            await process.kill()
        await self._home.kill_orphans(self._spec)

    async def _run(self, words: Sequence[str], log: Path) -> int | None:
        self._running.add(process := await self._home.spawn(words, self._spec, log))
        try:
            return await process.wait()
        finally:
            await uninterrupted(self._clear_up(process))

    async def _clear_up(self, process: Process) -> None:
        """An orphan does not say which command left it, so it stays while any runs."""
        await process.kill()
        self._running.discard(process)
        if not self._running:
            await self._home.kill_orphans(self._spec)

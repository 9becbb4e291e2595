"""No process and no scratch file outlives the harness, however it ends.

The supervisor is a small process in a session of its own, out of reach of Ctrl-C and of a signal to the
harness's group. It starts every child on request, and on Linux it inherits their orphans. The kernel
closes the harness's end of their socket even on kill -9; the supervisor then kills all its descendants
and removes the folder. It also writes the children's logs, so those are whole even then. Messages are
lines of JSON.
"""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from harness.errors import RunError
from harness.processes.process import Process
from harness.processes.tree import children

ANSWER_TIMEOUT_S = 60.0


class Supervisor:
    """The harness's end. `folder` is scratch space that no other user can list or write to."""

    folder: Path

    async def __aenter__(self) -> Self:
        self._socket, theirs = socket.socketpair()
        with theirs:
            # Not an asyncio subprocess: a closing event loop would kill it in the middle of its clean-up.
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", "harness.processes.watch"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._spawning: deque[asyncio.Future[Process | str]] = deque()
        self._reaped: dict[int, asyncio.Future[int | None]] = {}
        reader, self._writer = await asyncio.open_connection(sock=self._socket)
        try:
            self.folder = Path(json.loads(await asyncio.wait_for(reader.readline(), ANSWER_TIMEOUT_S)))
        except (ValueError, TimeoutError):
            self._writer.close()
            raise RunError("could not start the process that watches over the others") from None
        self._listener = asyncio.create_task(self._listen(reader))
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        try:
            await asyncio.wait([self._listener], timeout=ANSWER_TIMEOUT_S)
        finally:
            self._writer.close()
        with suppress(subprocess.TimeoutExpired):
            if self._supervisor.wait(timeout=5):  # it was killed before it could clean up
                shutil.rmtree(self.folder, ignore_errors=True)

    async def spawn(
        self,
        argv: Sequence[str | Path],
        *,
        log: Path,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        cwd: Path | None = None,
        secrets: Sequence[str] = (),
    ) -> Process:
        """Start a program with its output appended to `log`. `env` replaces the whole environment.

        From now on `secrets` are kept out of every child's log, since a server may quote what it was sent.
        """
        if self._listener.done():
            raise RunError(f"could not start {argv[0]}: the supervisor process has ended")
        request = {
            "argv": [str(word) for word in argv],
            "log": str(log.absolute()),
            "env": dict(os.environ if env is None else env),
            "cwd": "/" if user else str(cwd or Path.cwd()),
            "user": user,
            "secrets": list(secrets),
        }
        answer = asyncio.get_running_loop().create_future()
        self._writer.write(json.dumps(request).encode() + b"\n")
        self._spawning.append(answer)
        await asyncio.wait([answer], timeout=ANSWER_TIMEOUT_S)
        result = answer.result() if answer.done() else "the supervisor process does not answer"
        if not isinstance(result, Process):
            raise RunError(f"could not start {argv[0]}{f' as user {user}' if user else ''}: {result}")
        return result

    def orphans(self, marks: Mapping[str, str]) -> list[Process]:
        """Those that it has inherited from a process that it started with these in its environment."""
        found = []
        with suppress(psutil.NoSuchProcess):
            for child in children(psutil.Process(self._supervisor.pid)):
                with suppress(psutil.Error):
                    if marks.items() <= child.environ().items():
                        found.append(Process(child.pid))
        return found

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(ConnectionError):
                async for line in reader:
                    self._receive(json.loads(line))
        finally:
            while self._spawning:
                self._spawning.popleft().set_result("the supervisor process has ended")
            while self._reaped:
                self._reaped.popitem()[1].set_result(None)

    def _receive(self, message: list[Any]) -> None:
        match message:
            case ["started", pid]:
                self._reaped[pid] = asyncio.get_running_loop().create_future()
                self._spawning.popleft().set_result(Process(pid, self._reaped[pid]))
            case ["failed", reason]:
                self._spawning.popleft().set_result(reason)
            case ["ended", pid, status]:
                self._reaped.pop(pid).set_result(status)

"""No process and no scratch file outlives the harness, however it ends.

The supervisor is a small process in a session of its own, out of reach of Ctrl-C and of a signal to the
harness's group. It starts every child on request, and on Linux it inherits their orphans. The kernel
closes the harness's end of their socket even on kill -9; the supervisor then kills all its descendants
and removes the folder. It also writes the children's logs, so those are whole even then. Messages are
lines of JSON.
"""

import asyncio
import ctypes
import json
import os
import pwd
import selectors
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self

import psutil

from harness.errors import RunError
from harness.processes.logs import Log
from harness.processes.process import KILL_TIMEOUT_S, POLL_S, Process, send

ANSWER_TIMEOUT_S = 60.0
PIPE_BYTES = 2**20  # no less than a pipe holds
MAX_TEMP_PATH_BYTES = 50  # the path of a unix socket ends at about 100
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, IPC_RMID = 1, 36, 0


class Supervisor:
    """The harness's end. `folder` is scratch space that no other user can list or write to."""

    folder: Path

    async def __aenter__(self) -> Self:
        self._socket, theirs = socket.socketpair()
        with theirs:
            # Not an asyncio subprocess: a closing event loop would kill it in the middle of its clean-up.
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", "harness.processes.supervisor"],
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
            for child in psutil.Process(self._supervisor.pid).children():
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


class _Watch:
    """The supervisor's end. It has one thread, so it may run Python between fork and exec."""

    def __init__(self, harness: socket.socket) -> None:
        self._harness = harness
        self._libc = ctypes.CDLL(None)
        self._began_s = int(time.time())
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._leaked: set[tuple[int, int]] = set()
        self._readable = selectors.DefaultSelector()
        self._logs: dict[IO[bytes], Log] = {}  # by the pipe that feeds each
        self._secrets: list[str] = []  # shared by all logs

    def run(self) -> None:
        signals, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
        for signum in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(signum, lambda *_: None)
        self._prctl(PR_SET_CHILD_SUBREAPER, 1)
        folder = _make_folder()
        try:
            self._tell(folder)
            with suppress(ConnectionError):
                self._serve(signals)
        finally:
            self._kill_all()
            for pipe in list(self._logs):
                self._drain(pipe)
            self._free_shared_memory()
            shutil.rmtree(folder, ignore_errors=True)

    def _serve(self, signals: socket.socket) -> None:
        unread = b""
        for channel in (self._harness, signals):
            self._readable.register(channel, selectors.EVENT_READ)
        while True:
            ready = {key.fileobj for key, _ in self._readable.select()}
            for pipe in self._logs.keys() & ready:
                self._read(pipe)
            if signals in ready and set(signals.recv(4096)) != {signal.SIGCHLD}:
                return
            self._reap()
            if self._harness in ready:
                if not (data := self._harness.recv(1 << 16)):
                    return
                *lines, unread = (unread + data).split(b"\n")
                for line in lines:
                    try:
                        self._tell(["started", self._spawn(**json.loads(line))])
                    except (OSError, KeyError, ValueError) as error:
                        self._tell(["failed", str(error)])

    def _spawn(
        self, argv: list[str], log: str, env: dict[str, str], cwd: str, user: str | None, secrets: list[str]
    ) -> int:
        account = pwd.getpwnam(user) if user else None
        self._secrets[:] = sorted({*self._secrets, *secrets}, key=len, reverse=True)
        output = Log(Path(log), self._secrets)
        child = subprocess.Popen(
            argv,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=env,
            cwd=cwd,
            user=account.pw_uid if account else None,
            group=account.pw_gid if account else None,
            extra_groups=[] if account else None,
            start_new_session=True,
            # In case the supervisor itself is killed.
            preexec_fn=lambda: self._prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
        )
        assert child.stdout
        os.set_blocking(child.stdout.fileno(), False)
        self._readable.register(child.stdout, selectors.EVENT_READ)
        self._children[child.pid], self._logs[child.stdout] = child, output
        return child.pid

    def _read(self, pipe: IO[bytes]) -> None:
        with suppress(BlockingIOError):
            if output := os.read(pipe.fileno(), PIPE_BYTES):
                self._logs[pipe].take(output)
            else:
                self._logs.pop(pipe).flush()
                self._readable.unregister(pipe)
                pipe.close()

    def _drain(self, pipe: IO[bytes]) -> None:
        """Write all that has been printed. An orphan may keep the pipe open, and print more."""
        self._read(pipe)
        if pipe in self._logs:
            self._logs[pipe].flush()

    def _reap(self) -> bool:
        """Collect the dead, and say whether any child is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if status:
                self._leaked |= {segment for segment in self._segments() if segment[1] == pid}
            if child := self._children.pop(pid, None):
                child.returncode = os.waitstatus_to_exitcode(status)
                if child.stdout and not child.stdout.closed:
                    self._drain(child.stdout)
                self._tell(["ended", pid, child.returncode])

    def _kill_all(self) -> None:
        deadline = time.monotonic() + KILL_TIMEOUT_S
        while self._reap() and time.monotonic() < deadline:
            descendants = psutil.Process().children(recursive=True)
            for signum in (signal.SIGSTOP, signal.SIGKILL):
                with suppress(psutil.AccessDenied):
                    send(descendants, signum)
            time.sleep(POLL_S)

    def _segments(self) -> set[tuple[int, int]]:
        """The id and the creator's pid of each System V shared memory segment newer than the supervisor."""
        try:
            header, *rows = (line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines())
        except OSError:
            return set()
        table = [dict(zip(header, map(int, row), strict=False)) for row in rows]
        return {(row["shmid"], row["cpid"]) for row in table if row["ctime"] >= self._began_s - 1}

    def _free_shared_memory(self) -> None:
        """A killed PostgreSQL leaves a segment that stays until reboot, and a machine has only 4096."""
        for segment_id, _ in self._leaked & self._segments():
            self._libc.shmctl(segment_id, IPC_RMID, None)

    def _prctl(self, option: int, value: int) -> None:
        if sys.platform == "linux":
            self._libc.prctl(option, ctypes.c_ulong(value), 0, 0, 0)

    def _tell(self, message: object) -> None:
        with suppress(OSError):  # a dead harness is noticed on reading
            self._harness.sendall(json.dumps(message).encode() + b"\n")


def _make_folder() -> str:
    # /var/tmp comes before /tmp, which is often in memory, where an fsync costs nothing.
    places = [Path(place).resolve() for place in (os.environ.get("TMPDIR"), "/var/tmp") if place]
    folder = tempfile.mkdtemp(prefix="indoubt-", dir=next(filter(_suits, places), Path("/tmp")))
    if os.geteuid() == 0:
        Path(folder).chmod(0o711)  # the servers run as another user, and pass through to their own folders
    return folder


def _suits(place: Path) -> bool:
    if len(bytes(place)) > MAX_TEMP_PATH_BYTES or not os.access(place, os.W_OK | os.X_OK):
        return False
    return os.geteuid() != 0 or all(step.stat().st_mode & stat.S_IXOTH for step in (place, *place.parents))


if __name__ == "__main__":
    _Watch(socket.socket(fileno=os.dup(0))).run()

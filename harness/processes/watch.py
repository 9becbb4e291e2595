"""The supervisor's own process. It imports little, since every command waits for it to start."""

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
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from harness.processes.logs import Log
from harness.processes.tree import KILL_TIMEOUT_S, POLL_S, send

PIPE_BYTES = 2**20  # no less than a pipe holds
MAX_TEMP_PATH_BYTES = 50  # the path of a unix socket ends at about 100
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, IPC_RMID = 1, 36, 0


class _Watch:
    """It has one thread, so it may run Python between fork and exec."""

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

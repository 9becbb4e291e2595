"""A process and its descendants, signalled as one.

Process groups will not do: every PostgreSQL backend leads its own.
"""

import asyncio
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from harness.errors import RunError
from harness.processes.tree import KILL_TIMEOUT_S, POLL_S, freeze, is_alive, is_awake, members, send


class Process:
    """Every method is harmless once the process is dead, even if its pid has gone to another."""

    def __init__(self, pid: int, reaped: "asyncio.Future[int | None] | None" = None) -> None:
        self.pid = pid
        self._reaped = reaped
        self._cpu_s = 0.0
        self._root: psutil.Process | None = None
        with suppress(psutil.NoSuchProcess):
            # psutil pairs the pid with its start time, and checks both before each signal.
            self._root = psutil.Process(pid)

    @property
    def alive(self) -> bool:
        return self._root is not None and is_alive(self._root)

    async def pause(self) -> None:
        """Return once the tree has stopped. Until a main thread gets its turn, the others work on."""
        await _while_any(is_awake, self._freeze(), signal.SIGSTOP)

    def resume(self) -> None:
        send(reversed(self._tree()), signal.SIGCONT)

    async def kill(self) -> None:
        tree = self._freeze()
        self._read_cpu(tree)
        await self._destroy(tree)

    async def stop(self, timeout_s: float, signum: signal.Signals = signal.SIGTERM) -> None:
        """Ask the process to end, and kill whatever is left of its tree after `timeout_s`."""
        tree = self._tree()
        self._read_cpu(tree)
        send(tree[:1], signum)
        send(reversed(tree), signal.SIGCONT)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.wait(), timeout_s)
        await self._destroy([member for root in tree if is_alive(root) for member in freeze(root)])

    async def wait(self) -> int | None:
        """The exit status, or minus the signal. None for a process that the supervisor did not start."""
        if self._reaped and (status := await asyncio.shield(self._reaped)) is not None:
            return status
        while self.alive:
            await asyncio.sleep(4 * POLL_S)
        return None

    def uses(self, port: int) -> bool:
        """Whether a member of the tree has a TCP socket on this local port."""
        for member in self._tree():
            with suppress(psutil.Error):
                if any(each.laddr and each.laddr.port == port for each in member.net_connections("tcp")):
                    return True
        return False

    def cpu_s(self) -> float:
        """CPU time of the tree and of the children it has reaped. A dead process keeps its last reading."""
        self._read_cpu(self._tree())
        return self._cpu_s

    def rss_mb(self, *, tree: bool = True) -> float | None:
        """A page that several members share is split among them. None where the system hides that."""
        counted, total = self._tree() if tree or not self._root else [self._root], 0
        try:
            for member in counted:
                with suppress(psutil.NoSuchProcess):
                    total += member.memory_full_info().pss if len(counted) > 1 else member.memory_info().rss
        except (psutil.AccessDenied, AttributeError):
            return None
        return total / 2**20

    def _tree(self) -> list[psutil.Process]:
        return members(self._root) if self._root and self.alive else []

    def _freeze(self) -> list[psutil.Process]:
        return freeze(self._root) if self._root and self.alive else []

    def _read_cpu(self, tree: list[psutil.Process]) -> None:
        total_s = 0.0
        for member in tree:
            with suppress(psutil.NoSuchProcess):
                times = member.cpu_times()
                total_s += times.user + times.system + times.children_user + times.children_system
        self._cpu_s = max(self._cpu_s, total_s)

    async def _destroy(self, tree: list[psutil.Process]) -> None:
        send(tree, signal.SIGKILL)
        await _while_any(is_alive, tree, signal.SIGKILL)
        # To a server that finds the pid in its lock file, a zombie is still running.
        await self.wait()


async def _while_any(
    runs: Callable[[psutil.Process], bool], tree: list[psutil.Process], sent: signal.Signals
) -> None:
    deadline = time.monotonic() + KILL_TIMEOUT_S
    while tree := [member for member in tree if runs(member)]:
        if time.monotonic() > deadline:
            raise RunError(f"process {tree[0].pid} still runs {KILL_TIMEOUT_S:g} s after {sent.name}")
        await asyncio.sleep(POLL_S)

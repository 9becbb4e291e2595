"""Finding and signalling a process's descendants."""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

POLL_S = 0.005
KILL_TIMEOUT_S = 30.0
FREEZE_ROUNDS = 100
# Linux lists each thread's children. To find them, psutil reads every process on the machine.
_CHILDREN_ARE_LISTED = Path(f"/proc/self/task/{os.getpid()}/children").exists()


def send(processes: Iterable[psutil.Process], signum: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signum)


def is_alive(process: psutil.Process) -> bool:
    try:
        # The main thread turns zombie first, while the others still hold the sockets and file locks.
        return process.is_running() and (
            process.status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD) or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


def is_awake(process: psutil.Process) -> bool:
    """Whether it can go on. One that waits inside the kernel, as in vfork, takes its signals first."""
    try:
        return process.is_running() and process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
    except psutil.NoSuchProcess:
        return False


def members(root: psutil.Process) -> list[psutil.Process]:
    """The process, and then its descendants."""
    try:
        if not _CHILDREN_ARE_LISTED or not root.is_running():
            return [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []
    tree = [root]
    for member in tree:
        tree += _listed_children(member.pid)
    return tree


def children(parent: psutil.Process) -> list[psutil.Process]:
    return _listed_children(parent.pid) if _CHILDREN_ARE_LISTED else parent.children()


def _listed_children(pid: int) -> list[psutil.Process]:
    """Any thread or child may end meanwhile."""
    pids, found = [], []
    with suppress(FileNotFoundError, ProcessLookupError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                pids += (thread / "children").read_bytes().split()
    for child in set(pids):
        with suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(int(child)))
    return found


def freeze(root: psutil.Process) -> list[psutil.Process]:
    """Stop the tree from the top, and look again until no new child has slipped in."""
    frozen: dict[psutil.Process, None] = {}
    found = [root]
    for _ in range(FREEZE_ROUNDS):
        send(found, signal.SIGSTOP)
        frozen.update(dict.fromkeys(found))
        found = [member for member in members(root) if member not in frozen]
        if not found:
            break
    return list(frozen)

"""Wait for a condition, and look at processes."""

import asyncio
from contextlib import suppress

import psutil

from harness.processes.process import Process


async def until(condition, timeout_s=120):
    """The condition may be async."""
    async with asyncio.timeout(timeout_s):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.02)


def descendants(pid):
    return [Process(child.pid) for child in psutil.Process(pid).children(recursive=True)]


def read_each(processes, read):
    """What `read` finds in each process that is still there: a server's sessions end at any moment."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            found.append(read(psutil.Process(process.pid)))
    assert found, "all of them had ended"
    return found


def command_lines(processes):
    return read_each(processes, lambda process: " ".join(process.cmdline()))


def sleepers(pid):
    """How many processes below this one have got as far as running `sleep`."""
    return read_each([Process(pid), *descendants(pid)], psutil.Process.name).count("sleep")


def stopped(process):
    return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED

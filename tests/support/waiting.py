"""Wait for a condition, and look at processes."""

import asyncio

import psutil

from harness.processes.process import Process


async def until(condition, timeout_s=60):
    async with asyncio.timeout(timeout_s):
        while not (value := condition()):
            await asyncio.sleep(0.02)
    return value


def descendants(pid):
    return [Process(child.pid) for child in psutil.Process(pid).children(recursive=True)]


def stopped(process):
    return psutil.Process(process.pid).status() == psutil.STATUS_STOPPED

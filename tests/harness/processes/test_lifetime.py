"""Whole harness-like processes, several at once, and each way in which one ends."""

import asyncio
import json
import os
import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

import psutil
import pytest

from tests.support.waiting import descendants, read_each, sleepers, until

ROOT = Path(__file__).parents[3]
ENDINGS = {
    "normally": (lambda process: process.stdin.write(b"end\n"), 0),
    "error": (lambda process: process.stdin.write(b"fail\n"), 1),
    "ctrl-c": (lambda process: os.killpg(process.pid, signal.SIGINT), -signal.SIGINT),
    "kill": (lambda process: process.kill(), -signal.SIGKILL),
    "kill-group": (lambda process: os.killpg(process.pid, signal.SIGKILL), -signal.SIGKILL),
}


class Parent(NamedTuple):
    process: asyncio.subprocess.Process
    folder: str
    ports: list[int]


@asynccontextmanager
async def parent():
    words = sys.executable, "-m", "tests.harness.processes.parent"
    process = await asyncio.create_subprocess_exec(
        *words, cwd=ROOT, stdin=PIPE, stdout=PIPE, start_new_session=True
    )
    try:
        report = json.loads(await process.stdout.readline())
        await until(lambda: sleepers(process.pid) == 2)
        yield Parent(process, **report)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def segment_makers():
    return {int(line.split()[4]) for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]}


async def check_ending(ending, process, folder):
    (end, status), tree = ENDINGS[ending], descendants(process.pid)
    pids = {member.pid for member in tree}
    assert {"postgres", "mosquitto", "sleep"} <= set(read_each(tree, psutil.Process.name)), ending
    assert process.pid not in read_each(tree, lambda each: os.getpgid(each.pid)), "Ctrl-C would reach a child"
    assert pids & segment_makers(), ending
    end(process)
    assert await process.wait() == status, ending
    if status != -signal.SIGKILL:
        assert not any(member.alive for member in tree), ending
    await until(lambda: not any(member.alive for member in tree))
    assert not Path(folder).exists() and not pids & segment_makers(), ending


@pytest.mark.server
async def test_nothing_outlives_a_harness_however_it_ends_and_the_others_go_on():
    async with AsyncExitStack() as stack:
        parents = await asyncio.gather(*(stack.enter_async_context(parent()) for _ in ENDINGS))
        assert len({each.folder for each in parents}) == len(ENDINGS)
        assert len({port for each in parents for port in each.ports}) == 2 * len(ENDINGS)
        for ending, each in zip(ENDINGS, parents, strict=True):
            await check_ending(ending, each.process, each.folder)

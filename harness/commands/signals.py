"""How a command's work ends early."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

import uvloop

from harness.errors import RunError


def run_to_end(work: Coroutine[Any, Any, None]) -> None:
    try:
        uvloop.run(until_signalled(work))
    except (KeyboardInterrupt, asyncio.CancelledError):
        raise RunError("interrupted") from None


async def until_signalled(work: Coroutine[Any, Any, None]) -> None:
    """SIGTERM and a closed terminal end a run as Ctrl-C does, with its clean-up."""
    task = asyncio.current_task()
    assert task
    for signum in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signum) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(signum, task.cancel)
    await work

"""A test that runs out of time says what it was waiting for: a traceback shows only the event loop."""

import asyncio
import gc
import traceback
from contextlib import suppress

import psutil
import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    report = yield
    if call.excinfo and "pytest-timeout" in str(call.excinfo.value):
        report.sections += [("waiting", "\n".join(_tasks())), ("still running", "\n".join(_children()))]
    return report


def _tasks():
    for task in gc.get_objects():
        if type(task) is asyncio.Task and not task.done():
            frames, waiting = [], task.get_coro()
            while frame := getattr(waiting, "cr_frame", None):
                frames.append((frame, frame.f_lineno))
                waiting = waiting.cr_await
            yield "".join(traceback.StackSummary.extract(frames).format())


def _children():
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            yield " ".join(child.cmdline())

"""The command line, left running while a test acts on it."""

import re
import time
from contextlib import contextmanager, suppress

import psutil

from tests.support.running import started


def until(look, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not (found := look()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return found


class Background:
    def __init__(self, process, log):
        self.process = process
        self.log = log

    @property
    def output(self):
        return self.log.read_text()

    def started(self, word):
        """The processes below it that have this word in their command."""
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [process] * (word in process.cmdline())
        return found

    def until(self, look):
        def look_while_alive():
            found = look()
            assert found or self.process.poll() is None, self.output
            return found

        return until(look_while_alive)

    def says(self, pattern):
        return self.until(lambda: re.search(pattern, self.output))

    def wait(self):
        status = self.process.wait(300)
        assert "Traceback" not in self.output, self.output
        return status


@contextmanager
def background(log, *words, **options):
    with started(log, *words, **options) as process:
        yield Background(process, log)

"""`indoubt worker`."""

import os
import sys
from typing import NoReturn

from harness.load.job import TOKEN
from harness.load.options import master_address, read_token


def worker(master: str) -> NoReturn:
    """Locust must be imported before anything else, so this process is replaced."""
    host, port = master_address(master, "worker")
    environment = {**os.environ, TOKEN: read_token()}
    os.execve(
        sys.executable, [sys.executable, "-P", "-m", "harness.load.worker", host, str(port)], environment
    )

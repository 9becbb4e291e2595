"""Empty data folders of PostgreSQL and MySQL, made once in a test session and then copied.

Making one takes seconds. COMMAND is the command line with these copies; the installed program makes its own.
"""

import asyncio
import atexit
import fcntl
import hashlib
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from harness.engines import local
from harness.engines.model import Home

FOLDER = "PYTEST_BLANKS"  # the session's first process sets this variable for the others
COMMAND = (sys.executable, "-P", __file__)


def use():
    if FOLDER not in os.environ:
        os.environ[FOLDER] = tempfile.mkdtemp(prefix="indoubt-blanks-")
        atexit.register(shutil.rmtree, os.environ[FOLDER])
    folder, prepare = Path(os.environ[FOLDER]), local.LocalServer._prepare

    async def copy_or_prepare(server):
        if not server.engine.replication:
            return await prepare(server)
        # Servers of one engine keep passwords of their own, so that a test shows any mix-up between them.
        origin = f"{server.engine.name} {server.name} {sorted(server.home.programs.values())}"
        blank = Home(folder / hashlib.sha256(origin.encode()).hexdigest(), {}, None)
        password, own_files = blank.folder / "password", server.engine.replication.own_files
        with blank.folder.with_suffix(".lock").open("w") as lock:
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
            if not password.exists():
                await prepare(server)
                shutil.rmtree(blank.folder, ignore_errors=True)
                await asyncio.to_thread(local._copy, server.home, blank, own_files)
                return password.write_text(server.address.password)
        server.address = replace(server.address, password=password.read_text())
        return await asyncio.to_thread(local._copy, blank, server.home, own_files)

    local.LocalServer._prepare = copy_or_prepare


if __name__ == "__main__":
    from harness import cli

    use()
    cli.main()

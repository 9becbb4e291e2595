"""Servers that are cheap to start. They keep every setting that the product gives them.

Empty data folders of PostgreSQL and MySQL are made once in a test session and then copied, since making one
takes seconds. The installed program makes its own.
"""

import asyncio
import atexit
import fcntl
import hashlib
import hmac
import os
import shutil
import tempfile
from base64 import b64encode
from dataclasses import replace
from pathlib import Path

from harness.engines import local
from harness.engines.model import Home

FOLDER = "PYTEST_BLANKS"  # the session's first process sets this variable for the others
MEMORY, ROOM_BYTES = "/dev/shm", 8 * 2**30
# MySQL would fill 250 MB with statistics and logs that no test needs, at each of its starts.
UNUSED = ("digests", "error", *(f"events_{kind}_history_long" for kind in ("statements", "stages", "waits")))
SMALL = ["--innodb_redo_log_capacity=32M", "--innodb_log_buffer_size=4M"]
SMALL += [f"--performance_schema_{table}_size=0" for table in (*UNUSED, "accounts", "hosts", "users")]
SMALL += ["--innodb_log_writer_threads=OFF"]  # they spin; without them each session flushes its own commit


def begin():
    """Servers' data goes to memory, if there is room and TMPDIR is not set.

    Tests kill processes and never the machine, so they could not tell whether a write had reached a disk.
    """
    if FOLDER in os.environ:
        return
    roomy = os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free > ROOM_BYTES
    in_memory = roomy and "TMPDIR" not in os.environ
    tempfile.gettempdir()  # it is remembered, so tmp_path stays on disk
    folder = os.environ[FOLDER] = tempfile.mkdtemp(prefix="indoubt-", dir=MEMORY if in_memory else None)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if in_memory:
        Path(folder).chmod(0o711)  # root's servers run as another user
        os.environ["TMPDIR"] = folder


def _verifier(password):
    """SCRAM's form of a password, with one round in place of 4096, which every login would repeat."""
    salt = os.urandom(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    client, server = (hmac.digest(salted, key, "sha256") for key in (b"Client Key", b"Server Key"))
    parts = salt, hashlib.sha256(client).digest(), server
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(b64encode(part).decode() for part in parts))


def use():
    if FOLDER not in os.environ:
        return  # as under the examples' tests, whose drivers may insist on SCRAM's rounds
    folder, prepare, spawn = Path(os.environ[FOLDER]), local.LocalServer._prepare, local.LocalServer._spawn

    async def spawn_cheaply(server, command):
        if command[0] == server.home.programs.get("initdb"):
            (server.home.folder / "password").write_text(_verifier(server.address.password))
        is_mysql = command[0] == server.home.programs.get("mysqld")
        return await spawn(server, [*command, *SMALL * is_mysql])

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
                blank.folder.chmod(0o700)
                return password.write_text(server.address.password)
        server.address = replace(server.address, password=password.read_text())
        return await asyncio.to_thread(local._copy, blank, server.home, own_files)

    local.LocalServer._prepare, local.LocalServer._spawn = copy_or_prepare, spawn_cheaply

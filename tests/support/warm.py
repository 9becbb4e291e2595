"""The command line, forked from a process that has already done what is the same for every command.

That process has imported the harness, and started one Locust and one fork server, which its commands share.
All else is real: the arguments, the environment, the output and the exit status.
"""

import asyncio
import atexit
import gc
import importlib
import json
import os
import pkgutil
import select
import selectors
import signal
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

STARTED_WITH = dict(os.environ)
PID_DIGITS = 10
ON_FIRST_USE = ("harness.cli", "scipy.optimize", "pyarrow.acero", "pyarrow.dataset", "pyarrow.pandas_compat")


def can_run(env):
    """Whether the shared processes would have had the same environment, in all that they read."""
    changed = {name for name, _ in env.items() ^ STARTED_WITH.items()}
    return all(name.startswith(("INDOUBT_", "PYTEST_", "TMPDIR")) for name in changed)


def start(words, env, cwd, log, *, alone=False):
    """Starts a command in a session of its own, as a terminal would. If `alone`, it shares no process."""
    log.write_text("")
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(_parent())
    request = {"words": words, "env": env, "cwd": str(cwd or Path.cwd()), "log": str(log), "alone": alone}
    channel.sendall(json.dumps(request).encode() + b"\n")
    return Command(channel)


class Command:
    """It has the methods of subprocess.Popen that tests use."""

    def __init__(self, channel):
        self._channel = channel
        self._status = None
        self.pid = int(channel.recv(PID_DIGITS, socket.MSG_WAITALL))

    def poll(self, timeout_s=0):
        if self._status is None:
            with selectors.DefaultSelector() as readable:
                readable.register(self._channel, selectors.EVENT_READ)
                if readable.select(timeout_s):
                    with self._channel:
                        self._status = int(self._channel.recv(16) or -signal.SIGKILL)
        return self._status

    def wait(self, timeout_s=None):
        if self.poll(timeout_s) is None:
            raise subprocess.TimeoutExpired("indoubt", timeout_s)
        return self._status

    def send_signal(self, signum):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signum)

    def kill(self):
        self.send_signal(signal.SIGKILL)


_starting, _sockets = threading.Lock(), []


def _parent():
    """The socket of the process that forks commands. It ends when its standard input does."""
    with _starting:
        if not _sockets:
            command, root = [sys.executable, "-m", __name__], Path(__file__).parents[2]
            pipe = subprocess.PIPE
            process = subprocess.Popen(
                command, cwd=root, env=STARTED_WITH, stdin=pipe, stdout=pipe, text=True
            )
            atexit.register(process.communicate)
            _sockets.append(process.stdout.readline().strip())
        return _sockets[0]


def _serve():
    from harness import commands
    from harness.processes.supervisor import Supervisor
    from harness.report.templates import TEMPLATES
    from tests.support import blanks

    gc.set_threshold(20_000)
    blanks.use()
    loop, supervisor = asyncio.new_event_loop(), Supervisor()
    loop.run_until_complete(supervisor.__aenter__())
    for module in pkgutil.iter_modules(commands.__path__, "harness.commands."):
        importlib.import_module(module.name)
    share_helpers = loop.run_until_complete(_start_helpers(supervisor))
    for module in ON_FIRST_USE:
        importlib.import_module(module)
    for name in TEMPLATES.list_templates(["j2", "css"]):
        TEMPLATES.get_template(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(supervisor.folder / "commands.sock"))
        listener.listen()
        print(listener.getsockname(), flush=True)
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            with listener.accept()[0] as channel:
                if os.fork() == 0:
                    _be_command(channel, share_helpers)
    loop.run_until_complete(supervisor.__aexit__())


async def _start_helpers(supervisor):
    """Returns the function that makes a command use them."""
    from harness.load.generator import Generator
    from harness.load.options import Workers
    from harness.processes.nodes import ForkServer
    from harness.runner.shared import FORK_SERVER

    start_fork_server, start_generator = ForkServer.start, Generator.start
    fork_server, generator = await asyncio.gather(
        start_fork_server(supervisor, supervisor.folder / "fork-server.log", FORK_SERVER),
        start_generator(supervisor, supervisor.folder / "locust.log", Workers(), None, print),
    )

    async def shared_fork_server(supervisor, log, program, *modules):
        if modules:
            return await start_fork_server(supervisor, log, program, *modules)
        return replace(fork_server, supervisor=supervisor, log=log)

    async def shared_generator(supervisor, log, workers, page_port, say):
        if workers.count or page_port:
            return await start_generator(supervisor, log, workers, page_port, say)
        return generator

    def share():
        ForkServer.start, Generator.start = staticmethod(shared_fork_server), staticmethod(shared_generator)

    return share


def _be_command(channel, share_helpers):
    from harness import cli

    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        request = json.loads(channel.makefile().readline())
        signal.signal(signal.SIGINT, signal.default_int_handler)  # `make test &` begins with it ignored
        os.setsid()
        channel.sendall(b"%*d" % (PID_DIGITS, os.getpid()))
        if not request["alone"]:
            share_helpers()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(request["log"], os.O_WRONLY | os.O_APPEND), 1)
        os.dup2(1, 2)
        os.chdir(request["cwd"])
        os.environ.clear()
        os.environ.update(request["env"])
        sys.argv = ["indoubt", *request["words"]]
        cli.main()
    except SystemExit as ending:
        channel.sendall(b"%d\n" % (ending.code or 0))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve()

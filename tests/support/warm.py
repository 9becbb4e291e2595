"""The command line, forked from a process that has already done what is the same for every command.

That process has imported the harness, and started one Locust and one fork server, which all tests share.
A command makes the checks before its run only if it is `checked`, since most would repeat another's.
All else is real: the arguments, the environment, the output and the exit status.
"""

import asyncio
import atexit
import fcntl
import gc
import importlib
import json
import os
import pkgutil
import select
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

from harness.load.generator import Generator
from harness.load.options import Workers
from harness.processes.nodes import ForkServer
from harness.processes.process import Process
from harness.runner.shared import FORK_SERVER


def _session_folder():
    """The session's first process makes it, and holds a pipe there open for as long as it lives."""
    if "PYTEST_WARM" not in os.environ:
        folder = os.environ["PYTEST_WARM"] = tempfile.mkdtemp(prefix="indoubt-")
        atexit.register(shutil.rmtree, folder)
        os.mkfifo(f"{folder}/session")
        os.open(f"{folder}/session", os.O_RDWR)
    return Path(os.environ["PYTEST_WARM"])


FOLDER = _session_folder()
STARTED_WITH = dict(os.environ)
PID_DIGITS = 10
ON_FIRST_USE = ("harness.cli", "scipy.optimize", "pyarrow.acero", "pyarrow.dataset", "pyarrow.pandas_compat")
_started = []


def can_run(env):
    """Whether the shared processes would have had the same environment, in all that they read."""
    changed = {name for name, _ in env.items() ^ STARTED_WITH.items()}
    return all(name.startswith(("INDOUBT_", "PYTEST_", "TMPDIR")) for name in changed)


def start(words, env, cwd, log, *, alone=False, checked=False):
    """Starts a command in a session of its own, as a terminal would. If `alone`, it shares no process."""
    log.write_text("")
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(helpers()["commands"])
    request = {"words": words, "env": env, "cwd": str(cwd or Path.cwd()), "log": str(log)}
    channel.sendall(json.dumps(request | {"alone": alone, "checked": checked}).encode() + b"\n")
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


def helpers():
    """Where the shared processes are. The first to ask starts them, and they end with the test session."""
    with (FOLDER / "helpers.json").open("a+") as note:
        fcntl.flock(note, fcntl.LOCK_EX)
        if not os.fstat(note.fileno()).st_size:
            command, root = [sys.executable, "-m", __name__], Path(__file__).parents[2]
            with (FOLDER / "session").open() as session:
                options = {"cwd": root, "env": STARTED_WITH, "stdin": session, "stdout": subprocess.PIPE}
                _started.append(subprocess.Popen(command, text=True, **options))
            with _started[0].stdout as output:
                note.write(output.readline())
        note.seek(0)
        return json.load(note)


def fork_server(supervisor, log):
    return ForkServer(Path(helpers()["fork_server"]), supervisor, log, FORK_SERVER)


def generator():
    pid, path, log = helpers()["locust"]
    return Generator(Process(pid), Path(path), Path(log), Workers())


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
    places = loop.run_until_complete(_start_helpers(supervisor))
    for module in ON_FIRST_USE:
        importlib.import_module(module)
    for name in TEMPLATES.list_templates(["j2", "css"]):
        TEMPLATES.get_template(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(supervisor.folder / "commands.sock"))
        listener.listen()
        print(json.dumps(places | {"commands": listener.getsockname()}, default=str), flush=True)
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            with listener.accept()[0] as channel:
                if os.fork() == 0:
                    _be_command(channel)
    loop.run_until_complete(supervisor.__aexit__())


async def _start_helpers(supervisor):
    forker, locust = await asyncio.gather(
        ForkServer.start(supervisor, supervisor.folder / "fork-server.log", FORK_SERVER),
        Generator.start(supervisor, supervisor.folder / "locust.log", Workers(), None, print),
    )
    return {"fork_server": forker.socket, "locust": [locust.process.pid, locust.socket, locust.log]}


def _share_helpers():
    start_fork_server, start_generator = ForkServer.start, Generator.start

    async def shared_fork_server(supervisor, log, program, *modules):
        if modules:
            return await start_fork_server(supervisor, log, program, *modules)
        return fork_server(supervisor, log)

    async def shared_generator(supervisor, log, workers, page_port, say):
        if workers.count or page_port:
            return await start_generator(supervisor, log, workers, page_port, say)
        return generator()

    ForkServer.start, Generator.start = staticmethod(shared_fork_server), staticmethod(shared_generator)


async def _no_checks(*_):
    return []


def _be_command(channel):
    from harness import cli
    from harness.runner import run

    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        request = json.loads(channel.makefile().readline())
        signal.signal(signal.SIGINT, signal.default_int_handler)  # `make test &` begins with it ignored
        os.setsid()
        channel.sendall(b"%*d" % (PID_DIGITS, os.getpid()))
        if not request["alone"]:
            _share_helpers()
        if not request["checked"]:
            run.preflight = _no_checks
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

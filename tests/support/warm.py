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
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from dataclasses import replace
from pathlib import Path

STARTED_WITH = dict(os.environ)


def can_run(env):
    """Whether the shared processes would have had the same environment, in all that they read."""
    changed = {name for name, _ in env.items() ^ STARTED_WITH.items()}
    return all(name.startswith(("INDOUBT_", "PYTEST_")) for name in changed)


def run(words, env, cwd, timeout_s):
    """Returns the command's status and its output, as subprocess.run does."""
    with tempfile.NamedTemporaryFile("r") as output, socket.socket(socket.AF_UNIX) as channel:
        channel.connect(_parent())
        request = {"words": words, "env": env, "cwd": str(cwd or Path.cwd()), "output": output.name}
        channel.sendall(json.dumps(request).encode() + b"\n")
        channel.settimeout(timeout_s)
        with channel.makefile() as answers:
            pid = int(answers.readline())
            try:
                status = answers.readline()
            except BaseException as error:
                os.kill(pid, signal.SIGKILL)
                if isinstance(error, TimeoutError):
                    raise subprocess.TimeoutExpired(words, timeout_s, output.read()) from None
                raise
        assert status, f"indoubt {words} died. It said:\n{output.read()}"
        return subprocess.CompletedProcess(words, int(status), output.read())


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
    from tests.support import blanks

    gc.set_threshold(20_000)
    blanks.use()
    loop, supervisor = asyncio.new_event_loop(), Supervisor()
    loop.run_until_complete(supervisor.__aenter__())
    for module in pkgutil.iter_modules(commands.__path__, "harness.commands."):
        importlib.import_module(module.name)
    loop.run_until_complete(_share_helpers(supervisor))
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(supervisor.folder / "commands.sock"))
        listener.listen()
        print(listener.getsockname(), flush=True)
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            with listener.accept()[0] as channel:
                if os.fork() == 0:
                    _be_command(channel)
    loop.run_until_complete(supervisor.__aexit__())


async def _share_helpers(supervisor):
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

    ForkServer.start, Generator.start = staticmethod(shared_fork_server), staticmethod(shared_generator)


def _be_command(channel):
    from harness import cli

    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        request = json.loads(channel.makefile().readline())
        channel.sendall(b"%d\n" % os.getpid())
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(request["output"], os.O_WRONLY | os.O_APPEND), 1)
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

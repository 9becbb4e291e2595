"""Forks the protocols' processes from one that has already imported them.

A restart then takes milliseconds, so recovery times are the protocol's and not Python's. Each
connection to the socket becomes a process, and stays as its control channel.
"""

import gc
import os
import pickle
import signal
import socket
import sys
import traceback
from pathlib import Path

import uvloop

from coordinators.peers.assembly import load
from harness.systems import node


def main(path: Path) -> None:
    os.umask(0o077)  # the socket takes pickles
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path.with_suffix(".new")))
        listener.listen(128)
        path.with_suffix(".new").rename(path)
        os.umask(0o022)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        gc.freeze()
        while True:
            channel, _ = listener.accept()
            with channel:
                if os.fork() == 0:
                    listener.close()
                    os._exit(_child(channel))


def _child(channel: socket.socket) -> int:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with channel.makefile("rb") as stream:  # nothing follows the pickle until we answer
            spec, orders = pickle.load(stream)
        output = os.open(spec.output, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        os.dup2(output, 1)
        os.dup2(output, 2)
        channel.sendall(b"%d\n" % os.getpid())
        gc.set_threshold(20_000)  # operations make many short-lived objects and almost no cycles
        uvloop.run(node.serve(spec, orders, channel))
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    for module in sys.argv[2:]:
        load(module)
    main(Path(sys.argv[1]))

"""The Locust process. Each connection to its socket brings one job, and hears when that is done."""

import locust  # noqa: F401  # first: it patches the standard library

# isort: split

import gc
import logging
import os
import pickle
import socket
import sys
from pathlib import Path

import gevent
from gevent.event import Event

from harness.load.users import run_job


def main(path: Path) -> None:
    logging.disable(logging.WARNING)
    gevent.config.track_greenlet_tree = False
    with socket.socket(socket.AF_UNIX) as listener:
        mask = os.umask(0o077)  # the socket takes pickles
        listener.bind(str(path.with_suffix(".new")))
        os.umask(mask)
        listener.listen()
        path.with_suffix(".new").rename(path)
        gc.freeze()
        while True:
            gevent.spawn(_serve, listener.accept()[0])


def _serve(channel: socket.socket) -> None:
    stop = Event()
    with channel, channel.makefile("rb") as stream:
        job = pickle.load(stream)
        listener = gevent.spawn(lambda: (stream.readline(), stop.set()))
        try:
            run_job(job, stop)
            channel.sendall(b"done\n")
        finally:
            listener.kill()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

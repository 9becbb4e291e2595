"""The Locust process. Each connection to its socket brings one job, and hears how that goes.

After the pickled job, both directions carry lines of JSON. SIGTERM dismisses the workers.
"""

import locust  # noqa: F401  # first: it patches the standard library

# isort: split

import gc
import json
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import gevent
from gevent.event import Event
from gevent.pool import Group
from gevent.queue import Queue
from locust.env import Environment
from locust.runners import Runner

from harness.load import page
from harness.load.client import Client, Terms
from harness.load.clock import Clock
from harness.load.job import PANEL_SOCKET, TOKEN, Job, Setup
from harness.load.ledger import Ledger
from harness.load.master import Master
from harness.load.schedule import Schedule
from harness.load.users import Sender, send

GAUGE_S = 0.1


def main(path: Path, setup: Setup) -> None:
    logging.disable(logging.WARNING)
    gevent.config.track_greenlet_tree = False
    environment = Environment(user_classes=[Sender])
    runner = environment.runner = (
        _gather_workers(environment, setup)
        if setup.local_workers or setup.remote_workers
        else environment.create_local_runner()
    )
    if setup.page_port:
        page.serve(runner, setup.page_port, path.with_name(PANEL_SOCKET))
    with socket.socket(socket.AF_UNIX) as listener:
        mask = os.umask(0o077)  # the socket takes pickles
        listener.bind(str(path.with_suffix(".new")))
        os.umask(mask)
        listener.listen()
        path.with_suffix(".new").rename(path)
        gc.freeze()
        while True:
            gevent.spawn(_serve, runner, listener.accept()[0])


def _gather_workers(environment: Environment, setup: Setup) -> Master:
    """Local workers are our children, so their CPU time counts as Locust's."""
    expected = setup.local_workers + setup.remote_workers
    master = Master(environment, setup.host, setup.port, os.environ[TOKEN], expected)

    def dismiss() -> None:
        master.quit()
        os._exit(0)

    gevent.signal_handler(signal.SIGTERM, dismiss)
    command = [sys.executable, "-P", "-m", "harness.load.worker", setup.host, str(setup.port)]
    children = [subprocess.Popen(command) for _ in range(setup.local_workers)]
    while master.worker_count < expected:
        if any(child.poll() is not None for child in children):
            sys.exit("a worker ended before it had joined")
        gevent.sleep(0.02)
    return master


def _serve(runner: Runner, channel: socket.socket) -> None:
    news, helpers, stop = Queue(), Group(), Event()
    with channel, channel.makefile("rb") as stream:
        job: Job = pickle.load(stream)
        schedule, terms = Schedule(job), Terms.of(job)
        helpers.spawn(_listen, stream, schedule, stop)
        teller = helpers.spawn(_tell, channel, news)
        try:
            with job.results.open("w", encoding="utf-8") as results:
                ledger = Ledger(job, runner.environment.events, results, news.put)
                if job.live:
                    helpers.spawn(_watch, ledger, news.put)
                if isinstance(runner, Master):
                    runner.deal(terms, schedule, ledger, stop)
                else:
                    client = Client(terms, Clock(), ledger.record)
                    ledger.waiting = lambda: [client.waiting()]
                    send(runner, client, schedule, stop)
            news.put(["gauge", ledger.gauge()._replace(in_flight=0, oldest_s=0, blocked=0)])
            news.put(["done"])
            news.put(StopIteration)
            teller.join()
        finally:
            helpers.kill()


def _listen(stream: BinaryIO, schedule: Schedule, stop: Event) -> None:
    try:
        for line in stream:
            match json.loads(line):
                case ["rate", at_s, rate_per_s]:
                    schedule.change(at_s, rate_per_s)
                case ["stop"]:
                    return
    finally:
        stop.set()


def _tell(channel: socket.socket, news: Queue) -> None:
    for message in news:
        channel.sendall(json.dumps(message).encode() + b"\n")


def _watch(ledger: Ledger, tell: Callable[[object], None]) -> None:
    while True:
        tell(["gauge", ledger.gauge()])
        gevent.sleep(GAUGE_S)


if __name__ == "__main__":
    socket_path, shape = sys.argv[1:]
    del sys.argv[1:]  # Locust's page parses the command line as its own
    main(Path(socket_path), Setup(*json.loads(shape)))

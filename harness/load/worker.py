"""A Locust worker, on any machine. It sends what the master deals it, and reports every answer."""

import locust  # noqa: F401  # first: it patches the standard library

# isort: split

import gc
import json
import logging
import math
import os
import signal
import sys
from collections import deque
from importlib.metadata import version
from typing import Any, NoReturn

import gevent
from gevent.event import Event
from locust.env import Environment
from locust.rpc.protocol import Message
from locust.runners import WorkerRunner

from harness.load.client import Client, Row, Terms
from harness.load.clock import Clock, readings
from harness.load.job import TOKEN
from harness.load.master import TICK_S, proof
from harness.load.users import Sender, send
from workloads.schedule import Arrival

FIRST_LOOKS = 10  # at the master's clock, before joining; then one a second


class _Dealt:
    """The operations of one job that are not yet begun."""

    def __init__(self) -> None:
        self.arrivals: deque[Arrival] = deque()
        self.complete = Event()
        self.stop = Event()

    def next_s(self) -> float | None:
        if self.arrivals:
            return self.arrivals[0].at_s
        return None if self.complete.is_set() else math.inf

    def take(self) -> Arrival:
        return self.arrivals.popleft()


class Worker(WorkerRunner):
    def __init__(self, environment: Environment, host: str, port: int, token: str) -> None:
        self._token = token
        self._clock = Clock()
        self._round_trip_s = math.inf  # the shortest
        self._told_time = Event()
        self._jobs: dict[int, _Dealt] = {}
        self.dismissed = False
        super().__init__(environment, host, port)
        self.greenlet.spawn(self._follow_clock)

    def connect_to_master(self) -> None:
        """The clock is set first, since the master may deal as soon as it has its workers."""
        self.send_message(
            "join", {"proof": proof(self._token, self.client_id), "version": version("indoubt")}
        )
        for _ in range(FIRST_LOOKS):
            self._ask_time()
            self._told_time.wait()
        super().connect_to_master()  # type: ignore[no-untyped-call]

    def handle_message(self, msg: Message) -> None:
        match msg.type:
            case "refused":
                _leave(2, f"the master refused this worker: {msg.data['why']}")
            case "time":
                self._set_clock(*zip(msg.data["asked"], msg.data["theirs"], readings(), strict=True))
            case "order":
                self._obey(**msg.data)
            case _:
                self.dismissed |= msg.type == "quit"
                super().handle_message(msg)

    def _obey(self, order: str, job: int, terms: Any = None, arrivals: str = "") -> None:
        if order == "begin":
            self._jobs[job] = _Dealt()
            working = gevent.spawn(self._work, job, Terms(*terms))
            working.link_exception(lambda dead: _leave(3, f"the worker failed: {dead.exception!r}"))
        elif dealt := self._jobs.get(job):
            if order == "deal":
                dealt.arrivals += map(Arrival._make, json.loads(arrivals))
            elif order == "end":
                dealt.complete.set()
            else:
                dealt.stop.set()

    def _work(self, job: int, terms: Terms) -> None:
        rows: list[Row] = []
        client, dealt = Client(terms, self._clock, rows.append), self._jobs[job]
        sending = gevent.spawn(send, self, client, dealt, dealt.stop)
        done = False
        while not done:
            sending.join(TICK_S)
            if done := sending.ready():
                sending.get()
                dealt.complete.wait()
            answered, rows[:] = rows[:], []
            error_s = self._round_trip_s if self._clock.monotonic.s else 0
            report = {"rows": answered, "waiting": client.waiting(), "clock_error_s": error_s}
            dropped: list[str] = [arrival.params["op_id"] for arrival in dealt.arrivals] if done else []
            self.send_message("report", {"job": job, "done": done, "dropped": dropped, **report})
        del self._jobs[job]

    def _follow_clock(self) -> NoReturn:
        while True:
            gevent.sleep(1)
            self._ask_time()

    def _ask_time(self) -> None:
        self._told_time.clear()
        self.send_message("time", {"asked": readings()})

    def _set_clock(self, monotonic: tuple[float, ...], wall: tuple[float, ...]) -> None:
        self._clock.monotonic.correct(*monotonic)
        self._clock.wall.correct(*wall)
        self._round_trip_s = min(self._round_trip_s, monotonic[2] - monotonic[0])
        self._told_time.set()


def _leave(status: int, why: str) -> NoReturn:
    print(f"indoubt: {why}", file=sys.stderr, flush=True)
    os._exit(status)


def main(host: str, port: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    logging.disable(logging.WARNING)
    gevent.config.track_greenlet_tree = False
    print(f"Waiting for the master at {host}:{port}.", flush=True)
    environment = Environment(user_classes=[Sender])
    worker = environment.runner = Worker(environment, host, port, os.environ[TOKEN])
    print(f"Joined as worker {worker.worker_index + 1}.", flush=True)
    gc.freeze()
    worker.greenlet.join()
    if not worker.dismissed:
        _leave(3, "the master no longer answers")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

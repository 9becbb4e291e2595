"""The Locust users of one job: one that follows a fixed schedule of arrivals, or a closed loop of them."""

from collections import deque
from collections.abc import Callable
from functools import partial

import gevent
from gevent.event import AsyncResult, Event
from gevent.pool import Group
from locust import User, task
from locust.exception import StopUser
from locust.runners import Runner

from harness.load.client import Client
from harness.load.schedule import Source

LOOK_AGAIN_S = 0.1  # the next operation's time may change: a new rate, or a new deal from the master
STARVED_S = 0.005

_unclaimed: deque[tuple[Callable[[], None], AsyncResult]] = deque()


class Sender(User):
    @task
    def send(self) -> None:
        work, result = _unclaimed.popleft()
        try:
            work()
            result.set()
        except Exception as error:  # Locust would log it and go on, with a silent gap in the load
            result.set_exception(error)
        raise StopUser


def send(runner: Runner, client: Client, source: Source, stop: Event) -> None:
    """Return once every operation that was begun has been recorded. After `stop`, none is begun."""
    work = partial(_closed_loop if client.terms.clients else _open_loop, client, source, stop)
    ended = [AsyncResult() for _ in range(client.terms.clients or 1)]
    _unclaimed.extend((work, result) for result in ended)
    try:
        runner.spawn_users({Sender.__name__: len(ended)})
        for result in ended:
            result.get()
    finally:
        client.close()


def _open_loop(client: Client, source: Source, stop: Event) -> None:
    """Each arrival gets its own greenlet at its own time, so a stall holds back nothing that follows."""
    operations, errors = Group(), list[BaseException]()
    while not stop.is_set() and (at_s := source.next_s()) is not None:
        if (wait_s := at_s - client.now_s()) > 0:
            stop.wait(min(wait_s, LOOK_AGAIN_S))
        else:
            operation = operations.spawn(client.perform, *source.take())
            operation.link_exception(lambda dead: errors.append(dead.exception))
            gevent.sleep(0)
    operations.join()
    if errors:
        raise errors[0]


def _closed_loop(client: Client, source: Source, stop: Event) -> None:
    gevent.sleep(-client.now_s())
    while not stop.is_set() and (now_s := client.now_s()) < client.terms.end_s:
        if source.next_s() == 0:
            seq, _, kind, params = source.take()
            client.perform(seq, max(now_s, 0), kind, params)
        else:
            gevent.sleep(STARVED_S)

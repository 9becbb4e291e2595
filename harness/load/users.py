"""The Locust users of one job: a fixed schedule of arrivals, or a closed loop."""

import itertools
from collections.abc import Callable

import gevent
from gevent.event import AsyncResult, Event
from gevent.pool import Group
from locust import User, task
from locust.env import Environment
from locust.exception import StopUser

from harness.load.client import Client
from harness.load.job import Job
from workloads.schedule import Draw, arrivals


def run_job(job: Job, stop: Event) -> None:
    """Return once every operation has its line in the results. After `stop`, none is begun."""
    users = job.load.clients or 1
    ended = [AsyncResult() for _ in range(users)]
    unclaimed = iter(ended)

    class Sender(User):
        @task
        def send(self) -> None:
            result = next(unclaimed)
            try:
                work()
                result.set()
            except Exception as error:  # Locust would log it and go on, with a silent gap in the load
                result.set_exception(error)
            raise StopUser

    environment = Environment(user_classes=[Sender])
    runner = environment.create_local_runner()
    with job.results.open("w", encoding="utf-8") as results:
        client = Client(job, environment.events, results)
        work = (_closed_loop if job.load.clients else _schedule)(job, client, stop)
        try:
            runner.spawn_users({Sender.__name__: users})
            for result in ended:
                result.get()
        finally:
            runner.quit()
            client.close()


def _schedule(job: Job, client: Client, stop: Event) -> Callable[[], None]:
    """Each arrival gets its own greenlet at its own time, so a stall holds back nothing that follows."""

    def work() -> None:
        assert job.load.rate_per_s
        operations, errors = Group(), list[BaseException]()
        seconds = job.load.warmup_s + job.load.duration_s
        schedule = arrivals(
            job.workload, seed=job.seed, rate_per_s=job.load.rate_per_s, seconds=seconds, prefix=job.prefix
        )
        for arrival in schedule:
            while (wait_s := arrival.at_s - client.now_s()) > 0 and not stop.is_set():
                stop.wait(wait_s)
            if stop.is_set():
                break
            operations.spawn(client.perform, *arrival).link_exception(
                lambda dead: errors.append(dead.exception)
            )
            gevent.sleep(0)
        operations.join()
        if errors:
            raise errors[0]

    return work


def _closed_loop(job: Job, client: Client, stop: Event) -> Callable[[], None]:
    draw, seqs = Draw(job.workload, job.seed, job.prefix), itertools.count()

    def work() -> None:
        gevent.sleep(-client.now_s())
        while not stop.is_set() and (now_s := client.now_s()) < job.load.warmup_s + job.load.duration_s:
            seq = next(seqs)
            client.perform(seq, max(now_s, 0), *draw.at(seq))

    return work

"""Cuts a failing schedule down to the fewest faults, and then operations, that still fail in that way."""

from itertools import groupby, product

from tests.simulation.judge import judge
from tests.simulation.world import simulate


def shrink(run):
    """Returns the run of the smallest schedule. `run` must have failed."""
    (finding,) = judge([run])

    def first_failing(schedules):
        runs = [simulate(schedule._replace(shrunk=True)) for schedule in schedules]
        return next((found.run for found in judge(runs) if found.word == finding.word), None)

    for schedules in _with_fewer_faults(run.schedule):
        if smaller := first_failing(schedules):
            run = smaller
            break
    while (smaller := first_failing(_with_one_request_less(run.schedule))) and (
        len(smaller.fired) <= len(run.fired)
    ):
        run = smaller
    return run


def _with_fewer_faults(schedule):
    """Every choice among its faults, in groups of one size from none up. Each repeat of a mishap counts."""
    faults = schedule.faults
    choices = product(*(sorted({0, 1, (fault.times + 1) // 2, fault.times}) for fault in faults))
    for _, group in groupby(sorted(choices, key=sum), key=sum):
        yield [
            schedule._replace(
                faults=[fault._replace(times=n) for fault, n in zip(faults, times, strict=True) if n]
            )
            for times in group
        ]


def _with_one_request_less(schedule):
    requests = schedule.requests
    if len(requests) == 1:
        return []
    return [schedule._replace(requests=requests[:n] + requests[n + 1 :]) for n in range(len(requests))]

"""Cuts a failing schedule down to the fewest faults, and then operations, that still fail in that way."""

from itertools import islice, product

from tests.simulation.judge import judge
from tests.simulation.schedule import MOST_HOPS_BETWEEN
from tests.simulation.world import simulate

BATCH = 12
MOST_OF_A_SIZE = 240  # schedules that are tried with one number of faults


def shrink(run):
    """Returns the run of the smallest schedule. `run` must have failed."""
    (finding,) = judge([run])

    def first_failing(schedules):
        while runs := [simulate(each._replace(shrunk=True)) for each in islice(schedules, BATCH)]:
            for found in judge(runs):
                if found.word == finding.word:
                    return found.run
        return None

    for size in range(sum(fault.times for fault in run.schedule.faults) + 1):
        if smaller := first_failing(islice(_with_faults(run.schedule, size), MOST_OF_A_SIZE)):
            run = smaller
            break
    while (smaller := first_failing(_with_one_request_less(run.schedule))) and (
        len(smaller.fired) <= len(run.fired)
    ):
        run = smaller
    return run


def _with_faults(schedule, size):
    """Every choice of so many among its faults. Each repeat of a mishap counts."""
    faults = schedule.faults
    for times in product(*(range(fault.times + 1) for fault in faults)):
        if sum(times) == size:
            kept = [_repeats(fault, count) for fault, count in zip(faults, times, strict=True) if count]
            yield from (schedule._replace(faults=list(each)) for each in product(*kept))


def _repeats(fault, count):
    """So many of its repeats, from each hop at which they may have begun."""
    later = (fault.times - count) * MOST_HOPS_BETWEEN
    return [fault._replace(times=count, skip=fault.skip + hops) for hops in range(later + 1)]


def _with_one_request_less(schedule):
    requests = schedule.requests
    for place in range(len(requests)) if len(requests) > 1 else ():
        yield schedule._replace(requests=requests[:place] + requests[place + 1 :])

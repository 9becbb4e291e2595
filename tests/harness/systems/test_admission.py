import heapq

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinators.model import Tuning
from harness.systems.admission import Admission

PATIENCE_S, LENGTH_S = 3.0, 30.0


def offer(rate, capacity, *, way_s=0.0, delay_s=0.0, outage=(0, 0)):
    """A queue with one server. Returns the refusals, and the goodput over the second half."""
    admission = Admission(Tuning(), delay_s, PATIENCE_S + delay_s)
    in_flight, free_s, refused, good = [], 0.0, 0, 0
    for now_s in (n / rate for n in range(round(rate * LENGTH_S))):
        while in_flight and in_flight[0][0] <= now_s:
            done_s, admitted_s = heapq.heappop(in_flight)
            admission.served(admitted_s, done_s)
        if len(in_flight) >= admission.limit:
            refused += 1
            continue
        free_s = max(free_s, now_s)
        free_s = (outage[1] if outage[0] <= free_s < outage[1] else free_s) + 1 / capacity
        heapq.heappush(in_flight, (free_s + way_s + delay_s, now_s))
        good += now_s >= LENGTH_S / 2 and free_s + way_s - now_s < PATIENCE_S
    return refused, good / (LENGTH_S / 2)


@given(st.floats(15, 100), st.floats(1.5, 5), st.floats(0, 1))
def test_overload_costs_little_goodput(capacity, times, delay_s):
    _, goodput = offer(times * capacity, capacity, delay_s=delay_s)
    assert goodput > 0.9 * capacity


@given(st.floats(1, 100), st.floats(0, 2.5), st.floats(0, 2))
def test_nothing_is_refused_below_capacity_however_slow_the_steps_or_the_way(rate, way_s, delay_s):
    assert offer(rate, 1.1 * rate, way_s=way_s, delay_s=delay_s)[0] == 0


@pytest.mark.parametrize("outage_s", [0.5, 3, 5])
def test_an_outage_is_waited_out(outage_s):
    assert offer(60, 300, outage=(10, 10 + outage_s))[0] == 0

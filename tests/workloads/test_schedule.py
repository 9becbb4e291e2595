from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.faults import chaos
from harness.scenario.model import Fault, Load, Setting
from workloads.generators import generator, random_bits
from workloads.loader import load_workload
from workloads.schedule import Draw, arrivals

SEEDED = settings(max_examples=40)
SEEDS = st.integers(0, 2**62)
PLAIN = load_workload("transfer", base=Path())
BYSTANDERS = load_workload("transfer", base=Path(), variant="bystanders")


def schedule(workload, seed=1, rate=100, seconds=2):
    return list(arrivals(workload, seed=seed, rate_per_s=rate, seconds=seconds, prefix="op"))


@SEEDED
@given(SEEDS, st.floats(0.1, 50), st.floats(0.1, 5))
def test_arrivals_are_counted_ordered_and_the_same_for_everyone(seed, rate, seconds):
    plain, mixed = (schedule(workload, seed, rate, seconds) for workload in (PLAIN, BYSTANDERS))
    times = [arrival.at_s for arrival in mixed]
    assert len(plain) == round(rate * seconds)
    assert times == sorted(times) and all(0 <= at_s < seconds for at_s in times)
    assert len({arrival.params["op_id"] for arrival in mixed}) == len(mixed)
    assert [arrival for arrival in mixed if not BYSTANDERS.kinds[arrival.kind].bystander] == plain
    draw = Draw(BYSTANDERS, seed, "op")
    assert all(draw.at(arrival.seq) == (arrival.kind, arrival.params) for arrival in plain)


def test_gaps_are_exponential_and_each_seed_has_its_own():
    times = [arrival.at_s for arrival in schedule(PLAIN, seconds=30)]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert scipy.stats.kstest(gaps, scipy.stats.expon(scale=0.01).cdf).pvalue > 0.01
    assert schedule(PLAIN, seed=1) != schedule(PLAIN, seed=2)


def test_changing_one_parameter_leaves_the_rest():
    hotter = load_workload("transfer", base=Path(), overrides={"params.source.skew": 2})
    pairs = list(zip(schedule(PLAIN), schedule(hotter), strict=True))
    assert any(a.params["source"] != b.params["source"] for a, b in pairs)
    assert all(a == b._replace(params=b.params | {"source": a.params["source"]}) for a, b in pairs)


@pytest.mark.parametrize(
    ("table", "weights"),
    [
        ({"uniform": [-1, 2]}, dict.fromkeys(range(-1, 3), 1)),
        ({"choice": ["a", "b", "a"]}, {"a": 2, "b": 1}),
        ({"chance": 0.1}, {0: 9, 1: 1}),
        ({"recent": 2}, {"op8": 1, "op9": 1}),
        *(({"zipf": [5, 14], "skew": s}, {4 + n: n**-s for n in range(1, 11)}) for s in (0, 0.8, 1, 2.5)),
    ],
)
def test_a_generator_follows_its_distribution(table, weights):
    draw, count = generator(table, "op"), 10_000
    seen = Counter(draw(random_bits(7, n), 10) for n in range(count))
    expected = [count * weight / sum(weights.values()) for weight in weights.values()]
    assert seen.keys() == weights.keys()
    assert scipy.stats.chisquare([seen[value] for value in weights], expected).pvalue > 0.001


@settings(SEEDED, max_examples=300)
@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=2, max_size=2), st.floats(0, 10), st.integers(0))
def test_a_draw_stays_within_any_bounds(ends, skew, bits):
    low, high = sorted(ends)
    for table in ({"uniform": [low, high]}, {"zipf": [low, high], "skew": skew}):
        for extreme in (0, bits % 2**64, 2**64 - 1):
            assert low <= generator(table, "")(extreme, 0) <= high


@SEEDED
@given(SEEDS)
def test_chaos_replays_and_never_strikes_what_is_down(seed):
    gone = Fault("kill", "log", at_s=5)
    setting = Setting(PLAIN, seed, Load(duration_s=30), chaos_every_s=0.5, faults=(gone,))
    kinds = {target: ["kill", "pause", "delay", "heuristic"] for target in ("log", "mysql", "postgres")}
    faults = chaos.draw(setting, list(kinds), kinds)
    assert faults == chaos.draw(setting, list(kinds), kinds)
    assert faults != chaos.draw(replace(setting, seed=seed + 1), list(kinds), kinds)
    down_until = {}
    for fault in faults:
        assert down_until.get(fault.target, 0) <= fault.at_s < (5 if fault.target == "log" else 30)
        assert fault.kind != "heuristic" and (fault.by_s is not None) == (fault.kind == "delay")
        if fault.kind != "delay":
            down_until[fault.target] = fault.at_s + fault.for_s

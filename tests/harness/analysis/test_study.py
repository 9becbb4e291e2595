"""Which trials are repeats of each other, and which stand side by side."""

import pytest

from tests.harness.analysis.decide.known import decided, trials
from tests.harness.report import synthetic


def settings(*runs):
    comparisons = decided(*runs).study.comparisons
    return [(each.labels, {name: len(own.ran) for name, own in each.repeats.items()}) for each in comparisons]


def design(name, protocol="2pc", rate=30, **keys):
    fields = {"design": name, "design_keys": keys, "scenario": keys | {"load.rate": rate}}
    return trials({protocol: fields}, repeats=1, ops=4)


def test_joined_runs_are_repeats_only_if_they_were_set_alike():
    def run(outage):
        return trials({"saga": 10}, repeats=1, ops=4, scenario={"fault": [{"kind": "kill", "for": outage}]})

    assert settings(run("3s"), run("3s"), run("9s")) == [
        ({"fault": "kill for 3s"}, {"saga": 2}),
        ({"fault": "kill for 9s"}, {"saga": 1}),
    ]


def test_joined_designs_stand_side_by_side_only_under_one_load():
    assert settings(design("a"), design("b", variant="x")) == [({}, {"a": 1, "b": 1})]
    assert settings(design("a"), design("b", rate=50)) == [
        ({"load.rate": 30}, {"a": 1}),
        ({"load.rate": 50}, {"b": 1}),
    ]


@pytest.mark.parametrize("change", [{"variant": "y"}, {"variant": "x", "protocol": "saga"}])
def test_one_name_for_two_designs_is_not_pooled(change):
    found = settings(design("a") + design("b", variant="x"), design("a") + design("b", **change))
    assert [repeats for _, repeats in found] == [{"a": 1, "b": 1}] * 2


def test_a_longest_time_is_the_longest_of_any_repeat():
    run = [synthetic.trial(n, "saga", ms, ops=4, repeat=n) for n, ms in enumerate((10, 400, 20))]
    found = decided(run).study.comparisons[0].row("exposed_max")["saga"]
    assert found.value == max(found.values) == found.worst[0].summary.exposed_ms.max


def test_ratios_pair_each_repeat_with_its_own_baseline():
    sizes = [("2pc", 20), ("dual-write", 40), ("2pc", 30), ("dual-write", 40), ("2pc", 6), ("dual-write", 10)]
    run = [synthetic.trial(n, name, ops=ops, repeat=n // 2) for n, (name, ops) in enumerate(sizes)]
    (ratio,) = decided(run, baselines=["dual-write"]).study.ratios()
    assert (ratio.median, ratio.min, ratio.max) == (0.6, 0.5, 0.75)

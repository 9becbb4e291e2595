import re

import pytest
import tomli_w

from harness.scenario.model import Search
from harness.scenario.setting import setting_document
from workloads.errors import InputError

FILE = """
workload = "transfer"
seed = 7
budget = "8m"
slo = { reply_p50 = "100ms", reply_p95 = "1s" }
search."load.rate" = [4, 400]
"""
KILL = 'fault=[{kind="kill", target="log", at=1}]'


def test_a_fixed_scenario_asks_no_question(scenario_of):
    scenario = scenario_of('workload = "transfer"')
    assert (scenario.questions, scenario.budget_s) == ((), 600)
    assert not any(plan.adaptive for plan in scenario.plans)


def test_a_search_makes_plans_with_one_seed_for_all_protocols(scenario_of):
    scenario = scenario_of(FILE, "expect_violation=saga")
    [question] = scenario.questions
    assert (scenario.budget_s, question.repeat, question.duration_given) == (480, None, False)
    assert question.setting.slo == {"reply_p50": 0.1, "reply_p95": 1}
    assert [(plan.protocol, plan.labels, plan.adaptive) for plan in scenario.plans] == [
        ("2pc", {"load.rate": 4}, True),
        ("saga", {"load.rate": 4}, True),
    ]
    first, second = (question.plan(protocol, 2, 12.5, 6) for protocol in question.designs)
    assert first.setting == second.setting
    assert (first.setting.seed, first.setting.load.rate_per_s, first.setting.load.duration_s) == (9, 12.5, 6)
    assert (first.labels, first.expect_violation, second.expect_violation) == (
        {"load.rate": 12.5},
        False,
        True,
    )
    replay = scenario_of(tomli_w.dumps(setting_document(first.setting, "2pc", workload="transfer")))
    assert ([plan.setting for plan in replay.plans], replay.questions) == ([first.setting], ())


def test_auto_needs_no_search_and_the_runner_may_lengthen_its_trials(scenario_of):
    [question] = scenario_of('workload = "transfer"\nrepeat = " Auto"', "load.duration=3").questions
    assert (question.repeat, question.search, question.duration_given) == (None, None, True)
    assert question.plan("2pc", 0, None, 20).setting.load.duration_s == 20


@pytest.mark.parametrize(
    ("key", "ends", "expected", "value", "label"),
    [
        ("network.rtt", '[0, "80ms"]', (0, 0.08, True, False), 0.02, "20ms"),
        ("step.credit.delay", "[0, 2]", (0, 2, True, False), 1.5, "1.5s"),
        ("fault.for", '["1s", "5s"]', (1, 5, True, False), 2, "2s"),
        ("params.source.skew", "[0, 2]", (0, 2, False, False), 0.7, 0.7),
        ("tuning.pool_size", "[32, 1]", (32, 1, False, True), 5.7, 6),
        ("tuning.lock_timeout", "[2, 1]", (2, 1, True, True), 1.2, "1s"),
    ],
)
def test_a_search_knows_what_its_key_takes(scenario_of, key, ends, expected, value, label):
    [question] = scenario_of(FILE, KILL, f"search.{key}={ends}").questions
    assert question.search == Search(key, *expected)
    plan = question.plan("2pc", 0, value)
    [fixed, _] = scenario_of(FILE, KILL, "search={}", f"{key}={label}").plans
    assert (plan.labels, plan.setting) == ({key: label}, fixed.setting)


def test_searches_combine_with_sweeps_cases_and_the_command_line(scenario_of):
    text = f"""{FILE}
        sweep.coordinators = [1, 2]
        [[case]]
        name = "capacity"
        [[case]]
        name = "distance"
        search.network.rtt = [0, 1]
        repeat = 3
        [[case]]
        name = "fixed"
        load.rate = 5
    """

    def asked(*sets):
        scenario = scenario_of(text, *sets)
        again = scenario_of(tomli_w.dumps(scenario.document))
        assert (again.plans, again.questions, again.budget_s) == (scenario.plans, scenario.questions, 480)
        return [(*each.labels.values(), each.search.key, each.repeat) for each in scenario.questions]

    distance = [("distance", 1, "network.rtt", 3), ("distance", 2, "network.rtt", 3)]
    assert asked() == [("capacity", 1, "load.rate", None), ("capacity", 2, "load.rate", None), *distance]
    assert asked("load.rate=9") == distance
    assert asked("network.rtt=0", "coordinators=1") == [("capacity", "load.rate", None)]
    assert {key for *_, key, _ in asked('search."reader.rate"=[0, 9]')} == {"reader.rate"}
    assert [plan.adaptive for plan in scenario_of(text).plans] == 8 * [True] + 4 * [False]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("400]", "400]\nsearch.network.rtt = [0, 1]", "search: takes one key, not load.rate and network.rtt"),
        ("400]", "400]\nsweep.load.rate = [1, 2]", "is also swept"),
        ("400]", "400]\nsweep.load.clients = [1, 2]", "is also swept"),
        ("400]", "40, 400]", "must be [easy, hard]"),
        ("400]", "4]", "needs two different ends"),
        ("400]", "true]", "must be two numbers or two durations"),
        ("400]", "400000]", "not 400000 (with load.rate = 400000)"),
        ("[4,", '["4s",', "load.rate: must be a number"),
        ("load.rate", "load.rat", 'did you mean "rate"?'),
        ("load.rate", "saga.relay", "saga.relay: must be text"),
        ("load.rate", "seed", "cannot be searched"),
        ("load.rate", "fault.for", "there is no [[fault]] to change"),
        ("slo =", "#", "needs an [slo]"),
        ("seed = 7", 'repeat = "often"', 'or "auto", not "often"'),
        ('"8m"', "0", "budget: must be more than zero"),
        ("400]", '400]\n[[case]]\nname = "a"\nbudget = 1', "budget: belongs to the whole file"),
    ],
)
def test_a_bad_question_is_refused(scenario_of, old, new, message):
    with pytest.raises(InputError, match=f"s.toml: .*{re.escape(message)}"):
        scenario_of(FILE.replace(old, new))

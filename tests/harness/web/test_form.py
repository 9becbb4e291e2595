"""From the start form's fields to the plans of a test."""

import pytest

from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from harness.web.form import Form
from workloads.errors import InputError

LAGGING = "asynchronous, a second behind"
DESIGNS = ['design."two, of 2pc"={ protocol = "2pc", coordinators = 2 }', 'system.mine.start=["true"]']


def form(name="failover", *sets):
    return Form(load_scenario(name, catalog=CATALOG, sets=sets), CATALOG)


def read(form, **fields):
    return form.read({key: [value] for key, value in fields.items()})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"protocols": "2cp"}, "protocols: unknown design or protocol"),
        ({"protocols": ""}, "protocols: choose at least one"),
        ({"case": "asynchronous"}, "case: unknown case"),
        ({"workload": "../workloads/transfer.toml"}, "workload: unknown workload"),
        ({"workload": "checkout", "protocols": "mine"}, "serves only the scenario's workload"),
        ({"workload": "checkout", "protocols": "two, of 2pc"}, "serves only the scenario's workload"),
        ({"rate": "fast"}, "rate: must be a number from 0.1 to 5,000"),
        ({"rate": "nan"}, "rate: must be a number"),
        ({"rate": "1e9"}, "rate: must be a number"),
        ({"user_count": "5"}, "user_count: unknown key"),
    ],
)
def test_a_bad_field_is_named_and_changes_nothing(fields, cause):
    shown = form("failover", *DESIGNS)
    before = shown.state()
    with pytest.raises(InputError, match=cause):
        read(shown, **fields)
    assert shown.state() == before


def test_any_case_runs_with_any_design_and_without_the_scenarios_faults():
    shown = form("failover", *DESIGNS)
    assert [each["case"] for each in shown.state()["cases"]] == ["synchronous", LAGGING]
    choice = read(shown, case=LAGGING, protocols="two, of 2pc,dual-write")
    assert choice.case == LAGGING
    assert [
        (plan.design, plan.setting.coordinators, plan.setting.standbys, plan.setting.faults)
        for plan in choice.scenario.plans
    ] == [("two, of 2pc", 2, {"postgres": "async"}, ()), ("dual-write", 1, {"postgres": "async"}, ())]
    assert read(shown, rate="3").case == LAGGING
    with pytest.raises(InputError, match="case: only the rate can change"):
        shown.new_rate({"case": ["synchronous"]})


def test_a_swept_value_is_a_case_unless_it_is_set_by_hand():
    shown = form("steady", 'sweep.network.rtt=["0ms", "5ms"]', "sweep.load.rate=[1, 2]")
    assert [each["case"] for each in shown.state()["cases"]] == ["network.rtt = 0ms", "network.rtt = 5ms"]
    plan, *_ = read(shown, case="network.rtt = 5ms", rate="7").scenario.plans
    assert (plan.labels, plan.setting.rtt_s, plan.setting.load.rate_per_s) == (
        {"network.rtt": "5ms"},
        0.005,
        7,
    )


def test_a_search_is_offered_at_its_easy_end():
    plan, *_ = read(form("steady", "slo.success=0.9", 'search.network.rtt=["2ms", "50ms"]')).scenario.plans
    assert (plan.labels, plan.setting.rtt_s) == ({"network.rtt": "2ms"}, 0.002)


def test_another_workload_keeps_the_standby_and_says_what_it_cannot_keep():
    choice = read(form("failover", 'server.far={ engine = "mysql", stores = ["west"] }'), workload="checkout")
    assert choice.scenario.plans[0].setting.standbys == {"postgres": "sync"}
    assert choice.left_out == ["Left out, since checkout has no store there: server.far."]

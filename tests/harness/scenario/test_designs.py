import re
import shutil

import pytest
import tomli_w

from harness.runfolder.history import trial_folder
from harness.runner import records
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from workloads.errors import InputError

WORKLOAD = """
store.shop = { engine = "postgres", setup_file = "shop.sql" }
store.depot.engine = "mysql"
step = [
    { name = "order", store = "shop", do = "INSERT INTO t VALUES (1)", undo = [], rows = 1 },
    { name = "pick", store = "depot", do = "INSERT INTO t VALUES (2)", undo = [] },
]
variant.pick-first.step.pick.before = "order"
variant.one-database = { store.depot.remove = true, step.pick.store = "shop" }
"""
FILE = """
workload = "w.toml"
not_modelled = ["PgBouncer"]
server.mysql.rtt = "2ms"
fault = [{ kind = "kill", target = "mysql", at = "1s" }]

[design."2PC, pick first"]
protocol = "2pc"
about = "Stock is locked first."
variant = "pick-first"

[design."One DB / v1.2"]
protocol = "2pc"
variant = "one-database"

[design.saga]
protocol = "saga-direct"
coordinators = 2
step.pick.delay = "5ms"
step.order.remove = ["rows"]
"""
NAMES = ["2PC, pick first", "One DB / v1.2", "saga"]


@pytest.fixture(autouse=True)
def workload(tmp_path):
    (tmp_path / "w.toml").write_text(WORKLOAD)
    (tmp_path / "shop.sql").write_text("CREATE TABLE t (n int)")


def meaning(plan):
    setting = plan.setting
    return plan.design, plan.design_about, plan.protocol, setting.workload.kinds, setting.coordinators


def test_each_design_has_its_own_keys_and_the_cases_load_and_faults(scenario_of):
    scenario = scenario_of(FILE)
    first, one, saga = plans = scenario.plans
    assert [(plan.design, plan.protocol) for plan in plans] == list(
        zip(NAMES, ["2pc", "2pc", "saga-direct"], strict=True)
    )
    assert [step.name for step in first.setting.workload.kinds[0].transaction.steps] == ["pick", "order"]
    assert (list(one.setting.workload.stores), saga.setting.coordinators) == (["shop"], 2)
    assert [plan.setting.faults[0].for_others for plan in plans] == [False, True, False]
    trial = records.describe(first, 1)
    assert (trial.design, trial.design_about) == ("2PC, pick first", "Stock is locked first.")
    assert (trial.design_keys, trial.settings) == ({"variant": "pick-first"}, {})
    assert records.describe_run(scenario, "run", {}).not_modelled == ["PgBouncer"]


def test_a_list_names_designs_and_bare_protocols_whatever_commas_they_hold(scenario_of):
    scenario = scenario_of(
        FILE,
        "expect_violation=2pc, pick first",
        "baselines=2pc",
        protocols=["saga,2PC, Pick First,2pc"],
    )
    found = [(plan.design, plan.protocol, plan.expect_violation) for plan in scenario.plans]
    assert found == [("saga", "saga-direct", False), (NAMES[0], "2pc", True), ("2pc", "2pc", False)]
    assert scenario.baselines == ("2pc",)
    assert scenario_of(tomli_w.dumps(scenario.document)).plans == scenario.plans


def test_the_command_line_changes_one_design_or_all(scenario_of):
    scenario = scenario_of(FILE, "design.SAGA.coordinators=1", "step.pick.delay=1")
    assert [plan.setting.coordinators for plan in scenario.plans] == [1, 1, 1]
    assert scenario.plans[2].design_keys == {"step.order.remove": ["rows"], "coordinators": 1}
    assert scenario_of(tomli_w.dumps(scenario.document)).plans == scenario.plans


def test_a_search_tries_each_design(scenario_of):
    [question] = scenario_of(FILE, "slo.success=0.9", "search.load.rate=[5, 50]").questions
    plan = question.plan(NAMES[1], 1, 20)
    assert list(question.designs) == NAMES
    assert (plan.design, plan.setting.workload.variant) == (NAMES[1], "one-database")
    assert (plan.labels, plan.setting.load.rate_per_s) == ({"load.rate": 20}, 20)


def test_a_saved_run_and_each_saved_trial_give_the_same_designs(scenario_of, tmp_path):
    scenario, run = scenario_of(FILE), tmp_path / "run"
    records.save_scenario(records.new_folder(run, ""), scenario)
    for number, plan in enumerate(scenario.plans, 1):
        (folder := trial_folder(run, number, plan.protocol)).mkdir(parents=True)
        records.save_start(folder, plan.setting, "t", {})
        records.save_replay(folder, plan, [])
    shutil.copytree(run, tmp_path / "panel")
    records.save_comparison(tmp_path / "panel", scenario.plans)
    (tmp_path / "w.toml").unlink()
    (tmp_path / "shop.sql").unlink()
    for paths in ("run/scenario.toml", "panel/scenario.toml", "run/trials/*/scenario.toml"):
        again = [load_scenario(str(path), catalog=CATALOG) for path in sorted(tmp_path.glob(paths))]
        plans = [plan for each in again for plan in each.plans]
        assert list(map(meaning, plans)) == list(map(meaning, scenario.plans))
        assert plans[0].design_keys == {"variant": "pick-first"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("coordinators = 2", "load.rate = 5", "design.saga.load: is the same for every design"),
        ("coordinators = 2", "slo.success = 0.5", "design.saga.slo: is the same for every design"),
        ("coordinators = 2", "tuning.pool_size = 5", "design.saga.tuning: is the same for every design"),
        ("coordinators = 2", "coordinators = 3", 'not 3 (with the design "saga")'),
        ("coordinators = 2", "varaint = 'x'", 'design.saga.varaint: unknown key "varaint"; did you mean'),
        ('protocol = "saga-direct"', "", "design.saga.protocol: is missing"),
        ('"saga-direct"', '"outbox"', 'design.saga.protocol: unknown protocol "outbox"; the choices are'),
        ("[design.saga]", "[design]", "design.protocol: needs a design's name"),
        ("[design.saga]", '[design."a\\u001b"]', "no control character"),
        ("not_modelled", "sweep.coordinators = [1, 2]\nnot_modelled", "saga.coordinators: is also set by a"),
        ("not_modelled", "protocols = 'one db'\nnot_modelled", 'did you mean "One DB / v1.2"?'),
        ('["PgBouncer"]', "3", "not_modelled: must be text"),
        ('"mysql"', '"redis"', "fault.1.target: no store"),
    ],
)
def test_a_bad_design_is_refused(scenario_of, old, new, message):
    with pytest.raises(InputError, match=f"s.toml: .*{re.escape(message)}"):
        scenario_of(FILE.replace(old, new))

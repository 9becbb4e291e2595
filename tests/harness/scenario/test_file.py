import re
from dataclasses import replace
from pathlib import Path

import pytest
import tomli_w

import harness
from harness.faults import chaos
from harness.scenario.file import built_in, load_scenario, parse_fault
from harness.scenario.model import Fault, Load
from harness.scenario.setting import flat_settings, setting_document
from harness.systems.table import CATALOG
from workloads.errors import InputError

STARTER = str(Path(harness.__file__).parent / "commands/starter" / "scenario.toml")
FILE = """
workload = "transfer"
seed = 7

[load]
rate = 40
duration = "12s"

[[fault]]
kind = "kill"
target = "coordinator"
point = "half-done"
at = "4s"
for = "500ms"
"""


def test_keys_and_defaults(scenario_of):
    first, second = scenario_of(FILE).plans
    assert (first.protocol, second.protocol, first.setting.seed) == ("2pc", "saga", 7)
    assert first.setting == second.setting
    assert first.setting.load == Load(rate_per_s=40, duration_s=12, warmup_s=2, timeout_s=5)
    assert first.setting.faults == (Fault("kill", "coordinator", 4, 0.5, "half-done"),)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.upper(),
        FILE.replace('"12s"', '" 0.2 min "').replace('"500ms"', "0.5").replace('"kill"', '"kill\u00a0"'),
        'protocols = "2PC, Saga"' + FILE,
    ],
    ids=["windows", "capitals", "units", "list"],
)
def test_a_file_as_people_type_it_means_the_same(scenario_of, text):
    assert scenario_of(text).plans == scenario_of(FILE).plans


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate", "rat", 'load.rat: unknown key "rat"; did you mean "rate"?'),
        ("40", '"fast"', "load.rate: must be a number"),
        ("40", "nan", "load.rate: must be a number"),
        ("40", "40\nclients = 4", "not both"),
        ('"12s"', '"1,5s"', "load.duration: must be a duration"),
        ('"12s"', '"100h"', "the limit is 5,000,000 a trial"),
        ('"transfer"', '"transfers"', 'did you mean "transfer"?'),
        ('"transfer"', '"absent.toml"', "absent.toml: cannot be read"),
        ("seed = 7", 'protocols = ["sage"]', 'protocols: unknown protocol "sage"'),
        ("seed = 7", 'variant = "x"', 'unknown variant "x"'),
        ("seed = 7", "params.sorce.skew = 1", 'unknown parameter "sorce"'),
        ("seed = 7", 'tuning.lock_timeout = "500ms"', "tuning.lock_timeout: must be whole seconds"),
        ("seed = 7", "slo.success = 99", "slo.success: must be a number from 0 to 1"),
        ("seed = 7", 'sweep."load.rate" = [1, -1]', "not -1 (with load.rate = -1)"),
        ("seed = 7", f"sweep.seed = {list(range(1001))}", "sweep: gives 1,001 settings; the limit is 1,000"),
        ("seed = 7", "repeat = 1000\nsweep.seed = [1, 2, 3, 4, 5, 6]", "the limit is 10,000"),
        ("[[fault]]", "[fault]", "double brackets"),
        ('"4s"', '"12s"', "fault.1.at: must be less than load.duration"),
        ('"half-done"', '"half-don"', 'fault.1.point: unknown point "half-don"'),
        ('"coordinator"', '"coordinator:2"', "needs coordinators = 2"),
        ('"coordinator"', '"service:north"', "fault.1.target: unknown target"),
        ('"kill"', '"delay"', "fault.1.by: a delay needs a size"),
        ('"kill"', '"heuristic"', "fault.1.target: must be postgres or mysql"),
        ('"500ms"', '"500ms"\nseed = 3', "write it above the first [table]"),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_file_the_key_and_the_cause(scenario_of, old, new, message):
    with pytest.raises(InputError, match=f"s.toml: .*{re.escape(message)}"):
        scenario_of(FILE.replace(old, new))


def test_repeats_are_interleaved_with_one_seed_for_all_protocols(scenario_of):
    plans = scenario_of(FILE, "repeat=2", "expect_violation=saga").plans
    assert [(plan.repeat, plan.protocol, plan.setting.seed, plan.expect_violation) for plan in plans] == [
        (0, "2pc", 7, False),
        (0, "saga", 7, True),
        (1, "saga", 8, True),
        (1, "2pc", 8, False),
    ]


def test_the_command_line_beats_a_case_which_beats_the_sweep(scenario_of):
    text = f"""{FILE}
        [sweep]
        "load.rate" = [10, 20]
        "fault.for" = [1, 2]
        [[case]]
        name = "grid"
        [[case]]
        name = "fixed"
        load.rate = 5
    """

    def runs(*sets):
        scenario = scenario_of(text, *sets, protocols=["saga"])
        assert scenario_of(tomli_w.dumps(scenario.document)).plans == scenario.plans
        return [
            (*p.labels.values(), p.setting.load.rate_per_s, p.setting.faults[0].for_s) for p in scenario.plans
        ]

    assert runs("fault.for=3") == [("grid", 10, 10, 3), ("grid", 20, 20, 3), ("fixed", 5, 3)]
    assert runs("load.clients=2", "sweep.fault.for=[4]") == [("grid", 4, None, 4), ("fixed", 4, None, 4)]
    assert len(runs()) == 6


def test_another_workload_drops_only_a_built_in_scenarios_changes_to_its_own(scenario_of):
    def workload(name):
        scenario = load_scenario("coordinator-crash", catalog=CATALOG, sets=[f"workload={name}"])
        return scenario.plans[0].setting.workload

    assert (workload("checkout").name, workload("checkout").variant) == ("checkout", None)
    assert workload("transfer").variant == "bystanders"
    with pytest.raises(InputError, match='unknown variant "bystanders"'):
        scenario_of('variant = "bystanders"' + FILE, "workload=checkout")


def test_the_manuals_example_gives_six_settings(scenario_of, example):
    plans = scenario_of(example("scenarios.md"), protocols=["saga"]).plans
    assert [plan.labels["case"] for plan in plans] == 2 * ["near"] + 4 * ["far, with hot accounts"]


def test_a_fault_from_the_panel_is_checked_like_any_other(scenario_of):
    setting = scenario_of(FILE).plans[0].setting
    table = {"kind": "partition", "target": "Service: East", "from": "broker"}
    assert parse_fault(table, setting, CATALOG) == Fault("partition", "service:east", other_end="broker")
    with pytest.raises(InputError, match="unknown kind"):
        parse_fault(table | {"kind": "melt"}, setting, CATALOG)


@pytest.mark.parametrize("name", [*built_in(), STARTER])
def test_a_built_in_scenario_loads_and_its_saved_trial_replays(scenario_of, tmp_path, name):
    plan = load_scenario(name, catalog=CATALOG).plans[-1]
    drawn = chaos.draw(plan.setting, ["log"], {"log": ["kill", "delay"]})
    setting = replace(plan.setting, faults=plan.setting.faults + drawn, chaos_every_s=None)
    (tmp_path / "saved.toml").write_text(tomli_w.dumps(setting.workload.document))
    [again] = scenario_of(
        tomli_w.dumps(setting_document(setting, plan.protocol, workload="saved.toml"))
    ).plans
    assert (again.protocol, flat_settings(again.setting)) == (plan.protocol, flat_settings(setting))
    assert again.setting.faults == setting.faults
    assert again.setting.workload.kinds == setting.workload.kinds


def test_every_unknown_key_is_named_at_once(scenario_of, tmp_path):
    (tmp_path / "w.toml").write_text(
        'store.a.engin = "mysql"\nstep = [{ name = "s", store = "a", doo = "SELECT 1" }]'
    )
    text = FILE.replace('"transfer"', '"w.toml"').replace("seed", "sede").replace("rate", "rat")
    with pytest.raises(InputError) as refusal:
        scenario_of(text.replace("for =", "colour =") + "[[case]]\nname = 'a'\nslo.sucess = 1", "abuot=x")
    keys = re.findall(r"(\S+): unknown key", str(refusal.value))
    assert sorted(keys) == sorted(
        ["abuot", "sede", "store.a.engin", "step.s.doo", "load.rat", "slo.sucess", "fault.1.colour"]
    )


@pytest.mark.parametrize("key", ["protocols", "baselines", "expect_violation"])
@pytest.mark.parametrize("name", ["outbox", "dual-writ", "2pc-no-logs"])
def test_a_control_is_never_offered_for_a_misspelt_name(scenario_of, key, name):
    with pytest.raises(InputError, match="unknown protocol") as refusal:
        scenario_of(f'{key} = "{name}"' + FILE)
    offered = str(refusal.value).partition(";")[2]
    assert offered and not any(control in offered for control in CATALOG.controls)


@pytest.mark.parametrize("line", ["a{} = 1", "[a{}]", '"a{}" = 1', "b = {{ a{} = 1 }}"])
def test_a_very_deep_key_is_refused_before_it_is_parsed(scenario_of, line):
    deep = ".a" * 5000
    assert scenario_of(f"about = '''\na{deep}'''  # a{deep}" + FILE).plans
    with pytest.raises(InputError, match=r"s\.toml: .*past the limit of 40 levels"):
        scenario_of(line.format(deep) + FILE)
    with pytest.raises(InputError, match="past the limit of 40 levels"):
        scenario_of(FILE, f"load{deep}=1")

"""Which trials a budget is spent on, and what is then said of them."""

from collections import Counter

import pytest

from harness.analysis.decide.decision import Decision
from harness.analysis.summary import HottestKey
from harness.report import write_report
from harness.report.record import answer
from harness.report.summary import summary as written
from tests.harness.runner.search.simulated_run import P95, saved_search, scenario, spend

AUTO = P95 + 'repeat = "auto"\n'
RATE = P95 + 'search."load.rate" = [10, 400]\n'
VIOLATED = {"verdict": "violated", "expected": False, "why": "1 partial"}


def summary_of(study):
    decision = Decision(study)
    return written(decision, answer(decision, []), ["."])


def limited_at(**limits):
    limits["2pc"] = limits.pop("two_phase")
    return lambda plan: (plan.setting.load.rate_per_s / limits[plan.protocol]) ** 4


def test_repeats_go_to_the_open_setting_and_protocols_take_turns(tmp_path):
    asked = scenario(tmp_path, AUTO + 'sweep."load.rate" = [20, 40]')
    study, spent_s = spend(asked, lambda plan: 1 if plan.labels["load.rate"] == 40 else 9)
    assert 600 - 2 * 19 < spent_s <= 600
    clear, near = (
        [each.trial.protocol for each in study.trials if each in s.trials] for s in study.comparisons
    )
    assert clear == ["2pc", "saga", "saga", "2pc"]
    assert near.count("2pc") == near.count("saga") > 10
    summary = summary_of(study)
    assert [(each["protocol"], each["settings"]) for each in summary["open"]] == [
        ("2pc", {"load.rate": 40}),
        ("saga", {"load.rate": 40}),
    ]
    assert summary["exit_status"] == 3


def test_a_clear_answer_ends_the_run_early(tmp_path):
    study, _ = spend(scenario(tmp_path, AUTO), lambda plan: 0.2 if plan.protocol == "saga" else 3)
    assert len(study.trials) <= 8
    assert (Decision(study).conclusion.chosen, summary_of(study)["open"]) == ("saga", [])


def test_fixed_cases_run_first_and_a_control_is_not_repeated_for_long(tmp_path):
    cases = 'case = [{ name = "a", protocols = ["2pc", "dual-write"] }, { name = "b", repeat = 2 }]'
    study, _ = spend(scenario(tmp_path, AUTO + cases), lambda plan: 1)
    assert [(e.trial.settings["case"], e.trial.adaptive) for e in study.trials[:5]] == [("b", False)] * 4 + [
        ("a", True)
    ]
    assert Counter(each.trial.protocol for each in study.trials)["dual-write"] == 3


def test_a_control_that_was_caught_is_not_repeated(tmp_path):
    asked = scenario(tmp_path, AUTO + 'protocols = ["2pc", "dual-write"]')
    study, _ = spend(asked, lambda plan: 0.2, changes=lambda plan: {} if plan.design == "2pc" else VIOLATED)
    assert Counter(each.design for each in study.trials) == {"2pc": 3, "dual-write": 1}


def test_a_setting_of_controls_alone_is_repeated_until_it_can_meet_its_objectives(tmp_path):
    case = 'case = [{ name = "a", protocols = ["dual-write"] }]'
    study, _ = spend(scenario(tmp_path, AUTO + case), lambda plan: 0.2)
    assert study.comparisons[0].repeats["dual-write"].status == "met"
    assert len(study.trials) == 3


@pytest.mark.parametrize(
    ("keys", "duration_s"),
    [
        ("load.rate = 10", 30),
        ("load.rate = 100", 15),
        ("load.rate = 1", 38),
        ('load.rate = 10\nfault = [{ kind = "kill", target = "coordinator", at = "1s" }]', 15),
    ],
)
def test_a_trial_is_long_enough_for_its_percentile(tmp_path, keys, duration_s):
    asked = scenario(tmp_path, AUTO + f'slo.reply_p99 = "1s"\n{keys}')
    assert spend(asked, lambda plan: 1, stop_after=1)[0].trials[0].trial.duration_s == duration_s


@pytest.mark.parametrize("load", [0.2, 0.85, 1.0])
def test_like_protocols_seldom_get_a_winner_however_long_one_looks(tmp_path, load):
    asked = scenario(tmp_path, AUTO + 'budget = "6m"')
    named = [Decision(spend(asked, lambda plan: load, seed)[0]).conclusion.chosen for seed in range(20)]
    assert named.count(None) >= 19


def test_a_search_brackets_each_limit_and_names_the_one_that_goes_further(tmp_path):
    study, spent_s = spend(scenario(tmp_path, RATE), limited_at(two_phase=31, saga=140))
    summary = summary_of(study)
    for found, truth in zip(summary["limits"], (31, 140), strict=True):
        assert truth / 1.5 < found["meets"] < truth < found["misses"] < truth * 1.5
        assert found["causes"] == ["objective"]
    assert spent_s <= 600
    assert (summary["recommendation"]["protocol"], summary["exit_status"]) == ("saga", 0)
    assert summary["comparisons"] == []


def test_limits_that_lie_far_apart_leave_half_the_budget(tmp_path):
    study, spent_s = spend(scenario(tmp_path, RATE), limited_at(two_phase=12.5, saga=375 / 1.3))
    assert spent_s < 300
    assert (Decision(study).conclusion.chosen, summary_of(study)["open"]) == ("saga", [])


def test_brackets_that_overlap_are_narrowed_until_they_part(tmp_path):
    def load(plan):
        return limited_at(two_phase=52, saga=64)(plan) ** 4

    study, _ = spend(scenario(tmp_path, RATE), load)
    assert Decision(study).conclusion.chosen == "saga"


def test_a_tie_at_one_setting_is_left_once_another_has_a_winner(tmp_path):
    asked = scenario(tmp_path, AUTO + 'case = [{ name = "tie" }, { name = "gap" }]')
    study, _ = spend(asked, lambda plan: 9 if (plan.labels["case"], plan.design) == ("gap", "2pc") else 0.2)
    assert [len(each.trials) for each in study.comparisons] == [6, 6]


def test_two_designs_of_one_protocol_are_searched_apart(tmp_path):
    designs = 'design.small = { protocol = "2pc", coordinators = 1 }\ndesign.large = { protocol = "2pc" }'
    limits = {"small": 31, "large": 140}
    study, _ = spend(
        scenario(tmp_path, RATE + designs),
        lambda plan: (plan.setting.load.rate_per_s / limits[plan.design]) ** 4,
    )
    for _, limit in study.limits:
        assert limit.meets < limits[limit.design] < limit.misses
    recommendation = summary_of(study)["recommendation"]
    assert (recommendation["design"], recommendation["protocol"]) == ("large", "2pc")


def test_limits_outside_the_range(tmp_path):
    summary = summary_of(spend(scenario(tmp_path, RATE), limited_at(two_phase=5, saga=900))[0])
    found = [(each["finding"], each["meets"], each["misses"]) for each in summary["limits"]]
    assert found == [("before-easy", None, 10), ("beyond-hard", 400, None)]
    assert summary["exit_status"] == 0
    assert Decision(spend(scenario(tmp_path, RATE), limited_at(two_phase=5, saga=5))[0]).exit_status == 1


def test_durations_are_in_seconds_and_a_range_may_start_at_zero(tmp_path):
    asked = scenario(tmp_path, P95 + 'protocols = ["2pc"]\nsearch."network.rtt" = ["0ms", "100ms"]')
    summary = summary_of(spend(asked, lambda plan: 0.2 if plan.setting.rtt_s < 0.021 else 5)[0])
    assert 0.018 <= summary["limits"][0]["meets"] < 0.021 < summary["limits"][0]["misses"] <= 0.025


def test_results_that_are_not_monotonic_pick_no_winner(tmp_path):
    def load(plan):
        return 0.2 if 12 < plan.setting.load.rate_per_s < (200 if plan.protocol == "saga" else 70) else 5

    study, _ = spend(scenario(tmp_path, RATE), load)
    summary = summary_of(study)
    assert {each["finding"] for each in summary["limits"]} == {"not-monotonic"}
    assert summary["recommendation"]["protocol"] is None
    assert Decision(study).caveats[0].kind == "not-monotonic"


def test_a_growing_queue_and_a_late_generator_are_named(tmp_path):
    def changes(plan):
        over = plan.setting.load.rate_per_s > 100
        late = study.trials[0].summary.generator.model_copy(update={"on_time": not over})
        return {"queue_growth": 0.2 * over, "generator": late}

    asked = scenario(tmp_path, RATE + 'protocols = ["saga"]')
    study, _ = spend(asked, lambda plan: 0.2, stop_after=1)
    overloaded, _ = spend(asked, lambda plan: 0.2, changes=changes)
    (found,) = summary_of(overloaded)["limits"]
    assert found["meets"] <= 100 < found["misses"]
    assert found["causes"] == ["queue", "generator"]
    assert Decision(overloaded).caveats[0].kind == "machine"


def test_a_violation_ends_that_protocols_search_and_rules_it_out(tmp_path):
    def changes(plan):
        return VIOLATED if plan.protocol == "saga" and plan.setting.load.rate_per_s > 100 else {}

    study, _ = spend(scenario(tmp_path, RATE), limited_at(two_phase=31, saga=900), changes=changes)
    summary = summary_of(study)
    assert sum(trial["verdict"] == "violated" for trial in summary["trials"]) == 1
    assert (summary["limits"][1]["finding"], summary["limits"][1]["causes"]) == ("violated", ["violation"])
    assert (summary["recommendation"]["protocol"], summary["exit_status"]) == ("2pc", 1)


def test_short_trials_alone_show_nothing(tmp_path):
    summary = summary_of(spend(scenario(tmp_path, RATE), limited_at(two_phase=31, saga=140), stop_after=6)[0])
    assert [(each["meets"], each["misses"]) for each in summary["limits"]] == [(None, None)] * 2
    assert all(each["more_s"] > 0 for each in summary["open"])
    assert (len(summary["open"]), summary["exit_status"]) == (2, 3)


@pytest.mark.parametrize(("elsewhere", "chosen"), [("saga", "saga"), ("2pc", None)])
def test_a_search_and_a_setting_must_agree_on_a_winner(tmp_path, elsewhere, chosen):
    def load(plan):
        if plan.labels["case"] == "b":
            return 0.2 if plan.protocol == elsewhere else 3
        return limited_at(two_phase=31, saga=140)(plan)

    cases = 'case = [{ name = "a", search."load.rate" = [10, 400] }, { name = "b" }]'
    conclusion = Decision(spend(scenario(tmp_path, AUTO + cases), load)[0]).conclusion
    assert (conclusion.chosen, conclusion.kind) == (chosen, "choose" if chosen else "depends")


def test_a_report_finds_the_limits_in_the_saved_trials(tmp_path):
    report = write_report([saved_search(tmp_path / "run")])
    found = [(each["protocol"], each["meets"], each["misses"]) for each in report.summary["limits"]]
    assert found == [("2pc", 40, 50), ("saga", 160, 200)]
    assert report.summary["recommendation"]["design"] == "saga"


@pytest.mark.parametrize(("ceiling_per_s", "blamed"), [(35, True), (300, False)])
def test_a_lock_is_blamed_only_if_its_ceiling_is_near(tmp_path, ceiling_per_s, blamed):
    key = HottestKey(
        key="east/1",
        store="east",
        operations=99,
        share=1,
        locked_ms=1000 / ceiling_per_s,
        ceiling_per_s=ceiling_per_s,
    )
    asked = scenario(tmp_path, RATE + 'protocols = ["2pc"]')
    study, _ = spend(asked, limited_at(two_phase=31), changes=lambda plan: {"hottest_key": key})
    assert ("lock" in summary_of(study)["limits"][0]["causes"]) == blamed

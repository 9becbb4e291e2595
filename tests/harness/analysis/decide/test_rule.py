"""Which conclusion a study comes to, and with which exit status."""

import pytest

from harness.analysis.decide.fairness import Handicap, UnevenFault
from harness.runfolder.records import Caveat, FaultRecord
from tests.harness.analysis.decide.known import decided, fault, named, statuses, steady, trials
from tests.harness.report import synthetic

BROKEN = {"ms": 5, "broken": True}
BARRED = {"not_applicable": "Redis has no prepare"}


@pytest.mark.parametrize(
    ("cases", "kind", "designs", "wins", "status"),
    [
        ([{"2pc": 10, "saga": 300}], "choose", ("2pc",), ["miss"], 0),
        ([{"2pc": 50, "saga": 10}], "choose", ("saga",), ["lead"], 0),
        ([{"2pc": 20, "saga": 20}], "either", ("2pc", "saga"), [], 0),
        ([{"2pc": 20, "saga": 20, "dbos": 300}], "either", ("2pc", "saga"), [], 0),
        ([{"2pc": 300, "saga": 400}], "none", ("2pc", "saga"), [], 1),
        ([{"2pc": BROKEN, "saga": 50}], "choose", ("saga",), ["violation"], 1),
        ([{"2pc": BROKEN, "saga": BROKEN}], "unsafe", ("2pc", "saga"), [], 1),
        ([{"dual-write": 5, "saga": 50}], "choose", ("saga",), [], 0),
        ([{"dual-write": 5, "saga": 300}], "none", ("saga",), [], 1),
        ([{"dual-write": 5}], "facts", (), [], 0),
        ([{"2pc": 10, "saga": 300}, {"2pc": 300, "saga": 10}], "depends", ("2pc", "saga"), [], 0),
        ([{"2pc": 10, "saga": 50}, {"2pc": 300, "saga": 50}], "choose", ("saga",), ["miss"], 0),
        ([{"2pc": 10, "saga": 50}, {"2pc": 50, "saga": 10}], "either", ("2pc", "saga"), [], 0),
        ([{"2pc": 20, "saga": 20}, {"2pc": BARRED, "saga": 20}], "choose", ("saga",), ["obstacle"], 0),
        ([{"2pc": 20, "saga": 20}, {"saga": 20}], "unclear", ("2pc", "saga"), [], 0),
    ],
)
def test_the_conclusion(cases, kind, designs, wins, status):
    decision = decided(trials(*cases))
    found = decision.conclusion
    assert (found.kind, found.designs, [win.by for win in found.wins]) == (kind, designs, wins)
    assert decision.exit_status == status


def test_a_crossover_names_the_winner_on_each_side():
    decision = decided(trials(*[{"2pc": 10, "saga": 300}] * 2, {"2pc": 300, "saga": 10}))
    assert [decision.at(each).chosen for each in decision.study.comparisons] == ["2pc", "2pc", "saga"]
    places = {name: [(r.key, r.values) for r in own] for name, own in decision.conclusion.places.items()}
    assert places == {"2pc": [("skew", (0, 1))], "saga": [("skew", (2,))]}


def test_where_none_meets_the_nearest_is_named():
    nearest = decided(trials({"2pc": 900, "saga": 300})).conclusion.nearest
    assert (nearest.design, nearest.judgement.objective, nearest.judgement.limit) == (
        "saga",
        "reply_p99",
        100,
    )
    assert 300 < nearest.judgement.figure.value < 410


def test_designs_of_one_protocol_have_verdicts_of_their_own():
    def design(name, **fields):
        keys = {"variant": name}
        return trials({"2pc": fields | {"design": name, "design_keys": keys, "scenario": keys}})

    decision = decided(design("first", ms=10) + design("last", ms=300) + design("rash", **BROKEN))
    assert (len(decision.study.comparisons), decision.conclusion.chosen) == (1, "first")
    assert [(win.rival, win.by) for win in decision.conclusion.wins] == [
        ("last", "miss"),
        ("rash", "violation"),
    ]
    assert [each.verdict for each in decision.safety.values()] == ["consistent", "consistent", "violated"]


def test_a_violation_stands_in_its_own_case_alone():
    decision = decided(trials({"2pc": 10, "saga": 10}, {"2pc": BROKEN, "saga": 10}))
    assert [region.status("2pc") for region in decision.cases[0].regions] == ["meets", "violated"]
    assert {each.trial.settings["skew"] for each in decision.safety["2pc"].atomic.broken} == {1}


def test_one_repeat_names_no_winner_on_timing():
    assert decided(trials({"2pc": 5, "saga": 50}, repeats=1, ops=300)).conclusion.kind == "either"
    decision = decided(steady("2pc", 10) + steady("saga", 900))
    doubt = decision.conclusion.doubt
    assert (doubt.kind, doubt.design, decision.exit_status) == ("noise", "saga", 0)


def test_an_unclear_rival_leaves_it_unclear():
    run = [
        planted
        for settings in ({"skew": skew, "rtt": rtt} for skew in (1, 2) for rtt in (1, 2))
        for protocol, times_ms in (("2pc", (200, 210, 220)), ("saga", (180, 220, 330)))
        for planted in steady(protocol, *times_ms, settings=settings)
    ]
    decision = decided(run)
    doubt = decision.conclusion.doubt
    assert (named(decision), doubt.kind, doubt.design) == (set(), "objective", "saga")
    assert [(case.labels, case.key) for case in decision.cases] == [({"skew": n}, "rtt") for n in (1, 2)]


def test_an_unclear_rival_that_is_clearly_worse_loses():
    decision = decided(steady("2pc", 10, 11, 12) + steady("saga", 270, 290, 310))
    assert (statuses(decision), decision.conclusion.chosen) == ({"reply_p99": "unclear"}, "2pc")
    assert decision.conclusion.wins[0].measures == ("reply_p99",)


def test_a_run_that_lacks_planned_trials_chooses_nothing():
    decision = decided(trials({"2pc": 10, "saga": 300}), planned_trials=12, stopped="interrupted")
    assert (decision.conclusion.doubt.kind, decision.exit_status) == ("stopped", 3)


@pytest.mark.parametrize(("repeats", "saga_ms", "clear"), [(3, 60, True), (1, 60, False), (1, 14, None)])
def test_without_objectives_only_a_difference_beyond_noise_is_given(repeats, saga_ms, clear):
    found = decided(trials({"saga-direct": 10, "saga": saga_ms}, repeats=repeats, slo={}, ops=30)).conclusion
    assert (found.kind, found.contrast and found.contrast.clear) == ("facts", clear)


def test_a_violation_in_a_joined_crash_matrix_rules_out_the_winner():
    crash = [synthetic.trial(1, "2pc", broken=True, settings={"point": "half-done"})]
    decision = decided(trials({"2pc": 5, "saga": 50}), ("crash", crash))
    assert (decision.conclusion.chosen, decision.exit_status) == ("saga", 1)


def test_an_unsafe_variant_does_not_count_against_its_design():
    decision = decided(trials({"saga": {"broken": True, "control": True}}, {"saga": 10}, repeats=1, ops=300))
    safety = decision.safety["saga"]
    assert (decision.conclusion.chosen, decision.exit_status) == ("saga", 0)
    assert (safety.verdict, safety.unprotected.verdict) == ("consistent", "violated")


@pytest.mark.parametrize(("caught", "status"), [(True, 0), (False, 3)])
def test_a_crash_matrix_must_catch_each_control_once(caught, status):
    points = {"before": False, "half-done": caught}
    run = [synthetic.trial(1, "dual-write", broken=b, settings={"point": p}) for p, b in points.items()]
    assert decided(("crash", run)).exit_status == status


@pytest.mark.parametrize(("matrix", "points"), [({"2pc": ["a", "b", "c"]}, 3), ({}, None)])
def test_only_a_point_whose_fault_fired_counts_as_crashed(matrix, points):
    run = [synthetic.trial(1, "2pc", settings={"point": p}, faults=fault(p == "a")) for p in "ab"]
    safety = decided(("crash", run), crash_points=matrix).safety["2pc"]
    assert (safety.crashed, safety.points, safety.verdict) == (1, points, "inconclusive")


def test_a_run_that_proves_too_little_exits_with_3():
    unfired = [FaultRecord(kind="kill", target="broker", fired=False)]
    assert decided([synthetic.trial(1, "saga", faults=unfired)]).exit_status == 3
    assert decided([synthetic.trial(1, "saga")], stopped="interrupted").exit_status == 3
    assert decided([synthetic.trial(1, "saga", broken=True)], stopped="interrupted").exit_status == 1


@pytest.mark.parametrize("harm", [{"ms": 900}, {"broken": True, "expect_violation": True}])
def test_a_fault_that_struck_one_design_picks_no_winner(harm):
    cases = {"2pc": harm | {"faults": fault(True)}, "saga": {"faults": fault(None)}}
    uneven = UnevenFault(("the pause of mysql at half-done",), ("2pc",), ("saga",))
    decision = decided(trials(cases))
    assert (decision.conclusion.doubt.unfairness, decision.exit_status) == (uneven, 0)
    unjudged = decided(trials(cases, slo={}))
    assert (unjudged.conclusion.contrast, unjudged.caveats[0].fault) == (None, uneven)


def test_a_violation_from_an_uneven_fault_picks_no_winner_at_another_setting():
    struck = {"broken": True, "expect_violation": True, "faults": fault(True, "heuristic")}
    uneven = {"2pc": struck, "saga": {"faults": fault(None, "heuristic")}}
    decision = decided(trials({"2pc": 10, "saga": 10}, uneven))
    assert named(decision) == set()
    assert [each.labels for each in decision.caveats[0].comparisons] == [{"skew": 1}]


@pytest.mark.parametrize("rival_fired", [True, None])
def test_a_design_that_took_the_fault_can_win(rival_fired):
    run = trials({"2pc": {"faults": fault(True)}, "saga": {"ms": 900, "faults": fault(rival_fired)}})
    assert decided(run).conclusion.chosen == "2pc"


@pytest.mark.parametrize(("second_fired", "chosen"), [(None, "saga"), (True, None)])
def test_one_uneven_fault_among_even_ones_is_found(second_fired, chosen):
    slow = {"ms": 900, "faults": fault(True) + fault(second_fired)}
    run = trials({"2pc": slow, "saga": {"faults": fault(True) + fault(None)}})
    assert decided(run).conclusion.chosen == chosen


@pytest.mark.parametrize("of_run", [True, False])
@pytest.mark.parametrize("unfair", [True, False])
def test_an_unfair_caveat_picks_no_winner(unfair, of_run):
    caveat = Caveat(text="max_prepared_transactions is 1.", protocols=["2pc"], unfair=unfair)
    run = trials({"2pc": {"ms": 900, "caveats": [] if of_run else [caveat]}, "saga": 10})
    decision = decided(run, caveats=[caveat] if of_run else [])
    assert [each.text for each in decision.caveats] == [caveat.text]
    if unfair:
        assert decision.conclusion.doubt.unfairness == Handicap("2pc", caveat.text)
    else:
        assert decision.conclusion.chosen == "saga"

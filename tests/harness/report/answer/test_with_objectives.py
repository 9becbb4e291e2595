"""The answer of a run with objectives says what the judging showed, and no more."""

import pytest

from harness.analysis.judging.study import Study
from harness.report.answer.context import compared
from harness.runfolder.history import Caveat
from harness.runfolder.records import SearchPlace, SearchRange
from tests.harness.report import synthetic
from tests.harness.report.answer.answered import answer_of, answered, entries_of, findings, run_of, study_of

SLO = {"reply_p50": 0.1}
FAST, SLOW = {"ms": 10}, {"ms": 400}


def grid(cases, repeats=3):
    return synthetic.grid(cases, repeats, slo=SLO, ops=20)


@pytest.mark.parametrize(
    ("two_phase", "saga", "repeats", "headline", "sure"),
    [
        (
            SLOW,
            FAST,
            3,
            "Choose saga: it meets every objective. 2pc misses median reply time (",
            "Clear over 3",
        ),
        (SLOW, FAST, 1, "No winner yet: saga meets every objective and 2pc misses", "Provisional"),
        (
            FAST,
            {"ms": 50},
            3,
            "Choose 2pc. 2pc and saga both meet every objective, and 2pc is clearly",
            "Clear",
        ),
        (FAST, FAST, 3, "Either will do", "Over 3 repeats"),
        (
            FAST,
            {"ms": 50},
            1,
            "No winner: 2pc and saga both meet every objective, and one repeat",
            "Provisional",
        ),
        (SLOW, SLOW, 2, "Neither meets the objectives: 2pc misses", "Over 2 repeats"),
        (
            FAST | {"broken": True},
            FAST,
            2,
            "Choose saga: it meets every objective. 2pc is ruled out",
            "Clear",
        ),
    ],
)
def test_at_one_setting(two_phase, saga, repeats, headline, sure):
    found = answered(grid([({}, {"2pc": two_phase, "saga": saga})], repeats))
    assert found.headline.startswith(headline)
    assert found.sure.startswith(sure)
    assert found.changes and found.chart == "objectives"
    assert "exit status" not in found.headline


def test_an_unfair_comparison_names_no_winner_and_its_warning_stands_beside_it():
    caveats = [Caveat(text="Few branches fit.", protocols=["2pc"], unfair=True)]
    found = answered(grid([({}, {"2pc": SLOW, "saga": FAST})]), caveats=caveats)
    assert found.headline.startswith("No winner, because the comparison is not fair: 2pc was not tried")
    assert (found.weakens, found.tone) == (["Few branches fit."], "unsure")


@pytest.mark.parametrize(
    ("speed", "headline"),
    [(FAST, "saga meets every objective, with no violation."), (SLOW, "saga misses median")],
)
def test_one_protocol_is_a_gate_and_not_a_choice(speed, headline):
    assert answered(grid([({}, {"saga": speed})], 2)).headline.startswith(headline)


def along_round_trips(*speeds):
    values = ("30ms", "1ms", "12ms", "60ms")  # out of order
    pairs = dict(zip(("1ms", "12ms", "30ms", "60ms"), speeds, strict=True))
    return grid([({"network.rtt": v}, dict(zip(("2pc", "saga"), pairs[v], strict=True))) for v in values])


def test_it_depends_says_on_what_with_numbers():
    found = answered(along_round_trips((FAST, SLOW), (FAST, SLOW), (SLOW, FAST), (SLOW, FAST)))
    assert found.headline == (
        "It depends on the round trip. Choose 2pc up to a 12 ms round trip; saga from a 30 ms round trip up."
    )
    assert found.changes == ["Your round trip: the choice flips somewhere between 12 ms and 30 ms."]
    assert [setting.labels[found.key] for setting in found.settings] == ["1ms", "12ms", "30ms", "60ms"]


def test_a_rival_is_not_blamed_where_the_winner_misses_too():
    found = answered(along_round_trips((FAST, FAST), (FAST, FAST), (SLOW, FAST), (SLOW, SLOW)))
    assert found.headline == (
        "Choose saga: it meets the objectives at 3 of the 4 settings. "
        "2pc misses them with a 30 ms round trip."
    )
    assert "With a 60 ms round trip, no protocol clearly meets the objectives." in found.changes


def test_a_case_that_sweeps_nothing_is_told_by_its_own_figures():
    def case(name, rtt, two_phase, saga):
        own = {"scenario": {"network.rtt": rtt}}
        return {"case": name}, {"2pc": two_phase | own, "saga": saga | own}

    found = answered(grid([case("near", "0s", FAST, SLOW), case("far", "20ms", SLOW, FAST)]))
    assert found.headline.endswith("2pc in the case “near”; saga in the case “far” (a 20 ms round trip).")


def searched(key, easy, hard, limits, first=1, **settings):
    """Each protocol meets the objectives at one value, and misses them at another."""
    span, trials = SearchRange(key=key, easy=easy, hard=hard, is_duration=key != "load.rate"), []
    for protocol, values in limits.items():
        for value, ms in zip(values, (10, 900), strict=True):
            for repeat in range(3):
                own = {"repeat": repeat, "settings": settings | {key: value}, "slo": SLO, "adaptive": True}
                place = SearchPlace(range=span, value=value, short=False)
                trials.append(synthetic.trial(first + len(trials), protocol, ms, ops=20, search=place, **own))
    return trials


ROUND_TRIPS = {"2pc": (0.012, 0.015), "saga": (0.08, 0.1)}


def test_a_search_gives_each_limit_and_where_the_choice_stops_mattering():
    found = answered(searched("network.rtt", 0.001, 0.2, ROUND_TRIPS))
    assert (
        found.headline == "Choose saga: it meets the objectives up to an 80 ms round trip; 2pc up to 12 ms."
    )
    assert findings(found)["2pc"].startswith(
        "Meets the objectives with a 12 ms round trip, and misses them at 15 ms."
    )
    assert found.changes == [
        "Up to a 12 ms round trip, 2pc and saga both meet the objectives, so either will do.",
        "With a 100 ms round trip, no protocol meets the objectives.",
    ]


def test_limits_that_overlap_name_no_winner():
    found = answered(searched("load.rate", 10, 400, {"2pc": (40, 80), "saga": (50, 100)}))
    assert found.headline.startswith("No winner, since none clearly goes further")
    assert found.sure.startswith("Not settled: the search left 2 of 2 limits open.")


def test_searches_that_disagree_say_where_each_wins():
    trials = searched("load.rate", 10, 400, {"2pc": (160, 200), "saga": (40, 50)}, case="load")
    trials += searched("network.rtt", 0.001, 0.2, ROUND_TRIPS, 13, case="distance")
    trials += [synthetic.trial(25, "saga", ops=20, slo=SLO, settings={"case": "outage"})]
    found = answered(trials)
    assert found.headline == (
        "It depends on the case. Choose 2pc with 50 operations a second (load), where saga misses, and up "
        "to 160/s; saga with a 15 ms round trip (distance), where 2pc misses, and up to 80 ms."
    )
    assert (
        "80 ms round trip, and not at 100 ms; 2pc up to 12 ms, and not at 15 ms"
        in findings(found)["Distance"]
    )
    assert findings(found)["Outage"] == "saga meets every objective."


def test_a_lead_where_both_will_do_does_not_outweigh_a_limit():
    trials = searched("network.rtt", 0.001, 0.2, ROUND_TRIPS, case="distance")
    cases = [
        ({"case": "calm"}, {"2pc": FAST, "saga": {"ms": 50}}),
        ({"case": "hot"}, {"2pc": SLOW, "saga": FAST}),
    ]
    for planted in grid(cases):
        planted.trial.number += 100
        trials.append(planted)
    assert answered(trials).headline.startswith(
        "Choose saga: it meets the objectives wherever any protocol does."
    )


def test_the_other_settings_choose_nothing_against_the_headline():
    trials = searched("load.rate", 10, 400, {"2pc": (160, 200), "saga": (40, 50)}, case="load")
    cases = [({"case": "calm"}, {"2pc": FAST, "saga": FAST}), ({"case": "hot"}, {"2pc": SLOW, "saga": FAST})]
    for planted in grid(cases):
        planted.trial.number += 100
        trials.append(planted)
    found = answered(trials)
    assert found.headline.startswith("It depends on the case. Choose 2pc with 50 operations a second")
    assert findings(found)["The other settings"] == (
        "saga meets the objectives at all 2 settings. 2pc misses them in the case “hot”."
    )


def test_the_count_of_fixed_settings_names_those_that_are_controls():
    trials = searched("network.rtt", 0.001, 0.2, ROUND_TRIPS, case="distance")
    trials += [synthetic.trial(25, "saga", ops=20, slo=SLO, settings={"case": "calm"})]
    assert "at 1 fixed setting." in compared(study_of(trials))
    trials += [synthetic.trial(26, "saga", ops=20, slo=SLO, settings={"case": "bare"}, control=True)]
    assert "at 2 fixed settings (1 unsafe on purpose)." in compared(study_of(trials))


def test_a_winner_is_not_said_to_hold_where_a_search_has_no_clear_result():
    trials = searched("network.rtt", 0.001, 0.2, ROUND_TRIPS, case="distance")
    misses = searched("load.rate", 10, 400, {"2pc": (20, 400), "saga": (20, 400)}, 13, case="load")
    headline = answered(trials + [each for each in misses if each.trial.search.value == 400]).headline
    assert headline.startswith("Choose saga: it meets the objectives wherever any protocol clearly does.")
    assert headline.endswith("Still unclear: load.")


def test_a_violation_in_a_joined_crash_matrix_rules_out_the_faster():
    timed = grid([({}, {"2pc": FAST, "saga": {"ms": 50}})], 2)
    crashes = synthetic.grid(
        [({"point": "half-done"}, {"2pc": {"broken": True}, "saga": {}})], 1, outage=True, ops=20
    )
    runs = [run_of(timed), run_of(crashes, command="crash")]
    found = answer_of(Study(runs, [*entries_of(timed), *entries_of(crashes, 1)]))
    assert found.headline.startswith("Choose saga: it meets every objective. 2pc is ruled out by a violation")
    assert "2pc: Violated: “money is conserved” no longer held" in findings(found)["Crashes"]

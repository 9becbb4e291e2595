"""With no objectives, the answer says who paid, and prefers a protocol only across a wide gap."""

from dataclasses import replace

import pytest

from harness.analysis.judging.study import Study
from harness.analysis.summary import Distribution, LockFigures
from harness.runfolder.history import FaultRecord
from tests.harness.report import synthetic
from tests.harness.report.answer.answered import answer_of, answered, entries_of, findings, run_of


def outage(**changes):
    protocols = {"2pc": {}, "saga": {"ms": 25}, "dual-write": {"broken": True}} | changes
    return synthetic.grid([({}, protocols)], 1, outage=True, ops=40)


def test_a_fault_says_who_waited_and_what_to_prefer():
    found = answered(outage())
    assert found.compared == (
        "2pc and saga, beside the control dual-write, on the transfer workload, at 4 operations a second. "
        "During the load, the coordinator was killed with an operation half done, for 3 s."
    )
    assert found.headline.startswith(
        "Prefer saga if other work on the same rows must not wait: the slowest 1% of that work took 1.00 s"
    )
    assert "both left an operation half done for at least 3.6" in found.headline
    assert findings(found)["saga"].startswith(
        "Of 40 operations, 10 waited over a second and 1 got no answer (it took effect)."
    )
    assert findings(found)["dual-write"].startswith("A control, unsafe on purpose. The audit caught it")
    assert found.sure.startswith("Provisional") and found.sure.endswith("the run names no overall winner.")
    assert found.chart == "fault"


def test_one_repeat_on_a_saturated_machine_prefers_nothing():
    trials = outage()
    trials[0].trial.cost.machine_busy = 1.0
    assert answered(trials).headline.startswith("No clear answer")


def test_a_fault_that_spared_one_side_prefers_nothing():
    trials = outage(saga={"outage": False})
    trials[1].trial.faults = [FaultRecord(kind="kill", target="coordinator", fired=None)]
    headline = answered(trials).headline
    assert "the kill of coordinator at half-done struck 2pc but not saga" in headline
    assert "refer" not in headline


def test_a_violation_comes_first_and_is_never_preferred():
    assert answered(outage(saga={"broken": True})).headline == (
        "saga broke consistency: “money is conserved” no longer held. 2pc stayed consistent."
    )


def test_an_inconclusive_trial_is_not_called_consistent():
    trials = outage()
    trials[1].trial.unjudged = ["a store was not read"]
    assert answered(trials).headline.startswith(
        "It is not known whether saga stayed consistent: a store was not"
    )


@pytest.mark.parametrize(
    ("repeats", "start"), [(1, "No clear answer"), (3, "Prefer 2pc if the slowest replies")]
)
def test_speed_is_preferred_only_with_repeats(repeats, start):
    trials = synthetic.grid([({}, {"2pc": {"ms": 5}, "saga": {"ms": 50}})], repeats, ops=20)
    assert answered(trials).headline.startswith(start)


def test_a_preference_reaches_no_further_than_its_setting():
    cases = [
        ({"network.rtt": rtt}, {"2pc": {"ms": a}, "saga": {"ms": b}})
        for rtt, a, b in (("1ms", 5, 50), ("9ms", 50, 5))
    ]
    found = answered(synthetic.grid(cases, ops=20))
    assert found.headline.startswith("With a 9 ms round trip, prefer saga")
    assert found.changes[0].startswith("With a 1 ms round trip, prefer 2pc")


def test_an_unsafe_variant_makes_no_protocol_a_control():
    found = answered(synthetic.grid([({}, {"2pc": {}, "saga": {"broken": True}})], 1, control=True, ops=10))
    assert "unsafe on purpose, consistency broke under saga, but not under 2pc" in found.headline
    assert "control" not in " ".join([found.compared, found.headline, *findings(found).values()]).lower()


@pytest.mark.parametrize(
    ("broken", "start"),
    [
        (False, "2pc and saga lost nothing in 4 crashes"),
        (True, "saga broke consistency with a crash at half-done:"),
    ],
)
def test_a_crash_matrix(broken, start):
    cases = [
        ({"point": "half-done"}, {"2pc": {}, "saga": {"broken": broken}, "dual-write": {"broken": True}}),
        ({"point": "logged"}, {"2pc": {}, "saga": {}}),
    ]
    found = answered(synthetic.grid(cases, 1, outage=True, ops=10), command="crash")
    assert found.headline.startswith(start)
    assert "it caught 1 unsafe control" in found.sure
    assert findings(found)["2pc"].startswith("Consistent through 2 crashes, and healed itself within")


def test_each_protocol_is_set_against_the_peer_of_its_own_kind():
    protocols = {
        "2pc": {"ops": 30},
        "saga": {"ops": 20},
        "sqlalchemy": {"ops": 20, "prepares": True},
        "dbos": {"ops": 10},
    }
    found = answered(synthetic.grid([({}, protocols)], 1), baselines=["dbos", "sqlalchemy"])
    assert found.headline == "2pc's throughput was 1.50 times sqlalchemy's; saga's was 2.00 times dbos's."


def with_locks(key, results):
    """`results` has, for each value of `key`, the lock's figures and whether the trial broke."""
    cases = [
        ({key: value}, {"saga": {"broken": broken, "scenario": {key: value}}})
        for value, (_, broken) in results.items()
    ]
    trials, entries = synthetic.grid(cases, 1, ops=10), []
    for entry, (own, _) in zip(entries_of(trials), results.values(), strict=True):
        own = {"wait_ms": 5, "expired": 0, "fenced": 0} | own
        waits = Distribution(count=10, p50=1, p95=1, p99=own["wait_ms"], max=own["wait_ms"], too_few_for=[])
        usual = {
            "requests": 10,
            "availability": 1,
            "fairness": 1,
            "commands_per_acquisition": 2,
            "taken_again": 0,
        }
        lock = LockFigures(**usual | own | {"wait_ms": waits})
        entries.append(replace(entry, summary=entry.summary.model_copy(update={"lock": lock})))
    return answer_of(Study([run_of(trials)], entries))


@pytest.mark.parametrize(
    ("spin_ms", "start"),
    [
        (900, "Prefer a fair lock: the slowest 1% waited 100 ms for the lock, against 900 ms"),
        (150, "100% of requests got the lock"),
    ],
)
def test_a_lock_run_opens_with_the_lock(spin_ms, start):
    found = with_locks(
        "lock.kind", {"spin": ({"wait_ms": spin_ms}, False), "fair": ({"wait_ms": 100}, False)}
    )
    assert found.headline.startswith(start)
    assert found.chart == "lock"


@pytest.mark.parametrize("still_broken", [False, True])
def test_fencing_is_advised_only_if_it_cured_the_expiry(still_broken):
    results = {False: ({"expired": 1}, True), True: ({"expired": 1, "fenced": 2}, still_broken)}
    headline = with_locks("lock.fencing", results).headline
    assert ("so use fencing" in headline) != still_broken
    assert ("the stores refused 2 late writes and nothing broke" in headline) != still_broken

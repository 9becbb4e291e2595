"""`consistent` means that every check ran and held."""

import pytest

from harness.runfolder.records import Branch, Caveat, Evidence, FaultRecord, InvariantRecord
from tests.harness.analysis.planted import Planted


def healthy(**fields):
    return Planted(**fields).op("fine", did="do0 do1")


def verdict(planted):
    summary = planted.analyse().summary
    return summary.verdict, summary.expected, summary.why


def test_a_saved_reason_for_doubt_stops_a_pass_but_hides_no_violation():
    reasons = ["a table keeps no transaction", "a store was not read"]
    assert verdict(healthy(unjudged=reasons)) == ("inconclusive", False, "; ".join(reasons))
    assert verdict(healthy(unjudged=reasons).op("x")) == ("violated", False, "1 lost")


def test_caveats_stand_among_the_warnings_once():
    caveats = [Caveat(text="fsync is off."), Caveat(text="The rate moved.")]
    summary = healthy(warnings=["The rate moved."], caveats=caveats).analyse().summary
    assert summary.warnings == ["The rate moved.", "fsync is off."]
    assert summary.verdict == "consistent"


@pytest.mark.parametrize("fields", [{}, {"control": True}, {"expect_violation": True}])
def test_an_invariant_that_was_not_read_is_no_pass(fields):
    invariants = [InvariantRecord(name="stock", holds=True), InvariantRecord(name="money", holds=None)]
    planted = healthy(settled=False, evidence=Evidence(invariants=invariants), **fields)
    why = 'invariant "money" was not judged: work was unfinished at the settle deadline'
    assert verdict(planted) == ("inconclusive", False, why)
    assert verdict(planted.op("x"))[0] == "violated"


def fault(kind="kill", note="", for_s=1.0):
    return FaultRecord(kind=kind, target="mysql", fired=True, note=note, struck_s=2, lifted_s=2 + for_s)


IDLE = fault("partition", "no traffic met it")
CHAOS, WRITTEN = {"chaos.every": "1s"}, {"fault": [{"kind": "kill", "target": "mysql"}]}


@pytest.mark.parametrize(
    ("scenario", "faults", "why"),
    [
        (CHAOS, [], "chaos.every struck nothing"),
        (CHAOS, [IDLE], "chaos.every struck nothing"),
        (CHAOS, [IDLE, fault()], ""),
        (CHAOS | WRITTEN, [fault()], "chaos.every struck nothing"),
        (CHAOS | WRITTEN, [fault(), fault()], ""),
        ({}, [fault(), IDLE], "the partition of mysql met no traffic"),
        ({}, [fault("reset", "no traffic met it", for_s=0)], "the reset of mysql met no traffic"),
        ({}, [fault("reset", "broke each new connection")], ""),
    ],
)
def test_a_fault_that_struck_nothing_shows_nothing(scenario, faults, why):
    word, _, found = verdict(healthy(scenario=scenario, faults=faults))
    assert (word, found.partition(":")[0]) == ("inconclusive" if why else "consistent", why)


def test_clients_that_cannot_be_compared_with_the_stores():
    assert verdict(Planted().op("x", "unknown", did="do0 do1", answered_s=None))[0] == "inconclusive"
    assert verdict(healthy().op("fine", "rejected"))[0] == "inconclusive"


@pytest.mark.parametrize("gone", ["b", "log server"])
def test_nothing_is_concluded_from_a_server_that_was_not_read(gone):
    prepared = [Branch(store="a", attempt="1", op_id="held"), Branch(store="a", attempt="2", op_id=None)]
    evidence = Evidence(unread={gone: "it is gone"}, prepared=prepared, unfinished=["open"])
    planted = Planted(evidence=evidence).op("held", "unknown").op("open", "unknown", did="do0")
    planted.op("told", did="do0" if gone == "b" else "do0 do1").action("told", "do1", applied=2.05)
    assert verdict(planted) == ("inconclusive", False, "it is gone")
    assert planted.row("open").effect == "unread"
    assert planted.analyse().summary.lost_writes == 0

    summary = planted.op("twice", did="do0 do0").op("deposit", kind=1).analyse().summary
    assert summary.violation_examples == {"duplicate": ["twice"], "lost": ["deposit"]}
    assert "The audit is incomplete: it is gone." in summary.warnings

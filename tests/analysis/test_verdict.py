"""`consistent` means that every check ran and held."""

from harness.history import Caveat
from tests.analysis.planted import Planted


def healthy(**fields):
    return Planted(**fields).op("fine", did="do0 do1")


def verdict(planted):
    summary = planted.analyse().summary
    return summary["verdict"], summary["expected"], summary["why"]


def test_a_saved_reason_for_doubt_stops_a_pass_but_hides_no_violation():
    reasons = ["a table keeps no transaction", "a store was not read"]
    assert verdict(healthy(unjudged=reasons)) == ("inconclusive", False, "; ".join(reasons))
    assert verdict(healthy(unjudged=reasons).op("x")) == ("violated", False, "1 lost")


def test_caveats_stand_among_the_warnings_once():
    caveats = [Caveat(text="fsync is off."), Caveat(text="The rate moved.")]
    summary = healthy(warnings=["The rate moved."], caveats=caveats).analyse().summary
    assert summary["warnings"] == ["The rate moved.", "fsync is off."]
    assert summary["verdict"] == "consistent"

"""The default scenario, on servers of its own, as a newcomer runs it."""

import shutil

import pytest

from tests.support.running import indoubt

SOONER = ["load.warmup=100ms", "load.duration=1s", "fault.at=0", "fault.for=500ms"]

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return indoubt("run", out=tmp_path_factory.mktemp("first") / "out", sets=SOONER, checked=True)


def test_both_protocols_survive_the_crash_that_breaks_a_dual_write(first):
    assert first.status == 0, first.output
    assert first.verdicts == {"2pc": "consistent", "saga": "consistent", "dual-write": "violated"}
    assert first.of("dual-write")["violations"]["partial"] >= 1
    assert [trial["faults"][0]["fired"] for trial in first.trials] == [True] * 3
    assert str(first.folder / "report.html") in first.output


def test_in_doubt_and_exposed_times_cover_the_outage(first):
    for protocol, timing in (("2pc", "in_doubt_ms"), ("saga", "exposed_ms")):
        trial = first.of(protocol)
        assert trial[timing]["max"] >= 1000 * trial["faults"][0]["down_s"] > 0
    assert first.of("saga")["in_doubt_ms"] is None


def test_every_protocol_is_given_the_same_arrivals(first):
    schedules = []
    for history in first.histories:
        clients = history.clients.query("scheduled_s < 1.1")  # a late fault is sent more
        params = clients["params"].str.replace(r'"t\d+-', '"', regex=True)
        schedules.append(list(zip(clients["scheduled_s"], clients["kind"], params, strict=True)))
    assert schedules[0] == schedules[1] == schedules[2] != []


def test_the_report_is_rebuilt_the_same_without_servers(first, tmp_path):
    copy = shutil.copytree(first.folder, tmp_path / "copy")
    (copy / "summary.json").unlink()
    assert indoubt("report", copy).status == 0
    assert (copy / "summary.json").read_bytes() == (first.folder / "summary.json").read_bytes()


def test_explain_follows_the_struck_operation_into_recovery(first):
    history = first.histories[0]
    told = indoubt("explain", first.folder, history.trial.faults[0].op_id)
    assert told.status == 0
    assert told.output.index("half-done") < told.output.index("after-recovery-log (the log says commit)")


def test_an_earlier_run_is_never_overwritten(first):
    before = first.summary
    again = indoubt("run", out=first.folder)
    assert (again.status, first.summary) == (2, before)
    assert "not empty" in again.output

"""Systems, faults and servers that the report has never heard of come out in their own saved words."""

import re

import pytest

from harness.report import write_report
from harness.runfolder.records import FaultRecord
from tests.harness.report import synthetic
from tests.harness.report.reading import rows, untested


def markdown(report):
    return report.path.with_suffix(".md").read_text().replace("\\", "")


def fault(kind, target, words, **fields):
    times = {"struck_s": 5, "lifted_s": 8, "ready_s": 8.5}
    return FaultRecord(kind=kind, target=target, words=words, fired=True, **times, **fields)


def test_new_systems_and_a_new_fault_on_two_servers_of_one_engine(tmp_path):
    servers = {"north": "postgres", "south": "postgres"}
    fields = {"servers": servers, "store_servers": {"a": "north", "b": "south"}, "workload_about": "It pays."}
    trials = [
        synthetic.trial(number, name, ops=20, about=f"All about {name}.", **fields)
        for number, name in enumerate(("orders", "billing"), 1)
    ]
    for planted in trials:
        planted.trial.faults = [fault("flood", "south", "south was flooded")]
        planted.trial.cost.processes = list(servers)
        planted.trial.cost.cpu_s = {"north": 0.02, "south": 0.06}
    settings = {"north": {"fsync": "on"}, "south": {"fsync": "off"}}
    run = synthetic.save(tmp_path, trials, server_settings=settings, fault_kinds=["flood", "drought"])
    report = write_report([run])
    for words in ("All about orders.", "It pays.", "south was flooded"):
        assert words in markdown(report)
    assert untested(report)["fault-kinds"].faults == ("drought",)
    assert {row["Key"].text: row["Value"].text for row in rows(report, "servers")} == {
        "north: fsync": "on",
        "south: fsync": "off",
    }
    assert [row["CPU"].numbers["ms"] for row in rows(report, "cpu")] == [1, 3] * 2
    first = report.summary["trials"][0]
    assert (first["about"], first["servers"]) == ("All about orders.", servers)
    assert first["faults"][0]["words"] == "south was flooded"
    colours = set(re.findall(r'class="swatch" style="background:(#\w+)', report.path.read_text()))
    assert len(colours) == 2
    assert all(
        colour.lower() in (run / "charts/timeline-1.svg").read_text() for colour in colours - {"#000000"}
    )


@pytest.mark.parametrize(("crashes", "shown"), [(True, True), (False, False)])
def test_a_server_that_crashed_and_lost_nothing_is_said_to_have_lost_nothing(tmp_path, crashes, shown):
    planted = synthetic.trial(1, "saga", ops=5, servers={"cache": "redis"}, store_servers={"a": "cache"})
    planted.trial.faults = [fault("unplug", "cache", "it was unplugged", crashes=crashes)]
    report = write_report([synthetic.save(tmp_path, [planted])])
    lost = [row["saga"].numbers for row in rows(report, "accepted-1") if row[""].text == "Lost writes"]
    assert ("server-crash" in untested(report)) != shown
    assert lost == ([{"": 0}] if shown else [])

"""Systems, faults and servers that the report has never heard of come out in their own saved words."""

import re

from harness.report import write_report
from harness.runfolder.history import FaultRecord
from tests.harness.report import synthetic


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
    for words in (
        "**orders**: All about orders.",
        "**Workload transfer**: It pays.",
        "During the load, south was flooded",
        "| flood south |",
        "Faults of kind drought.",
        "| north: fsync | on |",
        "| south: fsync | off |",
        "| south | 3.0 ms | 3.0 ms |",
    ):
        assert words in markdown(report)
    first = report.summary["trials"][0]
    assert (first["about"], first["servers"]) == ("All about orders.", servers)
    assert first["faults"][0]["words"] == "south was flooded"
    colours = set(re.findall(r'class="swatch" style="background:(#\w+)', report.path.read_text()))
    assert len(colours) == 2
    assert all(
        colour.lower() in (run / "charts/timeline-1.svg").read_text() for colour in colours - {"#000000"}
    )


def test_a_crash_of_redis_is_known_by_the_servers_engine_and_not_its_name(tmp_path):
    planted = synthetic.trial(1, "saga", ops=20, servers={"cache": "redis", "redis": "postgres"})
    planted.trial.store_servers = {"a": "cache", "b": "redis"}
    settings = {"cache": {"appendonly": "yes", "appendfsync": "everysec"}}
    said = "Killed with appendfsync everysec, Redis lost 0 acknowledged writes."
    for target, crashes, expected in (("cache", True, True), ("cache", False, False), ("redis", True, False)):
        planted.trial.faults = [fault("unplug", target, "it was unplugged", crashes=crashes)]
        run = synthetic.save(tmp_path / f"{target}-{crashes}", [planted], server_settings=settings)
        assert (said in markdown(write_report([run]))) == expected

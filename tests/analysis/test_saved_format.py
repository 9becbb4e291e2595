"""`format-1` is a real run of the default scenario, as users have them. It must always open whole."""

import shutil
from pathlib import Path

from harness.commands.running import CATALOG
from harness.report import write_report
from harness.scenario_file import load_scenario

SAVED = Path(__file__).with_name("format-1")


def test_a_saved_run_is_audited_as_it_was(tmp_path):
    report = write_report([shutil.copytree(SAVED, tmp_path / "run")])
    found = [(t["protocol"], t["verdict"], t["outcomes"]["committed"]) for t in report.summary["trials"]]
    assert found == [("2pc", "consistent", 399), ("saga", "consistent", 399), ("dual-write", "violated", 400)]
    assert round(report.summary["trials"][0]["in_doubt_ms"]["max"], -1) == 3270
    assert report.exit_status == 0


def test_its_scenario_and_workload_still_load():
    plans = load_scenario(str(SAVED / "scenario.toml"), catalog=CATALOG).plans
    assert [plan.protocol for plan in plans] == ["2pc", "saga", "dual-write"]
    assert plans[0].setting.faults[0].point == "half-done"
    assert any(kind.bystander for kind in plans[0].setting.workload.kinds)

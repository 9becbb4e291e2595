"""`format-1` is a real run of the default scenario, as users have them. It must always open whole."""

import json
import shutil

import pandas as pd
import pytest

from harness.analysis.reading import saved
from harness.commands.run import CATALOG
from harness.report import write_report
from harness.runfolder.history import trial_folders
from harness.runfolder.tables import TABLES
from harness.scenario.file import load_scenario
from tests.support.released import SAVED


def test_a_saved_run_is_audited_as_it_was(tmp_path):
    report = write_report([shutil.copytree(SAVED, tmp_path / "run")])
    found = [(t["protocol"], t["verdict"], t["outcomes"]["committed"]) for t in report.summary["trials"]]
    assert found == [("2pc", "consistent", 399), ("saga", "consistent", 399), ("dual-write", "violated", 400)]
    assert round(report.summary["trials"][0]["in_doubt_ms"]["max"], -1) == 3270
    assert report.exit_status == 0


@pytest.mark.parametrize("name", TABLES)
def test_a_large_table_is_read_as_a_small_one_is(monkeypatch, name):
    def read(large_rows):
        monkeypatch.setattr(saved, "_LARGE_ROWS", large_rows)
        return saved.read_table(trial_folders(SAVED)[0], name)

    pd.testing.assert_frame_equal(read(0), read(10**9))


def leaves(value, path=""):
    if isinstance(value, dict | list) and value:
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {name: leaf for key, inner in pairs for name, leaf in leaves(inner, f"{path}/{key}").items()}
    return {path: value}


def test_its_summary_keeps_every_key_and_value_that_the_release_wrote(tmp_path):
    released = leaves(json.loads(SAVED.with_name("format-1-summary.json").read_text()))
    del released["/format"]
    write_report([shutil.copytree(SAVED, tmp_path / "run")])
    found = leaves(json.loads((tmp_path / "run/summary.json").read_text()))
    released["/recommendation/reason"] = found["/recommendation/reason"]  # a sentence, for people
    assert {name: found.get(name, "absent") for name in released} == released


def test_its_scenario_and_workload_still_load():
    plans = load_scenario(str(SAVED / "scenario.toml"), catalog=CATALOG).plans
    assert [plan.protocol for plan in plans] == ["2pc", "saga", "dual-write"]
    assert plans[0].setting.faults[0].point == "half-done"
    assert any(kind.bystander for kind in plans[0].setting.workload.kinds)

"""The published report stands without the runs that it was made from."""

import json
import re

from benchmarks.reference import publish
from tests.harness.report import studies


def test_it_prints_no_command_and_has_each_chart_that_it_shows(tmp_path):
    out = tmp_path / "reference"
    publish(out, studies.one_violation(tmp_path / "run"))
    report = (out / "report.md").read_text()
    assert "t6-twice" in report
    assert not re.search(r"^indoubt ", report, re.MULTILINE)
    assert str(tmp_path) not in report
    assert set(re.findall(r"\(charts/(.*?)\)", report)) == {path.name for path in (out / "charts").iterdir()}
    assert json.loads((out / "summary.json").read_text())["recommendation"]["design"] == "saga"

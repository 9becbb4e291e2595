import csv
import io
import json
import re
import runpy
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest

from harness.analysis import load
from harness.analysis.trial import WIRE_COLUMNS
from harness.report import write_report
from harness.report.explain import explain
from tests.harness.analysis.planted import Planted
from tests.harness.report import studies, synthetic
from tests.harness.report.synthetic import printed
from workloads.errors import InputError


@pytest.fixture
def report(reported):
    return reported(studies.outage)


@pytest.fixture
def copy(report, tmp_path):
    return shutil.copytree(report.path.parent, tmp_path / "copy")


def test_a_rebuild_elsewhere_gives_the_same_files(report, copy):
    names = ("summary.json", "report.html", "report.md")
    for name in names:
        (copy / name).unlink()
    write_report([copy])
    for name in names:
        assert (copy / name).read_bytes() == (report.path.parent / name).read_bytes()
    assert json.loads((copy / "summary.json").read_text()) == report.summary


def test_the_markdown_opens_with_the_record_and_its_links_all_lead_somewhere(report):
    folder = report.path.parent
    text = (folder / "report.md").read_text()
    assert text.startswith((folder / "decision.md").read_text())
    targets = re.findall(r"\]\((.*?)\)", text)
    assert "charts/timeline-1.svg" in targets
    assert all(f'id="{t[1:]}"' in text if t.startswith("#") else (folder / t).exists() for t in targets)


def test_csv_has_bare_numbers(report):
    table = pd.read_csv(report.path.parent / "tables/comparison.csv")
    assert table["p99 reply (ms)"].tolist() == [
        trial["reply_ms"]["p99"] for trial in report.summary["trials"]
    ]


def test_a_run_loads_as_data_frames(report):
    frames = load(str(report.path.parent))
    assert frames.trials["violations.partial"].tolist() == [0, 0, 1]
    assert frames.operations.query("violation == 'partial'")["op_id"].tolist() == ["t3-20"]
    assert frames.faults["restart_s"].tolist() == [0.5] * 3
    assert "prepared" in set(frames.events(1)["mark"])
    saved = pd.read_parquet(report.path.parent / "operations.parquet")
    pd.testing.assert_frame_equal(saved.drop(columns=["run", *WIRE_COLUMNS.values()]), frames.operations)


def test_explain_tells_an_operation_in_order(report):
    text = explain(report.path.parent, "t1-20")
    told = [
        "a: prepared",
        "kill coordinator at half-done, holding",
        "ready again",
        "b: committed",
        "no violation",
    ]
    assert re.search(".*".join(told), text, re.DOTALL)
    assert "violation partial" in explain(report.path.parent, "t3-20")
    with pytest.raises(InputError, match="no operation 't1-9999'"):
        explain(report.path.parent, "t1-9999")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("run.json", None, "not a run folder"),
        ("run.json", "{", "run.json: cannot be read"),
        ("trials/002-saga/trial.json", "{}", "trial.json: damaged"),
        ("trials/002-saga/events.parquet", None, "events.parquet: this file of the run is missing"),
        ("trials/002-saga/clients.parquet", "", "clients.parquet: cannot be read"),
    ],
)
def test_a_damaged_folder_is_bad_input_and_keeps_its_report(copy, name, content, words):
    before = {path: path.read_bytes() for path in copy.iterdir() if path.is_file() and path.name != name}
    (copy / name).unlink()
    if content is not None:
        (copy / name).write_text(content)
    with pytest.raises(InputError, match=words):
        write_report([copy])
    assert {
        path: path.read_bytes() for path in copy.iterdir() if path.is_file() and path.name != name
    } == before


def test_a_folder_given_twice_is_refused(copy):
    with pytest.raises(InputError, match="given twice"):
        write_report([copy, copy / "trials" / ".."])


@pytest.mark.parametrize(
    ("trials", "status", "conclusion"),
    [
        ([], 3, "unclear"),
        ([Planted("saga", slo={"success": 1})], 3, "unclear"),
        ([Planted("2pc", not_applicable="Redis has no prepare")], 0, "facts"),
    ],
)
def test_a_run_with_nothing_to_measure_still_gets_a_report(tmp_path, trials, status, conclusion):
    report = write_report([synthetic.save(tmp_path, trials)])
    assert (report.exit_status, report.summary["recommendation"]["conclusion"]) == (status, conclusion)
    assert all(trial["why"] in report.path.read_text() for trial in report.summary["trials"])
    assert printed(report)
    assert len(load(tmp_path).trials) == len(trials)


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "=1+1", "[/red]|![x](y) $\\frac$ \x1b[2J"])
def test_a_hostile_name_stays_text(tmp_path, name):
    cases = [({"case": f"{name}{n}"}, {"saga": {"broken": True, "design": name}}) for n in range(2)]
    trials = synthetic.grid(cases, 1, workload=name, slo={"success": 0.5}, warnings=[name], ops=10)
    for planted in trials:
        planted.trial.evidence.invariants[0].name = name
    report = write_report([synthetic.save(tmp_path, trials, scenario=name, about=name)])
    page, record = report.path.read_text(), (tmp_path / "report.md").read_text()
    assert "<script" not in page + record
    assert "![x]" not in record and "]|" not in record
    assert "\x1b" not in page + record + printed(report)
    assert name[:4] in printed(report)
    texts = "".join(ElementTree.parse(tmp_path / "charts/settings.svg").getroot().itertext())
    assert name[:20] in texts
    files = [path.read_text() for path in tmp_path.glob("tables/*.csv")]
    cells = [cell for text in files for row in csv.reader(io.StringIO(text)) for cell in row]
    assert any(name[:20] in cell for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize("protocol", ["2pc", "saga"])
def test_the_scale_benchmarks_trial_is_consistent(tmp_path, protocol):
    runpy.run_path("benchmarks/scale.py")["generate"](tmp_path, protocol, 5000)
    (trial,) = write_report([tmp_path]).summary["trials"]
    assert (trial["verdict"], trial["scheduled"]) == ("consistent", 5000)

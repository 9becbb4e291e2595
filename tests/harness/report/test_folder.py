"""A report replaces an earlier report, and nothing else."""

import json
import shutil

import pytest

from harness.report import write_report
from tests.harness.report import synthetic
from workloads.errors import InputError


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = synthetic.save(tmp_path_factory.mktemp("run"), [synthetic.trial(1, "saga", ops=5)])
    write_report([folder])
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_summary(folder, change):
    summary = json.loads((folder / "summary.json").read_text())
    change(summary)
    (folder / "summary.json").write_text(json.dumps(summary))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("report.md", "# My own report"),
        ("notes.txt", "anything"),
        ("operations.parquet", "mine"),
        ("summary.json", '{"files": ["tables/mine.csv"], "exit_status": 0}'),
        ("summary.json", "[1, 2"),
    ],
)
def test_a_folder_of_the_users_is_refused_and_left_as_it_was(run, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="is not empty, and holds no report of indoubt's"):
        write_report([run], tmp_path)
    assert contents(tmp_path) == {tmp_path / name: text.encode()}


def test_a_rebuild_deletes_only_the_files_that_the_earlier_report_listed(run, tmp_path):
    out = tmp_path / "out"
    write_report([run], out)
    kept = [out / "tables/mine.csv", out / "notes.md", tmp_path / "outside.csv"]
    for path in (*kept, out / "charts/stale.svg"):
        path.write_text("text")
    edit_summary(
        out, lambda s: s["files"].extend(["charts/stale.svg", "tables/../../outside.csv", "notes.md"])
    )
    write_report([run], out)
    assert [path.read_text() for path in kept] == ["text"] * 3
    assert not (out / "charts/stale.svg").exists()


def test_a_users_file_beside_our_report_is_not_overwritten(run, tmp_path):
    write_report([run], tmp_path)
    edit_summary(tmp_path, lambda summary: summary["files"].remove("tables/trials.csv"))
    (tmp_path / "tables/trials.csv").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"tables/trials\.csv: the report has a file of this name"):
        write_report([run], tmp_path)
    assert contents(tmp_path) == before


def test_a_link_is_replaced_and_not_written_through(run, tmp_path):
    write_report([run], tmp_path / "out")
    (tmp_path / "mine.md").write_text("mine")
    (tmp_path / "out/decision.md").unlink()
    (tmp_path / "out/decision.md").symlink_to(tmp_path / "mine.md")
    write_report([run], tmp_path / "out")
    assert (tmp_path / "mine.md").read_text() == "mine"


def test_a_report_that_listed_no_files_is_replaced_and_nothing_is_deleted(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    edit_summary(copy, lambda summary: summary.pop("files"))
    (copy / "tables/map-1.csv").write_text("whose?")
    assert "files" in write_report([copy]).summary
    assert (copy / "tables/map-1.csv").exists()

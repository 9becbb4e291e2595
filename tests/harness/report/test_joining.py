"""Which trials of joined runs are repeats, and which operation `explain` means."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.analysis import load
from harness.analysis.reading.joining import join
from harness.analysis.study import load_study
from harness.report import write_report
from harness.report.explain import explain
from harness.runfolder.history import trial_folders
from tests.harness.report import synthetic
from tests.harness.report.reading import table
from tests.harness.report.synthetic import everywhere, printed
from workloads.errors import InputError

WORKLOAD = """
about = "Money moves."
[store.a]
setup = "CREATE TABLE t (n int)"
[params.amount]
uniform = [1, 9]
[[step]]
name = "debit"
do = "UPDATE t SET n = n - 1"
"""
POSTGRES = {"fsync": "on", "data_filesystem": "ext4"}
VERSIONS = {"indoubt": "0.1.0", "postgres": "18.6"}


def run(folder, ms, workload=WORKLOAD, protocol="saga", broken=False, at=None, **fields):
    fields = {"server_settings": {"postgres": POSTGRES}, "machine": {"cores": "2"}} | fields
    synthetic.save(folder, [synthetic.trial(1, protocol, ms, broken=broken, ops=5)], **fields)
    (trial,) = trial_folders(folder)
    if workload:
        (trial / "workload.toml").write_text(workload)
    (trial / "databases.json").write_text(json.dumps({"servers": {"postgres": at} if at else {}}))
    return folder


def repeats(report):
    return [
        (found["settings"], [own["estimates"]["goodput"]["repeats"] for own in found["protocols"].values()])
        for found in report.summary["comparisons"]
    ]


@pytest.mark.parametrize(
    ("change", "label"),
    [
        ({"workload": WORKLOAD.replace("n - 1", "n - 2")}, {"the workload's step.debit.do": "as in run 2"}),
        ({"workload": WORKLOAD.replace("int", "real")}, {"the workload's store.a.setup": "as in run 2"}),
        ({"workload": WORKLOAD.replace("9", "8")}, {"the workload's params.amount.uniform": "as in run 2"}),
        ({"workload": None}, {"the workload": "not saved in run 2"}),
        ({"versions": VERSIONS | {"indoubt": "0.2.0"}}, {"indoubt": "version 0.2.0"}),
        ({"versions": VERSIONS | {"postgres": "16.1"}}, {"postgres": "version 16.1"}),
        ({"server_settings": {"postgres": POSTGRES | {"fsync": "off"}}}, {"postgres": "fsync off"}),
        ({"server_settings": {"postgres": {"fsync": "on"}}, "at": "one:1"}, {"postgres": "started by you"}),
        ({"machine": {"cores": "64"}}, {"machine": "cores 64"}),
    ],
)
def test_runs_that_differ_are_separate_settings_whose_names_say_how(tmp_path, change, label):
    runs = [run(tmp_path / "a", 450), run(tmp_path / "b", 17, **change)]
    first, second = load_study(join(runs)).comparisons
    assert (second.labels, len(second.trials)) == (label, 1)
    assert (first.labels.keys(), len(first.trials)) == (label.keys(), 1)


def test_two_servers_of_the_users_are_not_one(tmp_path):
    runs = [run(tmp_path / str(ms), ms, at=at) for ms, at in ((5, "one:1"), (6, "two:1"), (7, "one:1"))]
    assert repeats(write_report(runs)) == [({"postgres": "at one:1"}, [2]), ({"postgres": "at two:1"}, [1])]


def test_a_description_or_a_server_that_one_run_did_not_need_parts_nothing(tmp_path):
    runs = [
        run(tmp_path / "a", 10, versions=VERSIONS | {"broker": "2"}),
        run(tmp_path / "b", 11, WORKLOAD.replace("Money", "Cash"), versions=VERSIONS | {"broker": "2"}),
        run(tmp_path / "c", 12, protocol="2pc"),
    ]
    assert repeats(write_report(runs)) == [({}, [2, 1])]


@pytest.mark.parametrize("name", ["002-saga", "001-saga copy", "000-saga", "backup"])
def test_a_copied_trial_is_counted_once(tmp_path, name):
    shutil.copytree(run(tmp_path, 10) / "trials/001-saga", tmp_path / "trials" / name)
    report = write_report([tmp_path])
    assert (repeats(report), report.exit_status) == ([({}, [1])], 0)
    assert everywhere(report, name)
    with pytest.warns(UserWarning, match=name):
        assert len(load(tmp_path).trials) == 1


def test_a_copied_trial_with_a_new_number_does_not_stand_in_for_a_repeat(tmp_path):
    first = run(tmp_path, 10, planned_trials=2) / "trials/001-saga"
    record = shutil.copytree(first, first.with_name("002-saga")) / "trial.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"number": 2, "repeat": 1}))
    report = write_report([tmp_path])
    assert (repeats(report), report.exit_status) == ([({}, [1])], 3)
    assert everywhere(report, "002-saga")


@pytest.mark.parametrize("whole", [True, False])
def test_a_copied_run_is_counted_once_even_if_copied_while_it_ran(tmp_path, whole):
    original = synthetic.save(tmp_path / "run", synthetic.grid([({}, {"saga": {}})], 2))
    copy = shutil.copytree(original, tmp_path / "copy")
    if not whole:
        shutil.rmtree(copy / "trials/002-saga")
    report = write_report([copy, original], tmp_path / "out")
    assert (repeats(report), report.exit_status) == ([({}, [2])], 0)
    assert everywhere(report, "is a copy of another")


@pytest.fixture
def two(tmp_path):
    """Each has a t1-2, and only the second one's is a violation."""
    return run(tmp_path / "a", 10), run(tmp_path / "it's  $b_*", 11, broken=True)


@pytest.mark.parametrize("out", [None, "joined"])
def test_the_command_that_a_joined_report_gives_explains_its_violation(tmp_path, two, out):
    report = write_report(two, out and tmp_path / out)
    folder = report.path.parent
    (shown,) = re.findall(r"^ +(indoubt explain .*)", printed(report), re.MULTILINE)
    (written,) = re.findall(r"^(indoubt explain .*)", (folder / "decision.md").read_text(), re.MULTILINE)
    assert written.replace('"', "&#34;").replace("'", "&#39;") in report.path.read_text()
    _, _, trial, op_id = shlex.split(shown)
    assert "violation partial" in explain(Path(trial), op_id)
    words = subprocess.check_output(f"printf '%s\\n' {written}", shell=True, text=True).splitlines()
    assert "violation partial" in explain(folder / words[2], words[3])


@pytest.mark.parametrize("out", [None, "joined"])
def test_an_id_that_joined_runs_share_is_refused_with_a_command_for_each(tmp_path, two, out):
    folder = write_report(two, out and tmp_path / out).path.parent
    with pytest.raises(InputError, match="an operation of 2 of the runs") as refusal:
        explain(folder, "t1-2")
    commands = [shlex.split(line) for line in str(refusal.value).splitlines()[1:]]
    assert ["violation partial" in explain(Path(c[2]), c[3]) for c in commands] == [False, True]


def test_an_id_that_only_one_joined_run_has_is_found_there(tmp_path):
    other = synthetic.save(tmp_path / "b", [synthetic.trial(2, "2pc", broken=True)])
    write_report([run(tmp_path / "a", 10), other])
    assert "violation partial" in explain(tmp_path / "a", "t2-24")


@pytest.mark.parametrize("released", [True, False])
def test_a_joined_run_that_cannot_be_found_is_not_assumed_to_lack_the_id(two, released):
    summary = write_report(two).summary
    if released:
        for record in summary["runs"]:
            del record["folder"]
        (two[0] / "summary.json").write_text(json.dumps(summary))
    else:
        shutil.rmtree(two[1])
    with pytest.raises(InputError, match="whose folder cannot be found"):
        explain(two[0], "t1-2")


def test_a_setup_in_which_joined_runs_differ_is_named_and_never_shown(tmp_path):
    secret = WORKLOAD.replace("CREATE TABLE t (n int)", "CREATE USER u PASSWORD 'hunter2'")
    report = write_report([run(tmp_path / "a", 10), run(tmp_path / "b", 20, secret)], tmp_path / "joined")
    assert [row[0].text for row in table(report, "workloads").rows] == ["store.a.setup"]
    assert "hunter2" not in "".join(
        path.read_text() for path in report.path.parent.rglob("*") if path.suffix not in ("", ".parquet")
    )

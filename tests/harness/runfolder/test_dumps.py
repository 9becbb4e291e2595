"""Dumps are read once, refused all at once, and stored once."""

import re
import shutil
from pathlib import Path

import pytest

from harness.runfolder.history import trial_folder
from harness.runner import records
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from workloads.errors import InputError
from workloads.loader import load_workload

DUMP = "CREATE TABLE item (n int);\nINSERT INTO item VALUES (31337); -- é\n"
WORKLOAD = """
store.a = { engine = "postgres", setup_file = "a.sql", more_setup = "DELETE FROM item" }
store.b = { engine = "mysql", setup_file = "b.sql" }
params.n = { zipf = [1, 9], skew = 1 }
step = [{ name = "take", store = "a", do = "UPDATE item SET n = :n" }]
"""


def load(path):
    return load_scenario(str(path), catalog=CATALOG)


@pytest.fixture
def source(tmp_path):
    (folder := tmp_path / "source").mkdir()
    (folder / "a.sql").write_text(DUMP)
    (folder / "b.sql").write_text(f"{DUMP}-- the other")
    (folder / "w.toml").write_text(WORKLOAD)
    (folder / "s.toml").write_text('workload = "w.toml"\nsweep."params.n.skew" = [0, 1, 2]')
    return folder


def save(scenario, run):
    records.save_scenario(records.new_folder(run, ""), scenario)
    for number, plan in enumerate(scenario.plans, 1):
        (folder := trial_folder(run, number, plan.protocol)).mkdir(parents=True)
        records.save_start(folder, plan.setting, "t", {})
        records.save_replay(folder, plan, [])


def test_a_sweep_reads_each_file_once(source, monkeypatch):
    read, real = [], Path.read_text
    monkeypatch.setattr(Path, "read_text", lambda path, **how: read.append(path.name) or real(path, **how))
    assert len(load(source / "s.toml").plans) == 6
    assert sorted(read) == ["a.sql", "b.sql", "s.toml", "w.toml"]


def test_each_dump_is_stored_once_and_a_moved_trial_loads_again(source, tmp_path):
    scenario = load(source / "s.toml")
    save(scenario, tmp_path / "run")
    shutil.rmtree(source)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert sum(path.read_text().count("31337") for path in moved.rglob("*.*")) == 2
    for plan, path in zip(scenario.plans, sorted(moved.glob("trials/*/scenario.toml")), strict=True):
        [again] = load(path).plans
        assert again.setting.workload.document == plan.setting.workload.document


def test_recovery_loads_a_trials_workload_without_its_dumps(source, tmp_path):
    scenario = load(source / "s.toml")
    save(scenario, tmp_path / "run")
    shutil.rmtree(tmp_path / "run/dumps")
    workload = load_workload("workload.toml", base=tmp_path / "run/trials/001-2pc", setup=False)
    assert workload.kinds == scenario.plans[0].setting.workload.kinds


def test_a_folder_in_which_nothing_began_is_emptied_of_its_dumps(source, tmp_path):
    records.save_scenario(records.new_folder(tmp_path / "run", ""), load(source / "s.toml"))
    records.release_folder(tmp_path / "run", remove=False)
    assert not list((tmp_path / "run").iterdir())


def test_a_saved_workload_with_its_dumps_inside_is_not_held_to_the_size_limit(source, monkeypatch):
    monkeypatch.setattr("workloads.files.MAX_FILE_BYTES", len(WORKLOAD) - 1)
    with pytest.raises(InputError, match="the limit is"):
        load_workload("w.toml", base=source)
    (source / "start.json").touch()
    assert list(load_workload("w.toml", base=source).stores) == ["a", "b"]


def test_every_refusal_of_every_dump_is_named_at_once(source):
    (source / "a.sql").write_text("CREATE ROLE app;\nSELECT 1;\n\\connect shop\nSELECT 'open")
    (source / "b.sql").write_text(
        "USE shop;\n" + "".join(f"INSERT INTO shop.t VALUES ({n});\n" for n in range(50))
    )
    with pytest.raises(InputError) as refusal:
        load(source / "s.toml")
    places = re.findall(r"(\w\.sql): line (\d+)", str(refusal.value))
    assert places == [("a.sql", "1"), ("a.sql", "3"), ("a.sql", "4"), ("b.sql", "1"), ("b.sql", "2")]
    assert "line 12 and 39 more" in str(refusal.value) and "Fix: " in str(refusal.value)

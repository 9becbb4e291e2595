import json
import random

import pytest

from harness.analysis.reading.saved import open_run, read_operations, read_table
from harness.report import write_report
from harness.runfolder.history import save_run, trial_folder
from harness.runfolder.records import FORMAT, Run
from harness.runfolder.tables import TABLES
from harness.runfolder.trail import read_trail
from tests.harness.analysis.planted import Planted
from workloads.errors import InputError


@pytest.fixture
def trial(tmp_path):
    Planted("2pc").op("t1-1", did="do0 do1").event(1, "committed", "t1-1").save(
        folder := trial_folder(tmp_path, 1, "2pc")
    )
    save_run(tmp_path, Run(command="run", scenario="s", started="", planned_trials=1))
    return folder


def flip(path, bit):
    content = bytearray(path.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    path.write_bytes(content)


@pytest.mark.parametrize("name", TABLES)
def test_a_flipped_bit_is_noticed_wherever_it_is(trial, name):
    path = trial / f"{name}.parquet"
    for bit in random.Random(1).sample(range(8 * path.stat().st_size), 40):
        flip(path, bit)
        with pytest.raises(InputError, match=f"{name}.parquet: .*damaged"):
            read_table(trial, name)
        flip(path, bit)


def test_damage_keeps_the_good_report_and_is_noticed_by_every_reader(trial, tmp_path):
    write_report([tmp_path])
    good = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    flip(trial / "events.parquet", 400)
    for read in (lambda: write_report([tmp_path]), lambda: read_operations(trial, ["t1-1"])):
        with pytest.raises(InputError, match=r"events\.parquet: .*damaged"):
            read()
    assert "damaged" in read_trail(trial).damage[0]
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == good


def test_a_later_format_is_refused(trial, tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(InputError, match="format is 3, and this indoubt reads formats up to 2"):
        open_run(tmp_path)

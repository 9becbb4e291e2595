"""The key load.replay, and the arrivals that it gives."""

import json

import pytest

from harness.runner.matrix import crash_scenario
from workloads.errors import InputError
from workloads.schedule import Draw, replayed

LOG = "at,shopper,secret\n10:00:04.000,003,x\n10:00:00.500,001,y\n10:00:00.750,,z\n"
REPLAY = """
workload = "card-checkout"
params.shopper = { column = "Shopper" }
load.replay = { file = "log.csv", time = "at", speed = 2 }
"""
ITEMS = 'params.basket.each.book = { column = "shopper" }\n'
GROUPED = REPLAY.replace("speed = 2", 'group_by = "secret"') + ITEMS


@pytest.fixture(autouse=True)
def log(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)


def test_each_row_is_an_operation_at_its_time(scenario_of):
    setting = scenario_of(REPLAY).plans[0].setting
    load = setting.load
    assert (load.warmup_s, load.duration_s) == (0, 1.751)
    found = replayed(setting.workload, seed=1, speed=load.speed, seconds=load.duration_s, prefix="t")
    assert [(each.at_s, each.params["shopper"]) for each in found] == [
        (0, "001"),
        (0.125, None),
        (1.75, "003"),
    ]


def test_a_crash_matrix_goes_round_the_rows_at_its_own_pace(scenario_of):
    setting = crash_scenario(scenario_of(REPLAY), ["after-undo-commit"]).plans[0].setting
    draw = Draw(setting.workload, 1, "t")
    assert setting.load.speed is None
    assert [draw.at(seq)[1]["shopper"] for seq in range(4)] == ["001", None, "003", "001"]


def test_a_rate_on_the_command_line_keeps_the_values(scenario_of):
    setting = scenario_of(REPLAY, "load.rate=7").plans[0].setting
    assert (setting.load.rate_per_s, setting.load.speed) == (7, None)
    assert set(setting.workload.recording.columns) == {"at", "shopper"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (REPLAY + "load.rate = 5", "not both"),
        (REPLAY.replace("log.csv", "gone.csv"), "load.replay.file: .*gone.csv: cannot be read"),
        (REPLAY.replace('"Shopper"', '"buyer"'), "log.csv: line 1: .*buyer"),
        (REPLAY.replace("speed = 2", "speed = 0"), "load.replay.speed"),
        (REPLAY.partition("load.replay")[0], "load.replay: is missing.*params.shopper"),
        (REPLAY + 'load.warmup = "5s"', "no row falls"),
        (
            REPLAY.replace('"at"', '["a", "b", "c"]'),
            "load.replay.time: must be the name of a column, or of two",
        ),
        (REPLAY + ITEMS, "load.replay.group_by: is missing, and the items of"),
        (GROUPED + "params.basket.count = 2", "params.basket.count: an item takes a column"),
        (GROUPED.replace('"secret" }', '"order" }', 1), 'log.csv: line 1: unknown column "order"'),
    ],
)
def test_a_mistake_names_its_key(scenario_of, text, words):
    with pytest.raises(InputError, match=words):
        scenario_of(text)


def test_a_groups_rows_are_the_items_of_a_list(scenario_of, tmp_path):
    (tmp_path / "log.csv").write_text("at,shopper,secret\n1:00:00,,x\n,7,x\n1:00:01,9,y\n,8,x\n")
    draw = Draw(scenario_of(GROUPED).plans[0].setting.workload, 1, "t")
    drawn = [draw.at(seq)[1] for seq in range(3)]
    assert [[item["book"] for item in json.loads(each["basket"])] for each in drawn] == [
        ["7", "8"],
        ["9"],
        ["7", "8"],
    ]
    assert [each["shopper"] for each in drawn] == ["7", "9", "7"]
    (tmp_path / "log.csv").write_text("at,shopper,secret\n1:00:00,1,y\n" + "1:00:01,1,x\n" * 1001)
    with pytest.raises(InputError, match="line 3: begins a group of 1,001 rows"):
        scenario_of(GROUPED)

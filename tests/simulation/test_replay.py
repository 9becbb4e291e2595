"""A seed gives the same events every time."""

import os
import subprocess
import sys
from pathlib import Path

from tests.simulation.__main__ import replay
from tests.simulation.schedule import draw, protocol_of
from tests.simulation.story import digest
from tests.simulation.world import simulate

SEEDS = 16
PROGRAM = f"""
from tests.simulation.schedule import draw, protocol_of
from tests.simulation.story import digest
from tests.simulation.world import simulate

for seed in range({SEEDS}):
    print(digest(simulate(draw(protocol_of(seed), seed))))
"""


def test_a_seed_replays_exactly_in_another_process_and_after_other_seeds():
    hashing = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    other = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": hashing},
        capture_output=True,
        text=True,
        check=True,
    )
    backwards = [digest(simulate(draw(protocol_of(seed), seed))) for seed in reversed(range(SEEDS))]
    assert other.stdout.split() == backwards[::-1]
    assert len(set(backwards)) == SEEDS


def test_a_replay_shows_the_faults_and_the_finding(capsys):
    assert replay(0, "2pc") == []
    printed = capsys.readouterr().out
    assert " FAULT " in printed
    assert printed.endswith("consistent\n")

"""A seed gives the same events every time."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from tests.simulation.__main__ import replay
from tests.simulation.schedule import protocol_of
from tests.simulation.story import timeline
from tests.simulation.world import simulate

SEEDS = 16


def digest(seed):
    return hashlib.sha256("\n".join(timeline(simulate(protocol_of(seed), seed))).encode()).hexdigest()


def test_a_seed_replays_exactly_in_another_process_and_after_other_seeds():
    program = f"from tests.simulation.test_replay import digest; print(*map(digest, range({SEEDS})))"
    hashing = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    other = subprocess.run(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": hashing},
        capture_output=True,
        text=True,
        check=True,
    )
    backwards = [digest(seed) for seed in reversed(range(SEEDS))]
    assert other.stdout.split() == backwards[::-1]
    assert len(set(backwards)) == SEEDS


def test_a_replay_shows_the_faults_and_the_finding(capsys):
    assert replay(0, "2pc") == []
    printed = capsys.readouterr().out
    assert " FAULT " in printed
    assert printed.endswith("consistent\n")

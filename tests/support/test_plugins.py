"""The suite's own promises: a hang is explained, a skip is named, and CI skips nothing."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support import warm

SAMPLE = """
import asyncio, pytest, signal

async def the_broker_to_return():
    signal.setitimer(signal.ITIMER_REAL, 0.2)  # the test's time runs out here, however slow its setup
    await asyncio.Event().wait()

@pytest.mark.timeout(600)
async def test_hangs():
    await the_broker_to_return()

@pytest.mark.needs("pgbouncer")
def test_pooled():
    assert False
"""


def run(folder, **env):
    (folder / "test_sample.py").write_text(SAMPLE)
    (folder / "conftest.py").write_text(
        "import tests.support.needs\ntests.support.needs.program = lambda name: None\n"
    )
    plugins = ["pytest_asyncio.plugin", "pytest_timeout", "tests.support.needs", "tests.support.hanging"]
    words = [sys.executable, "-m", "pytest", "--asyncio-mode=auto", *(f"-p{name}" for name in plugins)]
    ours = {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(words, cwd=folder, env=os.environ | ours | env, text=True, capture_output=True)
    return done.stdout


def test_a_hang_says_what_it_waited_for_and_a_skip_what_is_missing(tmp_path):
    output = run(tmp_path, CI="")
    assert "in the_broker_to_return" in output.partition("- waiting -")[2]
    assert "test_sample.py::test_pooled: Skipped: pgbouncer is not installed" in output


def test_a_skip_fails_in_ci(tmp_path):
    output = run(tmp_path, CI="true")
    assert "CI skips nothing" in output
    assert "skipped" not in output.splitlines()[-1]


def test_commands_run_warm_in_the_suites_own_environment():
    assert warm.can_run(os.environ)

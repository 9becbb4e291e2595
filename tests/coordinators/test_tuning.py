"""No setting may hurt one protocol without a word."""

import pytest

from harness.runfolder.history import load_trial, trial_folders
from tests.support.running import indoubt, urls

SLOW = """workload = "transfer"
protocols = ["2pc"]
coordinators = 2
step.credit.delay = "1500ms"
load = { rate = 4, warmup = "0s", duration = "1s", timeout = "6s", retries = 5 }
"""


@pytest.fixture
def run(servers, tmp_path):
    def run(text, *sets):
        (tmp_path / "scenario.toml").write_text(text)
        done = indoubt("run", tmp_path / "scenario.toml", out=tmp_path / "out", env=urls(servers), sets=sets)
        return [load_trial(folder) for folder in trial_folders(done.folder)]

    return run


def test_a_client_waits_for_a_coordinator_that_is_only_slow(run):
    # The client's patience is a sixth of its timeout, and a probe has half of that to be answered.
    (history,) = run(SLOW, "load.timeout=30s", "step.credit.delay=5500ms")
    assert set(history.clients["outcome"]) == {"committed"} and not history.clients["resends"].any()
    assert not history.trial.caveats


def test_a_client_leaves_a_coordinator_that_is_silent(run):
    pause = 'fault = [{ kind = "pause", target = "coordinator", at = 0 }]'
    (history,) = run(SLOW + pause, "step.credit.delay=0", "load.duration=3s")
    assert "committed" in set(history.clients.query("resends > 0")["outcome"])


def test_a_pool_or_a_lease_that_holds_back_2pc_alone_is_saved_with_its_trial(run):
    sets = "tuning.pool_size=1", "tuning.lease=50ms", "step.credit.delay=600ms", 'protocols=["2pc", "saga"]'
    two_phase, saga = (history.trial for history in run(SLOW, *sets))
    pool, lease = two_phase.caveats
    assert "Raise tuning.pool_size above 2" in pool.text and "Raise tuning.lease to 100ms" in lease.text
    assert (pool.unfair, lease.unfair, pool.protocols, saga.caveats) == (True, True, ["2pc"], [])

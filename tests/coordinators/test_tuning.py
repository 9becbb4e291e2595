"""No setting may hurt one protocol without a word."""

from harness.runner import records
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.support.running import indoubt, urls

PAIR = """workload = "transfer"
coordinators = 2
load = { rate = 4, warmup = "0s", duration = "3s", timeout = "6s", retries = 5 }
"""


def test_a_client_leaves_a_coordinator_that_is_silent(servers, tmp_path):
    (tmp_path / "s.toml").write_text(PAIR + 'fault = [{ kind = "pause", target = "coordinator", at = 0 }]')
    done = indoubt("run", tmp_path / "s.toml", "--protocol=2pc", out=tmp_path / "out", env=urls(servers))
    assert "committed" in set(done.histories[0].clients.query("resends > 0")["outcome"])


def test_a_pool_or_a_lease_that_holds_back_2pc_alone_is_in_its_trials_record(tmp_path):
    def caveats(*sets):
        (tmp_path / "s.toml").write_text(PAIR + 'step.credit.delay = "600ms"')
        plans = load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG, sets=sets).plans
        return [records.describe(plan, 1).caveats for plan in plans]

    assert caveats() == [[], []]
    (pool, lease), of_the_saga = caveats("tuning.pool_size=1", "tuning.lease=50ms")
    assert "Raise tuning.pool_size above 2" in pool.text and "Raise tuning.lease to 100ms" in lease.text
    assert (pool.unfair, lease.unfair, pool.protocols, of_the_saga) == (True, True, ["2pc"], [])

"""A wait that a scenario injects shows in its own part of the reply time. Only lower bounds are asserted."""

import pytest

from tests.support.running import PATIENT

CASES = """protocols = ["2pc", "saga-direct"]
params.target = { uniform = [1, 100] }
step.debit.key = "bank/{source}"

[[case]]
name = "far"
load = { rate = 3, duration = "2s" }
network.rtt = "100ms"
tuning.batch_commits = false

[[case]]
name = "far, batched"
load = { rate = 3, duration = "2s" }
network.rtt = "100ms"

[[case]]
name = "slow step"
load.rate = 3
step.credit.delay = "300ms"

[[case]]
name = "hot row"
protocols = ["2pc"]
load.rate = 15
params.source = { uniform = [1, 1] }
step.credit.delay = "200ms"
tuning = { lock_timeout = "30s", call_timeout = "40s" }
"""


async def test_a_round_trip_a_delay_and_a_lock_wait_each_land_in_their_part(run):
    done = await run(CASES, sets=PATIENT)
    assert done.status == 0, done.output
    trials = {(trial["settings"]["case"], trial["protocol"]): trial for trial in done.trials}
    parts = {key: trial["time_split"]["typical"]["parts_ms"] for key, trial in trials.items()}
    for key, trial in trials.items():
        assert sum(parts[key].values()) == pytest.approx(trial["time_split"]["typical"]["reply_ms"], abs=0.01)
        assert trial["time_split"]["slow"]["reply_ms"] == pytest.approx(trial["reply_ms"]["max"], abs=0.01)

    assert min(parts["far", "2pc"][part] for part in ("prepare", "commit")) >= 100
    assert min(parts["far", "2pc"]["steps"], parts["far", "saga-direct"]["commit"]) >= 200
    assert parts["far", "saga-direct"]["prepare"] == 0

    assert parts["far, batched", "2pc"]["commit"] >= 100
    for protocol in ("2pc", "saga-direct"):
        trips = [
            trials[case, protocol]["time_split"]["typical"]["round_trips"] for case in ("far, batched", "far")
        ]
        assert trips == {"2pc": [4, 5], "saga-direct": [4, 6]}[protocol]  # with the log's
        assert parts["far, batched", protocol]["steps"] >= 200
        assert parts["slow step", protocol]["steps"] >= 300
    assert trials["slow step", "2pc"]["locked_ms"]["p50"] >= 300

    hot = trials["hot row", "2pc"]
    assert max(parts["hot row", "2pc"], key=parts["hot row", "2pc"].get) == "lock_wait"
    assert (hot["hottest_key"]["key"], hot["hottest_key"]["share"]) == ("bank/1", 1)
    assert hot["hottest_key"]["ceiling_per_s"] <= 1000 / 200

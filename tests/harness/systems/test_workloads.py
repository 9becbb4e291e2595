"""What a workload asks is what every protocol does, from the load down to the servers."""

import json
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

from tests.support.running import indoubt, urls
from workloads.loader import load_workload
from workloads.schedule import Draw

HERE = Path(__file__).parent
PEERS = ["sqlalchemy", "dbos"]
PROTOCOLS = ["2pc", "saga", "choreography", *PEERS]
COUNT = 20
SCENARIO = f"""
seed = 7
reader.rate = 0
load = {{ rate = {COUNT}, warmup = 0, duration = 1, timeout = 60 }}
tuning = {{ retry_budget = 60, call_timeout = 30 }}

[[case]]
name = "kinds"
workload = "{HERE / "peers.toml"}"
protocols = {PEERS}
network.rtt = "1ms"

[[case]]
name = "values"
workload = "w.toml"
protocols = {PROTOCOLS}
"""


@pytest.fixture(scope="module")
def drawn():
    draw = Draw(load_workload("same_values.toml", base=HERE), 7, "")
    return [draw.at(seq)[1] for seq in range(COUNT)]


@pytest.fixture(scope="module")
def done(servers, drawn, tmp_path_factory):
    """One run, since each pays for importing the peers' libraries."""
    folder = tmp_path_factory.mktemp("workloads")
    sold = [
        (params["id"], Decimal(params["fee"]) + item["price"])
        for params in drawn
        if not params["refuse"]
        for item in json.loads(params["lines"], parse_float=Decimal)
    ]
    ids, amounts = zip(*sold, strict=True)
    text = (HERE / "same_values.toml").read_text()
    (folder / "w.toml").write_text(text.replace("TOTAL", str(sum(amounts))).replace("FIRST", min(ids)))
    (folder / "s.toml").write_text(SCENARIO)
    done = indoubt("run", folder / "s.toml", out=folder / "run", env=urls(servers), checked=True)
    assert done.status == 0, done.output
    return done


def of_case(done, name):
    """Its trials by protocol, and their operations."""
    trials = {trial["protocol"]: trial for trial in done.trials if trial["settings"]["case"] == name}
    assert {trial["verdict"] for trial in trials.values()} == {"consistent"}
    operations = pd.read_parquet(done.folder / "operations.parquet")
    return trials, operations[operations["trial"].isin([trial["number"] for trial in trials.values()])]


def test_the_peers_do_all_that_a_workload_asks_through_the_proxy(done, servers):
    trials, operations = of_case(done, "kinds")
    assert list(trials) == PEERS
    for _, own in operations.groupby("protocol", observed=True):
        assert own["transaction"].nunique() == 7
        assert list(own["outcome"]) == [kind.split()[0] for kind in own["transaction"]]
        assert set(own[own["outcome"] == "aborted"]["reason"]) == {"slow timed out"}
    assert trials["sqlalchemy"]["in_doubt_ms"]["count"] >= trials["sqlalchemy"]["applied"] > 0
    assert trials["dbos"]["in_doubt_ms"] is None
    assert all(trial["exposed_ms"]["count"] >= trial["applied"] for trial in trials.values())
    assert set(PEERS) <= done.summary["versions"].keys()
    saved = b"".join(path.read_bytes() for path in done.folder.rglob("*") if path.is_file())
    assert not any(server.address.password.encode() in saved for server in servers.values())


def test_every_protocol_applies_exactly_what_was_drawn_and_serializes_it_with_no_failure(done, drawn):
    trials, operations = of_case(done, "values")
    refused = sum(params["refuse"] and params["lines"] != "[]" for params in drawn)
    found = {name: (trial["applied"], trial["serialization_failures"]) for name, trial in trials.items()}
    assert refused > 0 and found == dict.fromkeys(PROTOCOLS, (COUNT - refused, 0))
    delays_ms = [1000 * drawn[int(op_id.rpartition("-")[2])]["#delay book"] for op_id in operations["op_id"]]
    # The longest possible delay outlasts the client's timeout, so no answer came after that one.
    assert max(delays_ms) > 100 and (operations["reply_ms"] >= delays_ms).all()

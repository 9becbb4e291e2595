"""A recorded log in a whole run, and that run again without the log."""

import json

import pandas as pd

from tests.support.running import indoubt, url, urls

LOG = "Orders\nAt;Shopper;Postage;Card\n" + "".join(
    f"02.03.2026 12:00:0{n // 4},{250 * (n % 4):03d};00{n};{n},10;4111-{n}\n" for n in reversed(range(8))
)
SCENARIO = """
workload = "card-checkout"
protocols = ["2pc", "saga-direct"]
store.cards.api = { latency = "5ms", lost_replies = 0 }
reader.rate = 0
tuning.retry_budget = "2m"
load.timeout = "3m"
params.shopper = { column = "shopper" }
params.postage = { column = "postage" }
load.replay = { file = "orders.csv", time = "at", speed = 2 }
"""


def sent(folder):
    clients = pd.read_parquet(folder / "clients.parquet").sort_values("scheduled_s")
    params = [{**json.loads(text), "op_id": None} for text in clients["params"]]
    return list(clients["scheduled_s"].round(3)), params


def test_every_protocol_gets_the_logs_rows_and_a_saved_run_needs_no_log(tmp_path, servers):
    (tmp_path / "orders.csv").write_text(LOG)
    (tmp_path / "s.toml").write_text(SCENARIO)
    env = urls(servers) | {"INDOUBT_SERVER_CARDS_API_DB_URL": url(servers["log"])}
    done = indoubt("run", tmp_path / "s.toml", out=tmp_path / "run", env=env, checked=True)
    assert done.verdicts == {"2pc": "consistent", "saga-direct": "consistent"}, done.output
    assert "orders.csv" in (done.folder / "decision.md").read_text()
    times, params = sent(done.folder / "trials/001-2pc")
    assert times == [n / 8 for n in range(8)]
    assert [(each["shopper"], each["postage"]) for each in params] == [
        (f"00{n}", f"{n}.10") for n in range(8)
    ]
    assert sent(done.folder / "trials/002-saga-direct") == (times, params)
    assert not any(b"4111-" in path.read_bytes() for path in done.folder.rglob("*") if path.is_file())

    (tmp_path / "orders.csv").unlink()
    moved = done.folder.rename(tmp_path / "moved")
    for number, scenario in enumerate([moved / "scenario.toml", moved / "trials/001-2pc/scenario.toml"]):
        again = indoubt("run", scenario, "--protocol", "2pc", out=tmp_path / f"again{number}", env=env)
        assert again.verdicts == {"2pc": "consistent"}, again.output
        assert sent(again.folder / "trials/001-2pc") == (times, params)

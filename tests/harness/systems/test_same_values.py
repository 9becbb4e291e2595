"""Every protocol gets the same decimals, UUIDs, lists and delays, from the load down to the servers."""

import asyncio
import json
from decimal import Decimal

import pandas as pd

from tests.support.running import indoubt, urls
from workloads.schedule import Draw

PROTOCOLS = ["2pc", "saga", "choreography", "sqlalchemy", "dbos"]
COUNT = 20
SCENARIO = f"""
workload = "w.toml"
protocols = {PROTOCOLS}
seed = 7
reader.rate = 0
load = {{ rate = {COUNT}, warmup = 0, duration = 1, timeout = 60 }}
tuning = {{ retry_budget = 60, call_timeout = 30 }}
"""
WORKLOAD = """
[store.shop]
engine = "postgres"
setup = "CREATE TABLE sold (id uuid, amount numeric)"

[store.books]
engine = "mysql"
setup = "CREATE TABLE sold (id char(36), amount decimal(30, 2))"

[params]
id = { uuid = true }
fee = { uniform = [100_000_000_000_000_000, 900_000_000_000_000_000], decimals = 2 }
refuse = { chance = 0.3 }
lines = { each.price = { uniform = [0, 9], decimals = 2 }, count = [0, 3] }

[[step]]
name = "sell"
store = "shop"
for_each = "lines"
do = "INSERT INTO sold VALUES (:id, :price + :fee) RETURNING amount"
undo = "INSERT INTO sold VALUES (:id, -:amount)"

[[step]]
name = "book"
store = "books"
for_each = "lines"
delay = { p50 = "5ms", p99 = "2s" }
do = "INSERT INTO sold SELECT :id, :price + :fee WHERE :refuse = 0 AND :amount = :price + :fee"
rows = 1

[[invariant]]
name = "the stores hold what was drawn"
empty.shop = "SELECT 1 FROM sold HAVING sum(amount) <> TOTAL"
empty.books = "SELECT 1 FROM sold HAVING sum(amount) <> TOTAL OR min(id) <> 'FIRST'"
"""


async def test_every_protocol_applies_exactly_what_was_drawn(tmp_path, servers, workload_of):
    draw = Draw(workload_of(WORKLOAD), 7, "")
    drawn = [draw.at(seq)[1] for seq in range(COUNT)]
    sold = [
        (params["id"], Decimal(params["fee"]) + item["price"])
        for params in drawn
        if not params["refuse"]
        for item in json.loads(params["lines"], parse_float=Decimal)
    ]
    ids, amounts = zip(*sold, strict=True)
    workload_of(WORKLOAD.replace("TOTAL", str(sum(amounts))).replace("FIRST", min(ids)))
    (tmp_path / "s.toml").write_text(SCENARIO)
    words = "run", tmp_path / "s.toml"
    done = await asyncio.to_thread(indoubt, *words, out=tmp_path / "run", env=urls(servers))

    assert (done.status, done.verdicts) == (0, dict.fromkeys(PROTOCOLS, "consistent")), done.output
    refused = sum(params["refuse"] and params["lines"] != "[]" for params in drawn)
    assert refused > 0 and {trial["applied"] for trial in done.trials} == {COUNT - refused}
    operations = pd.read_parquet(done.folder / "operations.parquet")
    delays_ms = [1000 * drawn[int(op_id.rpartition("-")[2])]["#delay book"] for op_id in operations["op_id"]]
    # The longest possible delay outlasts the client's timeout, so no answer came after that one.
    assert max(delays_ms) > 100 and (operations["reply_ms"] >= delays_ms).all()

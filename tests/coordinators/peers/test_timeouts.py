"""A peer gives up a slow statement."""

import pandas as pd

from tests.support.peers import run

STORES = """
store.bank = { engine = "postgres", setup = "CREATE TABLE entry (id text)" }
store.shop = { engine = "mysql", setup = "CREATE TABLE entry (id text)" }
"""
TRANSACTION = """
[[transaction]]
name = "{name}"

[[transaction.step]]
name = "debit"
store = "{first}"
do = "INSERT INTO entry VALUES (:op_id)"
undo = "DELETE FROM entry WHERE id = :op_id"

[[transaction.step]]
name = "sell"
store = "{second}"
do = ["{statement}", "INSERT INTO entry VALUES (:op_id)"]
timeout = "{timeout}"
"""
LONG = "CASE WHEN :op_id LIKE 't%' THEN 600 ELSE 0 END"  # in a trial, and not in the checks before it
KINDS = [
    {
        "name": "slow 1",
        "first": "shop",
        "second": "bank",
        "statement": f"SELECT pg_sleep({LONG})",
        "timeout": "300ms",
    },
    {
        "name": "slow 2",
        "first": "bank",
        "second": "shop",
        "statement": f"SELECT sleep({LONG})",
        "timeout": "300ms",
    },
    {"name": "quick", "first": "bank", "second": "shop", "statement": "SELECT 1", "timeout": "30s"},
]


async def test_a_statement_that_outlasts_its_timeout_is_aborted(tmp_path, servers):
    (tmp_path / "workload.toml").write_text(STORES + "".join(TRANSACTION.format(**kind) for kind in KINDS))
    done = await run(
        tmp_path, servers, 'workload = "workload.toml"\nprotocols = ["sqlalchemy", "dbos"]', "run"
    )

    assert done.verdicts == {"sqlalchemy": "consistent", "dbos": "consistent"}, done.output
    for _, own in pd.read_parquet(done.folder / "operations.parquet").groupby("protocol", observed=True):
        assert set(zip(own["transaction"], own["outcome"], own["reason"].fillna(""), strict=True)) == {
            ("slow 1", "aborted", "sell timed out"),
            ("slow 2", "aborted", "sell timed out"),
            ("quick", "committed", ""),
        }

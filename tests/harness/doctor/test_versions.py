"""Whole runs on servers that the harness did not start, beside other people's work."""

from contextlib import asynccontextmanager
from urllib.parse import quote

import pandas as pd

from tests.support.outside import ODD_PASSWORD, TOTAL

SCENARIO = """
workload = "transfer"
load = { rate = 10, warmup = 0, duration = "600ms", timeout = "1m" }
tuning.retry_budget = "1m"
network.rtt = "1ms"  # so that TLS goes through the proxy
fault = [{ kind = "kill", target = "coordinator", point = "half-done", at = "200ms", for = "100ms" }]
"""
# The second is what a branch of another run looks like.
FOREIGN = {"theirs", "indoubt_00000000:1a2b3c4d-19b56f00000-1:0"}


@asynccontextmanager
async def neighbours(outside):
    await outside.ask("mysql", "CREATE DATABASE theirs")
    tables = {"postgres": "theirs", "mysql": "theirs.theirs"}
    for role, table in tables.items():
        await outside.ask(role, f"CREATE TABLE {table} (n int)")
    for xid in FOREIGN:
        await outside.ask("postgres", f"BEGIN; INSERT INTO theirs VALUES (1); PREPARE TRANSACTION '{xid}'")
        branch = "XA START {0}; INSERT INTO theirs.theirs VALUES (1); XA END {0}; XA PREPARE {0}"
        await outside.ask("mysql", branch.format(f"'{xid}'"))
    try:
        yield
    finally:
        for xid in FOREIGN:  # each fails if its branch was touched
            await outside.ask("postgres", f"COMMIT PREPARED '{xid}'")
            await outside.ask("mysql", f"XA COMMIT '{xid}'")
        for role, table in tables.items():
            assert await outside.ask(role, f"SELECT count(*) FROM {table}") == [(2,)]
            await outside.ask(role, f"DROP TABLE {table}")
        await outside.ask("mysql", "DROP DATABASE theirs")


async def run(outside, tmp_path, *words):
    (tmp_path / "kill.toml").write_text(SCENARIO)
    done = await outside.indoubt("run", tmp_path / "kill.toml", *words, out=tmp_path / "run", checked=True)
    assert done.status == 0, done.output
    assert done.verdicts == {"2pc": "consistent", "saga": "consistent"}
    assert all(trial["faults"][0]["fired"] and trial["applied"] for trial in done.trials)
    return done


def everything_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    tables = [pd.read_parquet(path).to_csv() for path in files if path.suffix == ".parquet"]
    return "".join([*(path.read_text(errors="replace") for path in files), *tables])


async def test_the_oldest_servers_with_tls_and_plain_accounts(old, tmp_path):
    async with neighbours(old):
        done = await run(old, tmp_path)
    versions = done.summary["versions"]
    assert (versions["postgres"][:3], versions["log"][:3], versions["mysql"][:4]) == ("15.", "15.", "8.4.")
    assert await old.left(done.folder) == (set(), set())
    written = done.output + everything_in(done.folder)
    for secret in (
        ODD_PASSWORD[:8],
        quote(ODD_PASSWORD[:8], safe=""),
        old.servers["broker"].address.password,
    ):
        assert secret not in written


async def test_the_newest_servers_kept_and_then_dropped(new, tmp_path):
    async with neighbours(new):
        done = await run(new, tmp_path, "--keep")
        databases, prepared = await new.left(done.folder)
        assert (len(databases), prepared, await new.money(done.folder)) == (6, set(), TOTAL)
        recovered = await new.indoubt("recover", done.folder, "--apply", "--drop")
    assert (done.summary["versions"]["postgres"][:3], done.summary["versions"]["mysql"][:2]) == ("18.", "9.")
    assert (recovered.status, recovered.output.count('"money is conserved" holds')) == (0, 2)
    assert await new.left(done.folder) == (set(), set())

"""A run that is cut short leaves the user's servers as it found them."""

import asyncio
import json
import signal
import sys

from harness.engines.databases import create_database, drop_database
from harness.engines.options import ServerOptions
from tests.support.outside import TOTAL, stuck_at
from tests.support.servers import open_servers
from tests.support.waiting import stopped

# Pauses or resumes a PostgreSQL, each of whose sessions is a process.
SIGNAL_TREE = """
import contextlib, psutil, sys
server = psutil.Process(int(sys.argv[1]))
getattr(server, sys.argv[2])()
for child in server.children():
    with contextlib.suppress(psutil.NoSuchProcess):
        getattr(child, sys.argv[2])()
"""
TWO_ENDINGS = """
workload = "transfer"
protocols = ["2pc"]
load = {{ rate = 20, warmup = 0, duration = "10m" }}
commands.mysql = {{ pause = ["false"], resume = ["true"] }}
commands.postgres = {{ pause = {pause}, resume = {resume} }}
[[case]]
name = "its command fails"
fault = [{{ kind = "pause", target = "mysql", point = "half-done" }}]
[[case]]
name = "cut short"
fault = [{{ kind = "pause", target = "postgres", point = "half-done" }}]
"""


async def test_a_trial_that_fails_and_then_ctrl_c_while_a_server_is_paused(old, tmp_path):
    postgres = old.servers["postgres"]
    words = [sys.executable, "-c", SIGNAL_TREE, str(postgres.process.pid)]
    scenario = TWO_ENDINGS.format(
        pause=json.dumps([*words, "suspend"]), resume=json.dumps([*words, "resume"])
    )
    try:
        async with old.started(tmp_path, scenario) as run:
            await run.until(lambda: stopped(postgres.process))
            assert await run.end(signal.SIGINT) == 3
        assert not stopped(postgres.process)
    finally:
        await postgres.resume()
    assert "commands.mysql.pause ended with status 1" in run.output and "interrupted" in run.output
    assert await old.left(run.folder) == (set(), set()), run.output
    assert len(json.loads((run.folder / "summary.json").read_text())["trials"]) == 1
    assert (run.folder / "report.html").exists()


async def test_sigterm_with_keep_leaves_the_data_whole_and_nothing_prepared(old, tmp_path):
    async with old.started(tmp_path, stuck_at("half-done", "2pc"), "--keep") as run:
        await run.until_held()
        refused = await old.indoubt("recover", run.folder, "--apply")
        assert (refused.status, "in use by its run" in refused.output) == (3, True)
        assert (await old.left(run.folder))[1]
        assert await run.end(signal.SIGTERM) == 3
    databases, prepared = await old.left(run.folder)
    assert (len(databases), prepared, await old.money(run.folder)) == (3, set(), TOTAL)


async def test_a_plain_role_drops_a_database_that_is_being_vacuumed(new, supervisor, tmp_path):
    slow = "autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1"
    fill = [f"CREATE TABLE busy (n int) WITH ({slow})", "INSERT INTO busy SELECT generate_series(1, 50000)"]
    vacuuming = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'autovacuum%public.busy'"

    async def alter(change):
        await new.ask("postgres", f"ALTER SYSTEM {change}")
        await new.ask("postgres", "SELECT pg_reload_conf()")

    await new.ask("postgres", "CREATE ROLE owner LOGIN CREATEDB PASSWORD 'owner'")
    new.log_in("postgres", "owner", "owner", "")
    options = ServerOptions({"postgres": new.env["INDOUBT_POSTGRES_URL"]})
    await alter("SET autovacuum_naptime = 1")
    try:
        async with open_servers(["postgres"], options, supervisor, tmp_path) as opened:
            await create_database(opened["postgres"], "indoubt_busy", (), fill, where="")
            while not await new.ask("postgres", vacuuming):
                await asyncio.sleep(0.05)
            await drop_database(opened["postgres"], "indoubt_busy")
    finally:
        await alter("RESET autovacuum_naptime")
    await new.ask("postgres", "DROP ROLE owner")  # it fails while the role owns a database

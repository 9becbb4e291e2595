"""What a run reports, checked against what the test itself reads from the servers."""

import asyncio
import json
from collections import Counter
from dataclasses import replace

from harness.engines.databases import drop_database
from harness.runfolder.history import load_trial, trial_folders
from tests.support.running import PATIENT
from tests.support.servers import query
from tests.support.waiting import until


async def test_balances_are_exactly_what_clients_were_told(run, servers):
    done = await run(
        'protocols = ["2pc", "saga", "saga-direct", "choreography", "dual-write"]',
        "--keep",
        sets=["params.target.uniform=[121, 200]", "load.rate=20", "load.duration=600ms", *PATIENT],
    )
    assert done.status == 0, done.output
    assert set(done.verdicts.values()) == {"consistent"}
    for folder in trial_folders(done.folder):
        history = load_trial(folder)
        assert set(history.clients["outcome"]) == {"committed", "rejected"}
        debits, credits = Counter(), Counter()
        for params in map(json.loads, history.clients.query("outcome == 'committed'")["params"]):
            debits[params["source"]] += params["amount"]
            credits[params["target"]] += params["amount"]
        for store, engine, sql, expected in (
            ("bank", "postgres", "SELECT id, 100000 - balance FROM account WHERE balance <> 100000", debits),
            ("wallets", "mysql", "SELECT id, balance FROM wallet WHERE balance <> 0", credits),
        ):
            name = history.trial.databases[store]
            assert dict(await query(replace(servers[engine].address, database=name), engine, sql)) == expected
            await drop_database(servers[engine], name)
        await drop_database(servers["log"], name.removesuffix("_wallets"))


async def test_in_doubt_time_matches_the_servers_own_lists(drive, wallet, servers):
    lists = {"postgres": "SELECT gid FROM pg_prepared_xacts", "mysql": "XA RECOVER"}
    async with drive(wallet, "2pc", "params.target.uniform=[1, 100]") as run:

        async def listed():
            found = [await query(servers[engine].address, engine, sql) for engine, sql in lists.items()]
            return [run.trial.deployment.databases.namespace in repr(rows) for rows in found]

        async def is_unlisted():
            return not any(await listed())

        unlisted_s = run.trial.now_s()
        await run.strike("kill", "coordinator", "after-log-commit")
        assert await listed() == [True, True]
        first_s = run.trial.now_s()
        await asyncio.sleep(1)  # the time that is to be measured
        last_s = run.trial.now_s()
        assert await listed() == [True, True]
        await run.heal()
        await until(is_unlisted)
    assert run.summary["verdict"] == "consistent"
    assert (
        last_s - first_s <= run.summary["in_doubt_ms"]["max"] / 1000 <= run.history.trial.end_s - unlisted_s
    )

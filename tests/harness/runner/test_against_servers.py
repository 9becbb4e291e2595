"""What a run reports, checked against what the test itself reads from the servers."""

import asyncio
import json
import time
from collections import Counter
from dataclasses import replace

from harness.engines.databases import drop_database
from harness.runfolder.history import load_trial, trial_folders
from tests.support.running import PATIENT
from tests.support.servers import query


async def test_balances_are_exactly_what_clients_were_told(run, servers):
    done = await run(
        'protocols = ["2pc", "saga", "saga-direct", "choreography", "dual-write"]',
        "--keep",
        sets=["load.duration=1s", *PATIENT],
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


async def test_in_doubt_time_matches_the_servers_own_lists(run, servers):
    lists = {"postgres": "SELECT gid FROM pg_prepared_xacts", "mysql": "XA RECOVER"}
    scans = {engine: [] for engine in lists}  # began, ended, attempts

    async def watch(engine):
        while True:
            began = time.monotonic()
            rows = await query(servers[engine].address, engine, lists[engine])
            xids = [row[-1].decode() if isinstance(row[-1], bytes) else row[-1] for row in rows]
            scans[engine].append((began, time.monotonic(), {xid.split(":")[1] for xid in xids}))
            await asyncio.sleep(0.03)

    watchers = [asyncio.create_task(watch(engine)) for engine in lists]
    try:
        done = await run(
            """protocols = ["2pc"]
            fault = [{ kind = "kill", target = "coordinator", point = "after-log-commit", for = "1.5s" }]""",
            sets=["load.duration=3s"],
        )
    finally:
        for watcher in watchers:
            watcher.cancel()
    assert done.verdicts == {"2pc": "consistent"}, done.output

    longest_ms = {"at least": 0, "at most": 0}
    for attempt in set().union(*(attempts for _, _, attempts in scans["postgres"])):
        surely, possibly = [], []
        for seen in scans.values():
            if hits := [n for n, (_, _, attempts) in enumerate(seen) if attempt in attempts]:
                surely.append((seen[hits[0]][1], seen[hits[-1]][0]))
                possibly.append((seen[max(hits[0] - 1, 0)][0], seen[min(hits[-1] + 1, len(seen) - 1)][1]))
        if len(surely) == 2:  # listed by both servers
            for bound, spans in (("at least", surely), ("at most", possibly)):
                span_ms = 1000 * (max(end for _, end in spans) - min(start for start, _ in spans))
                longest_ms[bound] = max(longest_ms[bound], span_ms)
    slack_ms = 250  # an answer is recorded a little after the server acted
    assert longest_ms["at least"] > 1000
    measured_ms = done.of("2pc")["in_doubt_ms"]["max"]
    assert longest_ms["at least"] - slack_ms <= measured_ms <= longest_ms["at most"] + slack_ms

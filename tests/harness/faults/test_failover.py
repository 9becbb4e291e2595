"""Failovers in whole runs."""

import re
import signal

import pandas as pd
import pytest

from harness.faults import chaos
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.support.running import PATIENT, indoubt, urls
from tests.support.waiting import command_lines, descendants, until

LOAD = """
workload = "transfer"
params.source = { uniform = [1, 1000] }
reader.rate = 0
load = { rate = 15, warmup = 0, duration = "3s", timeout = "1m" }
"""


def failover(target, point="half-done"):
    return f'[[fault]]\nkind = "failover"\ntarget = "{target}"\npoint = "{point}"\nat = "600ms"\n'


@pytest.fixture
def run_it(tmp_path, servers):
    def run_it(text, *sets, paired):
        """Only servers that the command starts can have a standby."""
        (tmp_path / "s.toml").write_text(LOAD + text)
        env = urls({name: server for name, server in servers.items() if name not in paired})
        return indoubt("run", tmp_path / "s.toml", sets=sets, out=tmp_path / "run", env=env)

    return run_it


def test_synchronous_standbys_lose_nothing_even_after_their_links_stalled(run_it):
    """A saga that waits for its log writes to no store, so bystanders bring traffic to the stores' links."""
    text = 'variant = "bystanders"\nsaga.relay = "log"\ntuning.call_timeout = "1200ms"\n'
    text += "".join(f'server.{name}.replica.mode = "sync"\n' for name in ("postgres", "mysql", "log"))
    for name in ("postgres", "mysql", "log"):
        text += f'[[fault]]\nkind = "partition"\ntarget = "replica:{name}"\nat = 0\n'
        text += f'[[fault]]\nkind = "failover"\ntarget = "{name}"\nat = "1500ms"\n'
    done = run_it(
        text,
        "load.warmup=500ms",
        "load.duration=2s",
        "load.rate=6",
        *PATIENT,
        paired=("postgres", "mysql", "log"),
    )
    assert (done.status, done.verdicts) == (0, {"2pc": "consistent", "saga": "consistent"}), done.output
    for trial in done.trials:
        assert (trial["lost_writes"], trial["losses"]["silent"], trial["losses"]["noticed"]) == (0, 0, 0)
        assert [fault["standby"] for fault in trial["faults"] if fault["fired"]] == ["", "sync"] * 3
    assert pd.read_csv(done.folder / "tables/lost-writes.csv")["Lost writes"].tolist() == [0, 0]


def test_what_an_asynchronous_standby_loses_is_counted_and_blamed_on_it(run_it):
    text = 'settle.timeout = "15s"\nexpect_violation = ["2pc", "saga", "saga-direct"]\n'
    text += 'server.postgres.replica = { mode = "async", lag = "20s" }\n'  # longer than the load
    # Two-phase commit notices only a branch that is still prepared, so PostgreSQL must commit second.
    text += failover("postgres")
    text += """
        [[case]]
        name = "to postgres"
        protocols = ["2pc"]
        transaction.east-to-west.weight = 0
        [[case]]
        name = "both ways"
        protocols = ["saga"]
        [[case]]
        name = "no operation comes within the lag of another, as on a slow machine"
        protocols = ["saga-direct"]
        server.postgres.replica.lag = "1ms"
        load.rate = 2
    """
    done = run_it(text, "load.duration=800ms", paired=["postgres"])
    assert (done.status, list(done.verdicts.values())) == (0, ["violated"] * 3), done.output
    assert done.of("saga-direct")["lost_writes"] >= 1
    for trial in map(done.of, ("2pc", "saga")):
        assert trial["lost_writes"] >= trial["losses"]["silent"] > 0
        assert trial["losses"]["silent"] + trial["losses"]["noticed"] <= sum(trial["violations"].values())
    assert done.of("2pc")["losses"]["noticed"] > 0 == done.of("saga")["losses"]["noticed"]
    assert {fault["standby"] for trial in done.trials for fault in trial["faults"]} == {"async"}


KEYLESS = """
store.depot.engine = "mysql"
store.depot.setup = "CREATE TABLE shelf (item int, n int); INSERT INTO shelf VALUES (1, 999), (2, 999)"
store.shop = { engine = "postgres", setup = "CREATE TABLE sale (op text)" }
params.item = { uniform = [1, 2] }
step = [
    { name = "take", store = "depot", do = "UPDATE shelf SET n = n - 1 WHERE item = :item", undo = [] },
    { name = "sell", store = "shop", do = "INSERT INTO sale VALUES (:op_id)" },
]
"""


def test_a_standby_that_prepared_branches_have_stalled_is_named_with_the_table(tmp_path, servers):
    (tmp_path / "w.toml").write_text(KEYLESS)
    (tmp_path / "s.toml").write_text("""
        workload = "w.toml"
        protocols = ["2pc"]
        load = { rate = 30, warmup = 0, duration = "1s", timeout = "3s" }
        server.mysql.replica.mode = "sync"
        [[case]]
        name = "failover"
        fault = [
            { kind = "delay", target = "log", by = "200ms", at = 0 },
            { kind = "failover", target = "mysql", point = "half-done", at = "500ms" },
        ]
        [[case]]
        name = "no failover"
        fault = [{ kind = "delay", target = "log", by = "200ms", at = 0 }]
    """)
    env = urls(servers) | {"INDOUBT_MYSQL_URL": ""}
    done = indoubt("run", tmp_path / "s.toml", env=env, out=tmp_path / "run")
    assert [trial["verdict"] for trial in done.trials] == ["inconclusive", "consistent"], done.output
    for said in (done.trials[0]["why"], " ".join(done.trials[1]["warnings"])):
        assert 'the table "shelf", where a prepared XA branch' in said
    assert "indoubt recover" not in done.output  # the pair is thrown away


async def test_a_branch_rolled_back_by_hand_is_never_called_committed_and_recover_lists_it(new, tmp_path):
    text = 'protocols = ["2pc"]\nfault = [{ kind = "heuristic", target = "postgres", point = "half-done" }]'
    (tmp_path / "s.toml").write_text(LOAD.replace('"3s"', '"300ms"') + text)
    done = await new.indoubt("run", tmp_path / "s.toml", "--keep", out=tmp_path / "run")
    trial = done.of("2pc")
    assert (trial["losses"], trial["outcomes"]["unknown"]) == ({"repaired": 0, "noticed": 1, "silent": 0}, 1)
    listed = await new.indoubt("recover", done.folder, "--apply", "--drop")
    assert listed.status == 1 and re.search(rf"{trial['faults'][0]['op_id']} +east", listed.output), (
        listed.output
    )


async def test_no_server_and_no_standby_outlives_a_harness_that_is_killed_under_load(new, tmp_path):
    text = LOAD.replace('"3s"', '"10m"') + 'protocols = ["saga"]\nserver.postgres.replica.mode = "sync"\n'
    text += 'fault = [{ kind = "kill", target = "coordinator", point = "half-done" }]'
    async with new.started(tmp_path, text, without=["postgres", "mysql", "broker"], alone=True) as run:
        await run.until_held()
        children = descendants(run.process.pid)
        commands = "\n".join(command_lines(children))
        assert all(word in commands for word in ("--primary_conninfo", "mysqld", "mosquitto"))
        assert "password=" not in commands
        await run.end(signal.SIGKILL)
    await until(lambda: not any(child.alive for child in children))


@pytest.mark.parametrize(
    ("text", "words", "error"),
    [
        (failover("mysql"), (), "fault.1: mysql has no standby"),
        ('server.log.replica.mode = "sync"\n' + failover("log") * 2, (), "fault.2: log has one standby"),
        (failover("mysql"), ("--mysql", "mysql://u@127.0.0.1:1"), "give failover in [commands.mysql]"),
        (failover("replica:mysql"), (), "has no standby"),
        ('server.log.replica.mode = "sync"\n' + failover("replica:log"), (), "is a link"),
    ],
)
def test_a_failover_that_cannot_happen_is_refused_before_the_run(tmp_path, text, words, error):
    (tmp_path / "s.toml").write_text(LOAD + text)
    done = indoubt("run", tmp_path / "s.toml", *words, cwd=tmp_path)
    assert done.status == 2 and error in " ".join(done.output.split()), done.output


@pytest.mark.parametrize("seed", range(5))
def test_chaos_uses_a_standby_once(tmp_path, seed):
    (tmp_path / "s.toml").write_text(
        f'workload = "transfer"\nseed = {seed}\nload.duration = "5m"\nchaos.every = "1s"'
    )
    setting = load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG).plans[0].setting
    drawn = chaos.draw(setting, ["log"], {"log": ["kill", "failover"]})
    assert [fault.kind for fault in drawn].count("failover") == 1

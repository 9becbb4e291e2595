"""Follows docs/guide.md, block by block."""

import asyncio
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.commands.init import init
from harness.engines.install import install
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.support.running import INDOUBT, PATIENT, Finished, indoubt, url, urls
from tests.support.servers import ROLES
from workloads.errors import InputError

GUIDE = (Path(__file__).parents[2] / "docs/guide.md").read_text()
BLOCKS = re.findall(r"(?s)```(\w+)\n(.*?)```", GUIDE)
ORIGINALS = {"postgres": "shop", "mysql": "depot"}
PROVIDER = "INDOUBT_SERVER_CARDS_API_DB_URL"
SALES = """INSERT INTO sale (sold_at, buyer, amount)
SELECT timestamptz '2026-05-14 18:30+00' + n * interval '0.2 s', to_char(n, 'FM0000'), 9.9 + n / 4.0
FROM generate_series(1, 16) AS n"""


def by_design(run):
    return {trial["design"]: trial["verdict"] for trial in run.trials}


@pytest.fixture
async def terminal(new, supervisor, tmp_path):
    """The environment of someone who has the guide's databases, and clients that can reach them."""
    schemas = [text for language, text in BLOCKS if language == "sql"]
    for (role, name), schema in zip(ORIGINALS.items(), schemas, strict=True):
        await new.ask(role, f"CREATE DATABASE {name}")
        await new.ask(role, schema, name)
    await new.ask("postgres", SALES, ORIGINALS["postgres"])
    packages = {"postgres": "postgresql", "mysql": "mysql-client"}
    bins = [
        await install(name, ROLES[role].version, supervisor, print) / "bin" for role, name in packages.items()
    ]
    pg, my = (new.servers[role].address for role in ORIGINALS)
    login = f"[client]\nhost={my.host}\nport={my.port}\nuser={my.user}\npassword={my.password}\n"
    (tmp_path / ".my.cnf").write_text(login)
    yield {
        **new.env,
        PROVIDER: new.env["INDOUBT_LOG_URL"],
        "PATH": os.pathsep.join(map(str, [Path(INDOUBT).parent, *bins, os.defpath])),
        "HOME": str(tmp_path),
        **{"PGHOST": pg.host, "PGPORT": str(pg.port), "PGUSER": pg.user, "PGPASSWORD": pg.password},
    }
    for role, name in ORIGINALS.items():
        await new.ask(role, f"DROP DATABASE {name}")


async def test_the_guide_leads_from_two_schemas_and_a_log_to_a_decision(terminal, tmp_path):
    async def type_in(script):
        options = {"cwd": tmp_path, "env": terminal, "text": True, "capture_output": True}
        return await asyncio.to_thread(subprocess.run, ["sh", "-ec", script], **options)

    files = iter(["workload.toml", "workload.toml", "scenario.toml"])
    script = "".join(
        text if kind == "sh" else f"cat >> {next(files)} <<'END'\n{text}END\n"
        for kind, text in BLOCKS
        if kind in ("sh", "toml")
    )
    # The machine's speed decides whether objectives are met, so this run has none.
    script = re.sub(r"(?m)^(slo|repeat) = .*", "", script)
    script = script.replace('at = "2s"\nfor = "500ms"', 'at = "200ms"\nfor = "50ms"')
    script = script.replace(", lost_replies = 0.01", "")  # each would wait out a timeout
    done = await type_in(script.replace('timeout = "10s"', 'timeout = "3m"'))
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "Ready to run." in done.stdout and "WARN" not in done.stdout
    run = Finished(0, "", tmp_path / "checkout/first")
    assert by_design(run) == dict.fromkeys(["2PC", "saga", "one database", "outbox"], "consistent")
    for trial in run.trials:
        assert 0 < trial["applied"] <= trial["scheduled"] == 16 and trial["faults"][0]["fired"]
    assert (run.folder / "report.html").exists() and (run.folder / "decision.md").exists()

    scenario = tmp_path / "checkout/as-written.toml"
    scenario.write_text([text for kind, text in BLOCKS if kind == "toml"][-1])
    as_written = load_scenario(str(scenario), catalog=CATALOG, sets=["fault.at=0"]).plans
    assert len(as_written) == 3 * 4 and all(len(plan.setting.slo) == 2 for plan in as_written)

    workload = tmp_path / "checkout/workload.toml"
    workload.write_text(re.sub(r'undo = "UPDATE sale.*', "undo = []", workload.read_text()))
    words = "doctor", "scenario.toml", "--protocol", "2PC"
    servers = {name: value for name, value in terminal.items() if name.startswith("INDOUBT_")}
    doctor = await asyncio.to_thread(indoubt, *words, cwd=workload.parent, env=servers)
    assert doctor.status == 2
    assert dict(BLOCKS)["text"].strip() in doctor.output


async def test_each_design_of_the_checkout_example_runs(servers, tmp_path):
    assert indoubt("init", tmp_path, "--example", "Checkout").status == 0
    assert len(load_scenario(str(tmp_path / "scenario.toml"), catalog=CATALOG).plans) == 4
    log = tmp_path / "orders.csv"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:21]))
    orders = {line.partition(",")[0] for line in log.read_text().splitlines()[1:]}
    sets = [*PATIENT, "load.replay.speed=20", "fault=[]", "store.cards.api.lost_replies=0"]
    words = "run", tmp_path / "scenario.toml"
    env = urls(servers) | {PROVIDER: url(servers["log"])}
    run = await asyncio.to_thread(indoubt, *words, out=tmp_path / "run", env=env, sets=sets, checked=True)
    assert (run.status, list(by_design(run).values())) == (0, ["consistent"] * 4), run.output
    assert all(0 < trial["applied"] <= trial["scheduled"] == len(orders) < 20 for trial in run.trials)


def test_init_names_its_examples(tmp_path):
    with pytest.raises(InputError, match="the choices are booking, checkout"):
        init(tmp_path, "shop")


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "scenario.toml").write_text("mine")
    with pytest.raises(InputError, match=r"scenario\.toml exists"):
        init(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"scenario.toml": "mine"}

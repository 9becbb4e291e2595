"""Follows docs/guide.md, block by block."""

import asyncio
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.commands.init import init
from harness.engines.install import install
from tests.support.running import INDOUBT, Finished, indoubt, urls
from tests.support.servers import ROLES
from workloads.errors import InputError

GUIDE = (Path(__file__).parents[2] / "docs/guide.md").read_text()
BLOCKS = re.findall(r"(?s)```(\w+)\n(.*?)```", GUIDE)
ORIGINALS = {"postgres": "shop", "mysql": "depot"}
SALES = """INSERT INTO sale (sold_at, buyer, amount)
SELECT timestamptz '2026-05-14 18:30+00' + n * interval '0.5 s', to_char(n, 'FM0000'), 9.9 + n / 4.0
FROM generate_series(1, 32) AS n"""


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

    files = iter(["workload.toml", "scenario.toml"])
    script = "".join(
        text if kind == "sh" else f"cat > {next(files)} <<'END'\n{text}END\n"
        for kind, text in BLOCKS
        if kind in ("sh", "toml")
    )
    # The machine's speed decides the reply times, and how many clients are still waiting at the kill.
    script = script.replace('timeout = "10s"', 'timeout = "30s"\nretries = 3')
    # The fault must meet an operation before the log ends.
    script = script.replace('at = "2s"', 'at = "200ms"')
    done = await type_in(script.replace('"1s"', '"10s"').replace("repeat = 3", "repeat = 1"))
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "Ready to run." in done.stdout and "WARN" not in done.stdout
    run = Finished(0, "", tmp_path / "checkout/first")
    assert run.verdicts == {"2pc": "consistent", "saga": "consistent"}
    for trial in run.trials:
        assert 0 < trial["applied"] < trial["scheduled"] == 32 and trial["faults"][0]["fired"]
    assert (run.folder / "report.html").exists() and (run.folder / "decision.md").exists()

    workload = tmp_path / "checkout/workload.toml"
    workload.write_text(re.sub(r"undo = .*'void'.*", "undo = []", workload.read_text()))
    done = await type_in("cd checkout; indoubt doctor scenario.toml")
    assert done.returncode == 2
    assert dict(BLOCKS)["text"].strip() in done.stdout


async def test_the_checkout_example_runs_as_it_is(servers, tmp_path):
    assert indoubt("init", tmp_path, "--example", "Checkout").status == 0
    log = tmp_path / "orders.csv"
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:51]))
    words = "run", tmp_path / "scenario.toml", "--protocol", "saga"
    run = await asyncio.to_thread(indoubt, *words, out=tmp_path / "run", env=urls(servers))
    assert (run.status, run.verdicts) == (0, {"saga": "consistent"}), run.output
    assert 0 < run.of("saga")["applied"] < run.of("saga")["scheduled"] == 50


def test_init_names_its_examples(tmp_path):
    with pytest.raises(InputError, match="the choices are booking, checkout"):
        init(tmp_path, "shop")


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "scenario.toml").write_text("mine")
    with pytest.raises(InputError, match=r"scenario\.toml exists"):
        init(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"scenario.toml": "mine"}

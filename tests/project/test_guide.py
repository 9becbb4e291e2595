"""Follows docs/guide.md, block by block."""

import asyncio
import os
import re
import subprocess
from pathlib import Path

import matplotlib
import pytest

from harness.commands.init import init
from harness.engines.install import install
from tests.support.running import INDOUBT, Finished
from tests.support.servers import ROLES
from workloads.errors import InputError

GUIDE = (Path(__file__).parents[2] / "docs/guide.md").read_text()
BLOCKS = re.findall(r"(?s)```(\w+)\n(.*?)```", GUIDE)
ORIGINALS = {"postgres": "hotel", "mysql": "loyalty"}


@pytest.fixture
async def terminal(new, supervisor, tmp_path):
    """The environment of someone who has the guide's databases, and clients that can reach them."""
    schemas = [text for language, text in BLOCKS if language == "sql"]
    for (role, name), schema in zip(ORIGINALS.items(), schemas, strict=True):
        await new.ask(role, f"CREATE DATABASE {name}")
        await new.ask(role, schema, name)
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
        "MPLCONFIGDIR": matplotlib.get_cachedir(),
        **{"PGHOST": pg.host, "PGPORT": str(pg.port), "PGUSER": pg.user, "PGPASSWORD": pg.password},
    }
    for role, name in ORIGINALS.items():
        await new.ask(role, f"DROP DATABASE {name}")


async def test_the_guide_leads_from_two_schemas_to_a_report(terminal, tmp_path):
    async def type_in(script):
        options = {"cwd": tmp_path, "env": terminal, "text": True, "capture_output": True}
        return await asyncio.to_thread(subprocess.run, ["sh", "-ec", script], **options)

    typed = {"sh": "{}", "toml": "cat > workload.toml <<'END'\n{}END\n"}
    done = await type_in("".join(typed[kind].format(text) for kind, text in BLOCKS if kind in typed))
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "Ready to run." in done.stdout and "WARN" not in done.stdout
    run = Finished(0, "", tmp_path / "booking/first")
    assert run.verdicts == {"2pc": "consistent", "saga": "consistent"}
    for trial in run.trials:
        assert 0 < trial["applied"] < trial["scheduled"] and trial["faults"][0]["fired"]
    assert (run.folder / "report.html").exists() and (run.folder / "report.md").exists()

    workload = tmp_path / "booking/workload.toml"
    workload.write_text(re.sub(r".*free = free \+ 1.*\n", "", workload.read_text()))
    done = await type_in("cd booking; indoubt doctor scenario.toml")
    assert done.returncode == 2
    assert dict(BLOCKS)["text"] in done.stdout


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "scenario.toml").write_text("mine")
    with pytest.raises(InputError, match=r"scenario\.toml exists"):
        init(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"scenario.toml": "mine"}

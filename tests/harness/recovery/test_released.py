"""`recover` finishes what earlier versions left, in their own tables and files."""

import json
import tomllib
from pathlib import Path

import pytest

from harness.runfolder.manifest import LOCK

RELEASED = Path(__file__).with_name("released")
COMMITTED = ("Branches: 1 committed", "an after_commit step waits", "Operations: 1 finished")
UNDONE = ("open; in effect: debit", "Operations: 1 finished")


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("0.1-2pc-half-done", COMMITTED),
        ("0.1-saga-half-done", UNDONE),
        ("0.2-2pc-half-done", COMMITTED),
        ("0.2-saga-half-done", UNDONE),
        ("0.2-2pc-after-log-intent", ("ask the provider again", "Branches: 1 committed")),
    ],
)
async def test_what_a_release_left_is_finished(new, tmp_path, name, steps):
    left = tomllib.loads((RELEASED / f"{name}.toml").read_text())
    files = left.pop("files")
    trial = tmp_path / f"trials/001-{json.loads(files['databases.json'])['protocol']}"
    for path, text in ((tmp_path / LOCK, ""), *((trial / file, text) for file, text in files.items())):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    for server, databases in left.items():
        for database, script in databases.items():
            await new.ask(server, f"CREATE DATABASE {database}")
            await new.ask(server, script, database)
    new.env["INDOUBT_SERVER_CARDS_API_DB_URL"] = new.env["INDOUBT_POSTGRES_URL"]

    done = await new.indoubt("recover", tmp_path, "--apply", "--drop")
    assert (done.status, [step for step in steps if step not in done.output]) == (0, []), done.output
    assert done.output.count(" holds") == files["workload.toml"].count("[[invariant]]") > 0
    assert await new.left(tmp_path) == (set(), set())

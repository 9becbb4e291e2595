"""Status 1 means a violation. A run that cannot go on keeps what it finished, and says why."""

import asyncio
import errno
import json
import os
import subprocess
import sys
from unittest.mock import Mock

import pytest

from harness import cli
from tests.support import running

TWO_TRIALS = """
workload = "transfer"
protocols = ["2pc", "saga-direct"]
load = { rate = 30, warmup = 0, duration = "200ms" }
"""
NOTIFYING = """
[store.bank]
engine = "postgres"
setup = "CREATE TABLE sale (id text)"
[[step]]
name = "sell"
store = "bank"
do = "INSERT INTO sale SELECT :op_id WHERE CASE WHEN :op_id LIKE 't_-%' THEN {} ELSE true END"
undo = "DELETE FROM sale WHERE id = :op_id"
[store.other]  # in one store, nothing would be prepared
engine = "postgres"
setup = "CREATE TABLE note (id text)"
[[step]]
name = "note"
store = "other"
do = "INSERT INTO note VALUES (:op_id)"
"""


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (KeyError("odd"), "unexpected KeyError"),
        (ExceptionGroup("", [OSError(errno.ENOSPC, "No space", "a/file")]), "a/file: No space"),
        (OSError(errno.EPIPE, "Broken pipe"), "Broken pipe"),
        (EOFError(), "unexpected"),
    ],
)
def test_no_error_ends_with_the_status_of_a_violation(monkeypatch, capsys, error, words):
    monkeypatch.setattr("harness.commands.list.list_all", Mock(side_effect=error))
    monkeypatch.setattr(cli, "gc", Mock())
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as ending:
        for name, value in {"argv": ["indoubt", "list"], "stdout": sys.stdout, "stderr": sys.stderr}.items():
            patch.setattr(sys, name, value)
        cli.main()
    said = capsys.readouterr().err
    assert (ending.value.code, words in said, "Traceback" in said) == (3, True, False)


@pytest.mark.parametrize("words", [["list"], ["--help"]])
def test_output_that_nobody_reads(words):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        assert subprocess.run([running.INDOUBT, *words], stdout=pipe, stderr=pipe).returncode == 3


async def test_a_run_piped_into_head(new, tmp_path):
    (tmp_path / "s.toml").write_text(TWO_TRIALS)

    def piped():
        words, pipe = [running.INDOUBT, "run", "s.toml", "--out", "run"], subprocess.PIPE
        with subprocess.Popen(words, env=os.environ | new.env, cwd=tmp_path, stdout=pipe, stderr=pipe) as run:
            run.stdout.readline()
            run.stdout.close()
            return run.stderr.read().decode(), run.wait()

    errors, status = await asyncio.to_thread(piped)
    assert (status, "cannot write to standard output: Broken pipe" in errors) == (3, True), errors
    assert "standard output" in json.loads((tmp_path / "run/run.json").read_text())["stopped"]
    assert len(json.loads((tmp_path / "run/summary.json").read_text())["trials"]) == 1


async def test_a_run_folder_that_stops_taking_files(new, tmp_path):
    async with new.started(tmp_path, TWO_TRIALS) as run:
        await run.until((run.folder / "trials").exists)
        (run.folder / "run.partial").symlink_to("/dev/full")  # modes would not stop root
        (run.folder / "summary.json").mkdir()
        (run.folder / "trials/002-saga-direct").touch()
        assert await run.wait() == 3, run.output
    assert "No space left on device" in run.output and "Traceback" not in run.output
    assert "killed" not in (run.folder / "run.json").read_text()
    rebuilt = await new.indoubt("report", run.folder, out=tmp_path / "elsewhere")
    assert (rebuilt.status, rebuilt.verdicts) == (3, {"2pc": "consistent"})


async def test_a_refused_prepare_and_a_mistake_in_the_sql_each_end_only_their_trial(new, tmp_path):
    """The checks before a run use other ids than the load's, so they meet neither."""
    (tmp_path / "notify.toml").write_text(NOTIFYING.format("pg_notify('sold', '') IS NOT NULL"))
    (tmp_path / "wrong.toml").write_text(NOTIFYING.format("current_setting('no_such_setting') = ''"))
    (tmp_path / "s.toml").write_text(f"""{TWO_TRIALS}
        case = [
            {{ name = "wrong", workload = "wrong.toml", protocols = ["2pc"] }},
            {{ name = "notify", workload = "notify.toml" }},
        ]""")
    done = await new.indoubt("run", tmp_path / "s.toml", out=tmp_path / "run", checked=True)
    assert done.status == done.summary["exit_status"] == 2, done.output
    assert [trial["verdict"] for trial in done.trials] == ["inconclusive", "inconclusive", "consistent"]
    assert "no_such_setting" in done.trials[0]["why"] and "NOTIFY" in done.trials[1]["why"]
    assert "NOTIFY" in (done.folder / "run.json").read_text()  # the warning before the run is saved
    assert "NOTIFY" in (done.folder / "report.md").read_text()
    assert await new.left(done.folder) == (set(), set())

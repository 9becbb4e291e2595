"""A run whose trials or servers fail. They are stand-ins; the folder, report and status are real."""

import asyncio
import json
import signal
from contextlib import asynccontextmanager, suppress
from functools import partial
from unittest.mock import AsyncMock, Mock
from xml.etree import ElementTree

import pytest

from harness.commands import run as command
from harness.commands.junit_file import status_of
from harness.errors import ProtocolError, RunError
from harness.runfolder.history import trial_folder
from harness.runner import run as runner
from harness.runner.shared import Options, Shared
from tests.harness.analysis.planted import Planted
from workloads.errors import InputError


def errors(tmp_path):
    return [each.get("message") for each in ElementTree.parse(tmp_path / "run/junit.xml").iter("error")]


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs two trials, of which the first may fail. Returns the status and the summary."""

    def run(error=None, *, once_saved=False, server=None, checks=None, closing=None, signalled=False):
        @asynccontextmanager
        async def open_shared(folder, engines, commands, options, say, servers_only):
            (folder / "logs/mysql.log").write_text("out of memory")
            shared = Shared(folder, options, Mock(), {}, Mock(), Mock(), Mock(), say)
            monkeypatch.setattr(Shared, "revive", AsyncMock(side_effect=server))
            yield shared
            if closing:
                raise closing

        async def run_trial(shared, plan, number, **_):
            folder = trial_folder(shared.folder, number, plan.protocol)
            if number > 1 or once_saved or not error:
                Planted(plan.protocol, number=number).op("t1-1", did="do0 do1").save(folder)
            if number == 1 and signalled:
                signal.raise_signal(signal.SIGTERM)
                with suppress(asyncio.CancelledError):
                    await asyncio.Future()
            if number == 1 and error:
                raise error
            return folder

        monkeypatch.setattr(runner, "open_shared", open_shared)
        monkeypatch.setattr(runner, "run_trial", run_trial)
        monkeypatch.setattr(runner, "preflight", AsyncMock(return_value=[], side_effect=checks))
        work = partial(command.run, "steady", ["2pc", "saga"], [], tmp_path / "run", Options())
        status = status_of(work, "steady", tmp_path / "run/junit.xml")
        summary = json.loads((tmp_path / "run/summary.json").read_text())
        assert status == summary["exit_status"]
        assert bool(status) == bool(errors(tmp_path))
        return status, summary

    return run


@pytest.mark.parametrize(
    ("error", "once_saved", "status"),
    [
        (ProtocolError("out of cheese\ncoordinator.log ends:\n  its key"), False, 3),
        (OSError(24, "out of cheese"), False, 3),
        (KeyError("out of cheese"), False, 3),
        (InputError("out of cheese"), False, 2),
        (RunError("out of cheese"), True, 3),
    ],
)
def test_a_trials_trouble_is_saved_with_its_cause_and_the_next_runs(run, capsys, error, once_saved, status):
    found, summary = run(error, once_saved=once_saved)
    first, second = summary["trials"]
    assert (found, first["verdict"], second["verdict"]) == (status, "inconclusive", "consistent")
    assert "out of cheese" in first["why"] and "out of cheese" in capsys.readouterr().out
    assert first["applied"] == int(once_saved)
    assert "its key" not in json.dumps(summary)


@pytest.mark.parametrize(
    ("trouble", "status", "trials"),
    [
        ({"error": RunError("no answer"), "server": RunError("gone for good")}, 3, 1),
        ({"closing": RunError("gone for good")}, 3, 2),
        ({"closing": InputError("gone for good")}, 2, 2),
    ],
)
def test_a_run_that_stops_has_one_status(run, trouble, status, trials):
    found, summary = run(**trouble)
    assert (found, len(summary["trials"]), summary["runs"][0]["stopped"]) == (status, trials, "gone for good")


def test_a_signal_stops_the_run_though_the_trial_s_clean_up_fails_and_it_says_what_is_left(run, capsys):
    status, summary = run(RunError("could not drop"), signalled=True)
    assert (status, len(summary["trials"]), summary["runs"][0]["stopped"]) == (3, 1, "it was interrupted")
    assert "Writing the report of 1 trial" in capsys.readouterr().err


def test_a_run_that_never_began_keeps_its_logs_and_frees_its_folder(run, tmp_path):
    with pytest.raises(RunError, match=r"(?s)see the server's log.* are in .*run/logs"):
        run(checks=RunError("see the server's log"))
    assert (tmp_path / "run/logs/mysql.log").read_text() == "out of memory"
    assert "see the server's log" in errors(tmp_path)[0]
    assert run()[0] == 0


@pytest.mark.parametrize("name", ["s.toml", "s.toml/junit.xml", "."])
def test_junit_replaces_no_other_file_and_is_refused_before_the_run(tmp_path, name):
    (tmp_path / "s.toml").write_text("mine")
    with pytest.raises(InputError, match="--junit: "):
        status_of(Mock(side_effect=AssertionError), "steady", tmp_path / name)
    assert (tmp_path / "s.toml").read_text() == "mine"

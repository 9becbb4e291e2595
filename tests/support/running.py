"""Runs the real command line, as a user would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet as pq

from coordinators.points import UNDECLARED
from harness.runfolder.history import load_trial, trial_folders
from tests.support import warm

INDOUBT = str(Path(sys.executable).with_name("indoubt"))
PATIENCE_S = 540  # less than a test has, so that the output is not lost
# Operations outlast a server's restart however slow it is, so some are applied.
PATIENT = ["tuning.retry_budget=2m", "load.timeout=3m"]
SCHEMES = {
    "postgres": "postgresql",
    "log": "postgresql",
    "mysql": "mysql",
    "broker": "mqtt",
    "redis": "redis",
}


@dataclass
class Finished:
    status: int
    output: str
    folder: Path

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def trials(self):
        return self.summary["trials"]

    @property
    def histories(self):
        return [load_trial(folder) for folder in trial_folders(self.folder)]

    def of(self, protocol):
        (trial,) = [trial for trial in self.trials if trial["protocol"] == protocol]
        return trial

    @property
    def verdicts(self):
        return {trial["protocol"]: trial["verdict"] for trial in self.trials}


def points(*names):
    """The options that narrow `indoubt crash` to these."""
    return [word for name in names for word in ("--point", name)]


def url(server):
    at = server.address
    login = f"{quote(at.user, safe='')}:{quote(at.password, safe='')}"
    return f"{SCHEMES[server.name]}://{login}@{at.host}:{at.port}/{at.database}"


def urls(servers):
    """The environment that points a run at these servers, which saves starting its own."""
    return {f"INDOUBT_{role.upper()}_URL": url(server) for role, server in servers.items()}


def indoubt(*words, out=None, env=None, cwd=None, sets=(), cold=False):
    """With `cold`, it is the installed program, which starts all that it needs: seconds more of CPU."""
    words = [*map(str, words), *(word for each in sets for word in ("--set", each))]
    words += ["--out", str(out)] if out else []
    env = {**os.environ, **(env or {})}
    try:
        done = (_run_cold if cold or not warm.can_run(env) else warm.run)(words, env, cwd, PATIENCE_S)
    except subprocess.TimeoutExpired as late:
        raise AssertionError(f"indoubt {words} did not end. It said:\n{late.stdout}") from None
    assert "Traceback" not in done.stdout, done.stdout
    if out:
        assert not (found := undeclared_points(Path(out))), f"reached, but never declared: {found}"
    return Finished(done.returncode, done.stdout, out)


def _run_cold(words, env, cwd, timeout_s):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run([INDOUBT, *words], env=env, cwd=cwd, text=True, timeout=timeout_s, **streams)


def undeclared_points(folder):
    """The crash matrix knows only declared points, so any other would never be crashed."""
    found = set()
    for path in folder.glob("trials/*/trial.json"):
        events = pq.read_table(path.with_name("events.parquet"), columns=["point", "detail"]).to_pandas()
        found |= {(path.parent.name, name) for name in events["detail"][events["point"] == UNDECLARED]}
    return found

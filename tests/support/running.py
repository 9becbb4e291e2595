"""Runs the real command line, as a user would."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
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


@contextmanager
def started(log, *words, env=None, cwd=None, sets=(), **how):
    """The command's process, in a session of its own. `how` is as for `warm.start`."""
    words = [*map(str, words), *(word for each in sets for word in ("--set", each))]
    env = {**os.environ, **(env or {})}
    if warm.can_run(env) and words[:1] != ["worker"]:  # a worker replaces its process
        process = warm.start(words, env, cwd, log, **how)
    else:
        with log.open("w") as output:
            streams = {"stdout": output, "stderr": output}
            process = subprocess.Popen([INDOUBT, *words], env=env, cwd=cwd, start_new_session=True, **streams)
    try:
        yield process
    finally:
        process.kill()  # its supervisor ends the rest
        process.wait()


def indoubt(*words, out=None, **options):
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        with started(log, *words, *(["--out", out] if out else []), **options) as process:
            try:
                status = process.wait(PATIENCE_S)
            except subprocess.TimeoutExpired:
                raise AssertionError(f"indoubt {words} did not end. It said:\n{log.read_text()}") from None
        output = log.read_text()
    assert status >= 0 and "Traceback" not in output, output
    if out:
        assert not (found := undeclared_points(Path(out))), f"reached, but never declared: {found}"
    return Finished(status, output, out)


def undeclared_points(folder):
    """The crash matrix knows only declared points, so any other would never be crashed."""
    found = set()
    for path in folder.glob("trials/*/trial.json"):
        events = pq.ParquetFile(path.with_name("events.parquet")).read(["point", "detail"]).to_pylist()
        found |= {(path.parent.name, event["detail"]) for event in events if event["point"] == UNDECLARED}
    return found

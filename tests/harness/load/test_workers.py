"""Locust's master and workers, through the real command line."""

import json
import os
import secrets
import signal
import subprocess
import sys

import pandas as pd
import pytest

from harness.load.job import TOKEN
from tests.harness.load.background import background
from tests.support.running import PATIENT, indoubt, urls
from tests.support.waiting import command_lines

SHORT = ["load.warmup=0", "load.duration=1s", "load.rate=20", *PATIENT]
ELSEWHERE = "127.0.0.2"  # what listens only there cannot be reached at the usual address
# Python runs this as it starts: a machine that booted long before ours, with its date a day behind.
OTHER_CLOCKS = """
import time
monotonic, wall = time.monotonic, time.time
time.monotonic, time.time = lambda: monotonic() + 1e6, lambda: wall() - 86400
time.time_ns = lambda: int(1e9 * time.time())
"""
# A worker that dies as it begins its first operation.
DOOMED = """
import os, sys
from harness.load import worker
worker.Client.perform = lambda *_: os._exit(9)
worker.main(sys.argv[1], int(sys.argv[2]))
"""


def listening(run):
    (master,) = run.started("harness.load.server")
    return [each.laddr.ip for each in master.net_connections("tcp") if each.status == "LISTEN"]


def clients(folder):
    (path,) = folder.glob("trials/*/clients.parquet")
    return pd.read_parquet(path)


def only_trial(folder):
    (trial,) = json.loads((folder / "summary.json").read_text())["trials"]
    return trial


def test_workers_send_what_one_locust_would_though_one_has_other_clocks(servers, tmp_path):
    token = secrets.token_hex(16)
    (tmp_path / "sitecustomize.py").write_text(OTHER_CLOCKS)
    words, one, two = ["run", "steady", "--protocol", "saga-direct"], tmp_path / "one", tmp_path / "two"
    assert indoubt(*words, out=one, env=urls(servers), sets=SHORT).status == 0

    words += ["--workers", 1, "--remote-workers", 1, "--listen", ELSEWHERE, "--out", two]
    with background(tmp_path / "run.log", *words, env={**urls(servers), TOKEN: token}, sets=SHORT) as run:
        join = ["worker", run.says(r"indoubt worker (\S+)\n")[1]]
        with background(tmp_path / "wrong.log", *join, env={TOKEN: "x" * 32}) as stranger:
            assert stranger.wait() == 2
            assert "refused this worker" in stranger.output
        assert len(run.started("harness.load.worker")) == 1
        assert listening(run) == [ELSEWHERE]
        assert token not in "\n".join(command_lines(run.started("-m")))
        with background(
            tmp_path / "far.log", *join, env={TOKEN: token, "PYTHONPATH": str(tmp_path)}
        ) as worker:
            assert run.wait() == 0, run.output
            assert worker.wait() == 0, worker.output

    asked = ["op_id", "kind", "scheduled_s", "params"]
    assert len(clients(one)) == 20
    pd.testing.assert_frame_equal(clients(one)[asked], clients(two)[asked])
    for folder in (one, two):
        trial, told = only_trial(folder), clients(folder)
        assert trial["verdict"] == "consistent"
        assert set(told["outcome"]) <= {"committed", "rejected"}
        assert trial["applied"] == trial["outcomes"]["committed"]
        # On one clock, the coordinator works on an operation between its sending and its answer.
        events = pd.read_parquet(next(folder.glob("trials/*/events.parquet")))
        began_s = events.groupby("op_id")["t_s"].min()[told["op_id"]].to_numpy()
        assert ((told["sent_s"] - 0.5 < began_s) & (began_s < told["answered_s"] + 0.5)).all()
    assert not [path for path in two.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]


def test_local_workers_are_reached_on_loopback_only(servers, tmp_path):
    words = ["run", "steady", "--workers", 1, "--out", tmp_path / "out"]
    with background(tmp_path / "run.log", *words, env=urls(servers)) as run:
        run.until(lambda: run.started("harness.load.worker"))
        assert listening(run) == ["127.0.0.1"]
        run.process.send_signal(signal.SIGTERM)
        assert run.wait() == 3


@pytest.mark.parametrize("loop", ["open", "closed"])
def test_a_lost_worker_leaves_unknowns_and_no_violation(servers, tmp_path, loop):
    out, env = tmp_path / "out", {**urls(servers), TOKEN: secrets.token_hex(16)}
    words = ["run", "steady", "--protocol", "2pc", "--workers", 1, "--out", out]
    words += ["--remote-workers", 1, "--listen", "127.0.0.1"]
    load = {"open": "load.rate=10", "closed": "load.clients=2"}[loop]
    sets = ["load.warmup=0", "load.duration=3s", "load.timeout=3s", "step.credit.delay=200ms", load]
    with background(tmp_path / "run.log", *words, env=env, sets=sets) as run:
        master = run.says(r"indoubt worker (\S+):(\d+)\n").groups()
        assert subprocess.run([sys.executable, "-c", DOOMED, *master], env=os.environ | env).returncode == 9
        assert run.wait() == 0, run.output

    trial, told = only_trial(out), clients(out)
    lost = told[told["reason"] == "its worker was lost"]
    assert trial["verdict"] == "consistent"
    assert len(lost) and set(lost["outcome"]) == {"unknown"}
    assert lost[["sent_s", "answered_s"]].isna().all(axis=None)
    assert any(f"was lost with {len(lost)} operations" in text for text in trial["warnings"])
    assert told["op_id"].is_unique
    if loop == "open":
        assert set(told["op_id"]) == {f"t1-{seq}" for seq in range(30)}


@pytest.mark.parametrize(
    ("words", "token", "cause"),
    [
        ("run --remote-workers 1", "x" * 16, "give --listen too"),
        ("run --listen 127.0.0.1", "x" * 16, "say how many with --remote-workers"),
        ("ui --remote-workers 1 --listen 127.0.0.1", "short", f"{TOKEN}: remote workers need it set"),
        ("worker 127.0.0.1:70000", "x" * 16, "must be HOST or HOST:PORT"),
    ],
)
def test_remote_workers_must_be_asked_for_in_full(tmp_path, words, token, cause):
    done = indoubt(*words.split(), env={TOKEN: token}, cwd=tmp_path)
    assert done.status == 2
    assert cause in done.output
    assert not list(tmp_path.iterdir())

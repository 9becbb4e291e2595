"""Locust's master and workers, through the real command line."""

import json
import secrets
import subprocess

import pandas as pd
import pytest

from harness.load.job import TOKEN
from tests.harness.load.background import background
from tests.support.running import indoubt, urls
from tests.support.waiting import command_lines

SHORT = ["load.warmup=0", "load.duration=3s", "load.rate=20", "load.timeout=30s"]
# Python runs this as it starts: a machine that booted long before ours, with its date a day behind.
OTHER_CLOCKS = """
import time
monotonic, wall = time.monotonic, time.time
time.monotonic, time.time = lambda: monotonic() + 1e6, lambda: wall() - 86400
time.time_ns = lambda: int(1e9 * time.time())
"""


def clients(folder):
    (path,) = folder.glob("trials/*/clients.parquet")
    return pd.read_parquet(path)


def only_trial(folder):
    (trial,) = json.loads((folder / "summary.json").read_text())["trials"]
    return trial


@pytest.fixture
def other_machine():
    """A network namespace with one link to ours. Gives our end's address, and how to run a command there."""
    name, net = f"idt{secrets.token_hex(4)}", f"198.18.{secrets.randbelow(256)}"
    subprocess.run(["ip", "netns", "add", name], check=True)
    try:
        for command in (
            f"link add {name} type veth peer name far netns {name}",
            f"address add {net}.1/30 dev {name}",
            f"link set {name} up",
            f"-n {name} address add {net}.2/30 dev far",
            f"-n {name} link set far up",
        ):
            subprocess.run(["ip", *command.split()], check=True)
        yield f"{net}.1", ["ip", "netns", "exec", name]
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=True)


@pytest.mark.needs("root", "ip")
def test_one_worker_and_three_send_the_same_though_one_is_far_away(servers, other_machine, tmp_path):
    host, there = other_machine
    token = secrets.token_hex(16)
    (tmp_path / "sitecustomize.py").write_text(OTHER_CLOCKS)
    words, one, three = ["run", "steady", "--protocol", "saga-direct"], tmp_path / "one", tmp_path / "three"
    assert indoubt(*words, "--workers", 1, out=one, env=urls(servers), sets=SHORT).status == 0

    words += ["--workers", 2, "--remote-workers", 1, "--listen", host, "--out", three]
    with background(tmp_path / "run.log", *words, env={**urls(servers), TOKEN: token}, sets=SHORT) as run:
        join = ["worker", run.says(r"indoubt worker (\S+)\n")[1]]
        with background(tmp_path / "wrong.log", *join, env={TOKEN: "x" * 32}, before=there) as stranger:
            assert stranger.wait() == 2
            assert "refused this worker" in stranger.output
        assert len(run.started("harness.load.worker")) == 2
        assert token not in "\n".join(command_lines(run.started("-m")))
        far = {TOKEN: token, "PYTHONPATH": str(tmp_path)}
        with background(tmp_path / "far.log", *join, env=far, before=there) as worker:
            assert run.wait() == 0, run.output
            assert worker.wait() == 0, worker.output

    asked = ["op_id", "kind", "scheduled_s", "params"]
    assert len(clients(one)) == 60
    pd.testing.assert_frame_equal(clients(one)[asked], clients(three)[asked])
    for folder in (one, three):
        trial, told = only_trial(folder), clients(folder)
        assert trial["verdict"] == "consistent"
        assert set(told["outcome"]) <= {"committed", "rejected"}
        assert trial["applied"] == trial["outcomes"]["committed"]
        # On one clock, the coordinator works on an operation between its sending and its answer.
        events = pd.read_parquet(next(folder.glob("trials/*/events.parquet")))
        began_s = events.groupby("op_id")["t_s"].min()[told["op_id"]].to_numpy()
        assert ((told["sent_s"] - 0.5 < began_s) & (began_s < told["answered_s"] + 0.5)).all()
    assert not [path for path in three.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]


@pytest.mark.parametrize("load", ["load.rate=20", "load.clients=2"])
def test_a_lost_worker_leaves_unknowns_and_no_violation(servers, tmp_path, load):
    out = tmp_path / "out"
    words = ["run", "steady", "--protocol", "2pc", "--workers", 2, "--out", out]
    sets = ["load.warmup=0", "load.duration=6s", "load.timeout=3s", load]
    with background(tmp_path / "run.log", *words, env=urls(servers), sets=sets) as run:
        events = "trials/*/events/*coordinator.tsv"
        run.until(lambda: any("\tcommitted\t" in path.read_text() for path in out.glob(events)))
        (master,) = run.started("harness.load.server")
        listening = [each.laddr.ip for each in master.net_connections("tcp") if each.status == "LISTEN"]
        assert listening == ["127.0.0.1"]
        run.started("harness.load.worker")[0].kill()
        assert run.wait() == 0, run.output

    trial, told = only_trial(out), clients(out)
    lost = told[told["reason"] == "its worker was lost"]
    assert trial["verdict"] == "consistent"
    assert len(lost) and set(lost["outcome"]) == {"unknown"}
    assert lost[["sent_s", "answered_s"]].isna().all(axis=None)
    assert any(f"was lost with {len(lost)} operations" in text for text in trial["warnings"])
    assert told["op_id"].is_unique
    if load == "load.rate=20":
        assert set(told["op_id"]) == {f"t1-{seq}" for seq in range(120)}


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

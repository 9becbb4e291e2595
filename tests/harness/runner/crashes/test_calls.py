"""`indoubt crash` on an application that calls another company's API.

It answers only once its work is done, so no verdict depends on `quiet` or `settle.timeout` being long enough.
"""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.runfolder.records import crash_label
from tests.support.running import indoubt, points, urls

CASHIER = [sys.executable, str(Path(__file__).with_name("cashier.py"))]
SCENARIO = f"""
settle.timeout = "250ms"
store.db.engine = "mysql"
store.pay.engine = "http"
store.pay.route = [
    {{ post = "/v1/charges", json = {{ chargeId = "ch_${{unique}}" }} }},
    {{ post = "/v1/charges/{{id}}/capture" }},
    {{ post = "/v1/receipts", status = 202 }},
    {{ get = "/v1/balance" }},
]

[system.shop]
prepare = [{json.dumps([*CASHIER, "migrate"])}]
start = {json.dumps([*CASHIER, "serve"])}
quiet = "200ms"
"""
WORKER = f"process.worker = {{ start = {json.dumps([*CASHIER, 'work'])}, listens = true }}\n"
STEADY = [
    f"{side}-{step} (steady)"
    for step in ("call:pay", "call:pay:2", "call:pay:3", "commit:db")
    for side in ("before", "after")
]


def crash(servers, folder, keys, resent, sent_once=(), words=()):
    for name in (*resent, *sent_once):
        keys += f'[[system.shop.operation]]\nname = "{name}"\nrequest.post = "/{name}/${{unique}}"\n'
        keys += f"resend = {json.dumps(name in resent)}\n"
    (folder / "s.toml").write_text(SCENARIO + keys)
    junit = ["--junit", folder / "junit.xml"]
    return indoubt("crash", folder / "s.toml", *junit, *words, out=folder / "run", env=urls(servers))


@pytest.fixture(scope="module")
def done(servers, tmp_path_factory):
    aims = [*STEADY, "after-call:pay (no-key)", "after-call:pay (new-key)", "after-commit:db (mail)"]
    aims.append("after-commit:db (refund)")
    resent = ["no-key", "new-key", "steady", "refund"]
    done = crash(servers, tmp_path_factory.mktemp("calls"), "", resent, ["mail"], points(*aims))
    assert done.status == 1, done.output
    return done


def trial_at(done, label):
    (trial,) = [t for t in done.trials if crash_label(t["settings"]["point"], t["transaction"]) == label]
    return trial


@pytest.mark.parametrize(
    ("label", "violation", "kind", "story"),
    [
        (
            "after-call:pay (no-key)",
            "duplicate",
            "extra",
            "Killed after call 1, POST /v1/charges took effect twice: it has no Idempotency-Key.",
        ),
        (
            "after-call:pay (new-key)",
            "duplicate",
            "extra",
            "Killed after call 1, POST /v1/charges took effect twice: the retry had a new Idempotency-Key.",
        ),
        (
            "after-commit:db (mail)",
            "partial",
            "missing",
            "Killed after commit 1, its changes to orders stand, but POST /v1/receipts was never sent.",
        ),
    ],
    ids=["no-key", "new-key", "mail"],
)
def test_a_call_that_is_repeated_or_lost_is_caught_and_told_alike_everywhere(
    done, label, violation, kind, story
):
    trial = trial_at(done, label)
    assert (trial["verdict"], trial["violations"][violation]) == ("violated", 1)
    assert [(each["store"], each["kind"]) for each in trial["differences"]] == [("pay", kind)]
    failures = [each.text for each in ElementTree.parse(done.folder.parent / "junit.xml").iter("failure")]
    for text in (done.output, (done.folder / "report.md").read_text(), " ".join(failures)):
        assert story in " ".join(text.split())
    assert (story in done.summary["recommendation"]["reason"]) == ("no-key" in label), "it gives the first"


def test_with_steady_keys_it_is_consistent_on_both_sides_of_each_call(done):
    assert [trial_at(done, label)["verdict"] for label in STEADY] == ["consistent"] * 8, done.output
    assert "Taken to have no effect, and not crashed: GET /v1/balance at pay." in " ".join(
        done.output.split()
    )


def test_a_route_that_only_recovery_calls_is_named_and_leaves_no_verdict(done):
    trial = trial_at(done, "after-commit:db (refund)")
    assert trial["verdict"] == "inconclusive"
    assert 'add { post = "/v1/charges/{id}/refund" } to store.pay.route' in trial["why"]


def test_its_credentials_are_saved_nowhere(done):
    files = [path for path in done.folder.parent.rglob("*") if path.is_file()]
    assert any(b"paid with [hidden]" in path.read_bytes() for path in files)
    assert [path for path in files if b"4eC39HqLyjWDarjtT1zdp7dc" in path.read_bytes()] == []


def test_a_worker_is_killed_at_its_call_even_on_the_address_of_another_process(servers, tmp_path):
    done = crash(servers, tmp_path, WORKER, [], ["later"], points("before-call:pay", "after-call:pay"))
    found = [(trial["faults"][0]["target"], trial["verdict"]) for trial in done.trials]
    assert found == [("process:worker", "consistent"), ("process:worker", "violated")], done.output


def test_a_route_that_is_lacking_stops_the_run_with_the_line_to_add(servers, tmp_path):
    done = crash(servers, tmp_path, "", ["mail"], words=["--set", "store.pay.route=[]"])
    assert done.status == 2
    assert 'add { post = "/v1/receipts" } to store.pay.route' in done.output

"""`indoubt crash` on an application that knows nothing of it."""

import json
import shutil
import socket
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.engines.databases import existing
from harness.engines.local import claim_port
from harness.runfolder.records import crash_label
from tests.support.running import indoubt, urls

SHOP = [sys.executable, str(Path(__file__).parents[3] / "support/shop.py")]
SCENARIO = """
store.db.engine = "{engine}"
settle.timeout = "{timeout}"

[system.shop]
prepare = [{migrate}]
env = {{ database_URL = "${{INDOUBT_STORE_DB_URL}}", PORT = "${{INDOUBT_PORT}}" }}
quiet = "1s"
"""
CHECKOUT = """
[[system.shop.operation]]
name = "{flaw}"
given = [{{ post = "/baskets", json = {{ basketName = "${{unique}}" }}, as = "basket" }}]
request = {{ post = "/baskets/${{basket.id}}/checkout", json = {{ flaw = "{flaw}" }} }}
"""


def command(*words):
    return json.dumps([*SHOP, *words])


SERVE, WORK = f"start = {command('serve')}\n", f"process.worker.start = {command('work')}\n"


@pytest.fixture
def crash(servers, tmp_path):
    """A wrong end is watched for all of `timeout`, and a right one only until it has come."""

    def run(keys, *flaws, engine="postgres", timeout="1100ms", points=(), sets=(), out="run", more=()):
        text = SCENARIO.format(engine=engine, timeout=timeout, migrate=command("migrate")) + keys
        (tmp_path / "s.toml").write_text(text + "".join(CHECKOUT.format(flaw=flaw) for flaw in flaws))
        words = [word for point in points for word in ("--point", point)]
        words += ["--junit", tmp_path / "junit.xml", *more]
        return indoubt("crash", tmp_path / "s.toml", *words, out=tmp_path / out, env=urls(servers), sets=sets)

    return run


def ends(done):
    """By point, the verdict and each table that differs, with how."""
    assert (done.folder / "summary.json").exists(), done.output
    return {
        crash_label(trial["settings"]["point"], trial["transaction"]): (
            trial["verdict"],
            *(f"{d['table']} {d['kind']}" for d in trial["differences"]),
        )
        for trial in done.trials
    }


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_a_sound_shop_is_consistent_on_both_sides_of_each_commit(crash, engine):
    done = crash(SERVE + WORK, "sound", engine=engine, timeout="60s")
    points = [f"{side}-commit:db{n}" for n in ("", ":2", ":3") for side in ("before", "after")]
    assert ends(done) == dict.fromkeys(points, ("consistent",)), done.output
    assert [trial["faults"][0]["target"] for trial in done.trials] == ["coordinator"] * 2 + [
        "process:worker"
    ] * 4
    assert [trial["applied"] for trial in done.trials] == [0, 1, 1, 1, 1, 1]
    assert done.summary["coverage"] == {"shop": {"points": 6, "crashed": 6}}
    assert done.status == 0


@pytest.mark.parametrize(("engine", "flaw"), [("postgres", "lazy"), ("mysql", "function")])
def test_a_commit_made_by_a_function_is_crashed_even_if_it_is_not_flushed(crash, engine, flaw):
    done = crash(SERVE, flaw, engine=engine, timeout="3s")
    assert ends(done) == {
        "before-commit:db": ("consistent",),
        "after-commit:db": ("violated", "basket value"),
        "before-commit:db:2": ("violated", "basket value"),
        "after-commit:db:2": ("consistent",),
    }, done.output
    assert done.status == 1
    said = " ".join(done.output.split())
    assert f"shop is not safe: a crash between commits 1 and 2 of “{flaw}” leaves it half done." in said
    assert f"basket.closed was not changed, where a whole “{flaw}” changed it by +1." in said


def test_a_double_debit_and_a_wrong_parent_are_caught_each_in_its_own_operation(crash, tmp_path):
    points = ["after-commit:db:3 (twice)", "after-commit:db:2 (parent)"]
    done = crash(SERVE + WORK, "twice", "parent", timeout="5s", points=points)
    assert ends(done) == {
        points[0]: ("violated", "account value"),
        points[1]: ("violated", "shipment parent"),
    }, done.output
    assert done.trials[0]["violations"]["duplicate"] == 1
    twice, parent = ElementTree.parse(tmp_path / "junit.xml").iter("failure")
    assert "account in db\n  after the crash: updated" in twice.text and "shipment in db" in parent.text


def test_a_count_of_tries_is_inconclusive_until_its_end_is_accepted(crash, tmp_path):
    point = "after-commit:db:2"
    done = crash(SERVE + WORK, "tries", engine="mysql", timeout="5s", points=[point])
    assert ends(done) == {point: ("inconclusive", "shipment detail")}, done.output
    assert 'ignore = ["shipment.tries"]' in done.trials[0]["why"]
    shutil.copy(done.folder / "trials/001-shop/end.json", tmp_path / "retried.json")
    keys = SERVE + WORK + 'accept = ["retried.json"]\n'
    again = crash(keys, "tries", engine="mysql", timeout="60s", points=[point], out="again")
    assert ends(again) == {point: ("consistent",)}, again.output


def test_a_timer_that_is_slower_than_quiet_is_not_taken_for_the_operation(crash):
    keys = f"{SERVE}process.timer.start = {command('tick')}\n"
    done = crash(keys, "sound", engine="mysql", timeout="8s")
    assert ends(done) == dict.fromkeys(["before-commit:db", "after-commit:db"], ("consistent",)), done.output


def test_an_operation_past_the_limit_of_rows_is_refused(crash):
    done = crash(SERVE, "flood", engine="mysql")
    assert (done.status, "changed 501 rows of shipment; the limit is 500" in done.output) == (3, True)


def test_a_command_is_crashed_and_its_saved_scenario_runs_again(crash, servers, tmp_path):
    operation = (
        f'operation = [{{ name = "buy", request.run = {command("buy", "${unique}")}, resend = true }}]\n'
    )
    done = crash(operation, engine="mysql", timeout="5s", points=["after-rollback:db"])
    assert ends(done) == {"after-rollback:db": ("consistent",)}, done.output
    assert done.trials[0]["applied"] == 1
    saved = done.folder / "trials/001-shop/scenario.toml"
    again = indoubt("crash", saved, "--point", "after-commit:db:3", out=tmp_path / "again", env=urls(servers))
    assert ends(again) == {"after-commit:db:3": ("violated", "basket extra", "orders extra")}, again.output


async def test_recover_drops_every_database_that_was_kept(crash, servers):
    points = ["before-commit:db", "after-commit:db:2"]
    done = crash(SERVE, "function", engine="mysql", timeout="60s", points=points, more=["--keep"])
    names = {trial["databases"]["db"] for trial in done.trials}
    assert len(await existing(servers["mysql"], names)) == 1, "one start serves both trials"
    dropped = indoubt("recover", done.folder, "--apply", "--drop", env=urls(servers))
    assert dropped.status == 0, dropped.output
    assert not await existing(servers["mysql"], names)


def test_fixed_ports_are_used_and_each_process_is_still_told_apart(crash):
    with claim_port() as one, claim_port() as other:
        web, store = (each.getsockname()[1] for each in (one, other))
        url = f"mysql://${{INDOUBT_STORE_DB_USER}}:${{INDOUBT_STORE_DB_PASSWORD}}@127.0.0.1:{store}"
        sets = [f"store.db.port={store}", f"system.shop.port={web}", f"system.shop.env.PORT={web}"]
        sets.append(f"system.shop.env.database_URL={url}/${{INDOUBT_STORE_DB_DATABASE}}")
        points = ["after-commit:db", "after-commit:db:2"]
        done = crash(SERVE + WORK, "sound", engine="mysql", timeout="60s", points=points, sets=sets)
    assert ends(done) == dict.fromkeys(points, ("consistent",)), done.output
    assert [trial["faults"][0]["target"] for trial in done.trials] == ["coordinator", "process:worker"]


@pytest.mark.parametrize("key", ["system.shop.port", "store.db.port"])
def test_a_fixed_port_that_is_in_use_is_refused(crash, key):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = crash(SERVE, "sound", engine="mysql", sets=[f"{key}={port}"])
    assert (done.status, f"{key}: port {port} is in use" in done.output) == (3, True), done.output


def test_an_operation_that_commits_nothing_is_an_error_with_its_answer(crash):
    operation = 'operation = [{ name = "buy", request = { post = "/baskets/1/checkout", json = {} } }]\n'
    done = crash(SERVE + operation, engine="mysql", timeout="60s")
    assert done.status == 3
    assert 'was answered with status 403: {"error": "who are you?"}' in done.output

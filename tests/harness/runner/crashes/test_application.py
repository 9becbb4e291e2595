"""`indoubt crash` on an application that knows nothing of it.

Its work is over when it answers or is ready, so `quiet` and `settle.timeout` can be short on any machine.
"""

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
from tests.support.running import indoubt, points, urls

SHOP = [sys.executable, str(Path(__file__).parents[3] / "support/shop.py")]
SCENARIO = """
store.db.engine = "{engine}"
settle.timeout = "250ms"

[system.shop]
prepare = [{migrate}]
env = {{ database_URL = "${{INDOUBT_STORE_DB_URL}}", PORT = "${{INDOUBT_PORT}}" }}
quiet = "200ms"
"""
CHECKOUT = """
[[system.shop.operation]]
name = "{flaw}"
given = [{{ post = "/baskets", json = {{ basketName = "${{unique}}" }}, as = "basket" }}]
request = {{ post = "/baskets/${{basket.id}}/checkout", json = {{ flaw = "{flaw}" }} }}
"""


def command(*words):
    return json.dumps([*SHOP, *words])


def process(name):
    return f"process.{name} = {{ start = {command(name)}, listens = true }}\n"


SERVE, WORK = f"start = {command('serve')}\n", process("work")
SOUND = [f"{side}-commit:db{n}" for n in ("", ":2", ":3") for side in ("before", "after")]


def crash(servers, folder, keys, *flaws, engine="mysql", words=(), sets=(), out="run"):
    text = SCENARIO.format(engine=engine, migrate=command("migrate")) + keys
    (folder / "s.toml").write_text(text + "".join(CHECKOUT.format(flaw=flaw) for flaw in flaws))
    junit = ["--junit", folder / f"{out}.xml"]
    return indoubt("crash", folder / "s.toml", *junit, *words, out=folder / out, env=urls(servers), sets=sets)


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


def assert_half_done(done, flaw):
    said = " ".join(done.output.split())
    assert f"a crash between commits 1 and 2 of “{flaw}” leaves it half done" in said
    assert f"basket.closed was not changed, where a whole “{flaw}” changed it by +1." in said


async def test_a_sound_shop_on_fixed_ports_is_consistent_and_recover_drops_what_was_kept(servers, tmp_path):
    with claim_port() as one, claim_port() as other:
        web, store = (each.getsockname()[1] for each in (one, other))
        url = f"mysql://${{INDOUBT_STORE_DB_USER}}:${{INDOUBT_STORE_DB_PASSWORD}}@127.0.0.1:{store}"
        sets = [f"store.db.port={store}", f"system.shop.port={web}", f"system.shop.env.PORT={web}"]
        sets.append(f"system.shop.env.database_URL={url}/${{INDOUBT_STORE_DB_DATABASE}}")
        done = crash(servers, tmp_path, SERVE + WORK, "sound", words=["--keep"], sets=sets)
    assert ends(done) == dict.fromkeys(SOUND, ("consistent",)), done.output
    killed = [trial["faults"][0]["target"] for trial in done.trials]
    assert killed == ["coordinator"] * 2 + ["process:work"] * 4
    assert [trial["applied"] for trial in done.trials] == [0, 1, 1, 1, 1, 1]
    assert (done.status, done.summary["coverage"]) == (0, {"shop": {"points": 6, "crashed": 6}})

    names = {trial["databases"]["db"] for trial in done.trials}
    assert len(await existing(servers["mysql"], names)) == 1, "one start serves all the trials"
    dropped = indoubt("recover", done.folder, "--apply", "--drop", env=urls(servers))
    assert dropped.status == 0, dropped.output
    assert not await existing(servers["mysql"], names)


def test_on_postgres_a_function_s_commit_is_crashed_even_if_it_is_not_flushed(servers, tmp_path):
    expected = {f"{point} (sound)": ("consistent",) for point in SOUND[1::2]} | {
        "before-commit:db:2 (lazy)": ("violated", "basket value"),
        "after-commit:db:2 (lazy)": ("consistent",),
    }
    keys, words = SERVE + WORK + 'ignore = ["Orders.placed", "tick"]\n', points(*expected)
    done = crash(servers, tmp_path, keys, "sound", "lazy", engine="postgres", words=words)
    assert (done.status, ends(done)) == (1, expected), done.output
    assert_half_done(done, "lazy")


FLAWED = {
    "after-commit:db (function)": ("violated", "basket value"),
    "after-commit:db:3 (twice)": ("violated", "account value"),
    "after-commit:db:2 (parent)": ("violated", "shipment parent"),
    "after-commit:db:2 (tries)": ("inconclusive", "shipment detail"),
}


@pytest.fixture(scope="module")
def flawed(servers, tmp_path_factory):
    folder, flaws = tmp_path_factory.mktemp("flaws"), ("function", "twice", "parent", "tries")
    return crash(servers, folder, SERVE + WORK, *flaws, words=points(*FLAWED))


def test_each_flaw_is_caught_in_its_own_operation(flawed):
    assert (flawed.status, ends(flawed)) == (1, FLAWED), flawed.output
    assert_half_done(flawed, "function")
    assert flawed.trials[1]["violations"]["duplicate"] == 1
    _, twice, parent = ElementTree.parse(flawed.folder.with_suffix(".xml")).iter("failure")
    assert "account in db\n  after the crash: updated" in twice.text and "shipment in db" in parent.text


def test_a_count_of_tries_is_inconclusive_until_its_end_is_accepted(flawed, servers, tmp_path):
    assert 'ignore = ["shipment.tries"]' in flawed.trials[3]["why"]
    shutil.copy(flawed.folder / "trials/004-shop/end.json", tmp_path / "retried.json")
    keys, point = SERVE + WORK + 'accept = ["retried.json"]\n', "after-commit:db:2"
    again = crash(servers, tmp_path, keys, "tries", words=points(point))
    assert ends(again) == {point: ("consistent",)}, again.output


def test_a_timer_that_is_slower_than_quiet_is_not_taken_for_the_operation(servers, tmp_path):
    done = crash(servers, tmp_path, SERVE + process("tick"), "ticked")
    assert ends(done) == dict.fromkeys(SOUND[:2], ("consistent",)), done.output


def test_a_command_is_crashed_and_its_saved_scenario_runs_again(servers, tmp_path):
    buy = f'operation = [{{ name = "buy", request.run = {command("buy", "${unique}")}, resend = true }}]\n'
    done = crash(servers, tmp_path, buy, words=points("after-rollback:db"))
    assert ends(done) == {"after-rollback:db": ("consistent",)}, done.output
    assert done.trials[0]["applied"] == 1
    saved = done.folder / "trials/001-shop/scenario.toml"
    again = indoubt("crash", saved, "--point", "after-commit:db:3", out=tmp_path / "again", env=urls(servers))
    assert ends(again) == {"after-commit:db:3": ("violated", "basket extra", "orders extra")}, again.output


def test_an_operation_past_the_limit_of_rows_is_refused(servers, tmp_path):
    done = crash(servers, tmp_path, SERVE, "flood")
    assert (done.status, "changed 501 rows of shipment; the limit is 500" in done.output) == (3, True)


def test_a_misspelt_name_in_ignore_is_refused_with_the_nearest(servers, tmp_path):
    done = crash(servers, tmp_path, SERVE + 'ignore = ["job", "shipment.trys"]\n', "none")
    assert done.status == 2
    assert 's.toml: system.shop.ignore: no table or column is named "shipment.trys"' in done.output
    assert 'the nearest are "shipment.tries"' in done.output


@pytest.mark.parametrize("key", ["system.shop.port", "store.db.port"])
def test_a_fixed_port_that_is_in_use_is_refused(servers, tmp_path, key):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = crash(servers, tmp_path, SERVE, "none", sets=[f"{key}={port}"])
    assert (done.status, f"{key}: port {port} is in use" in done.output) == (3, True), done.output


def test_an_operation_that_commits_nothing_is_an_error_with_its_answer(servers, tmp_path):
    operation = 'operation = [{ name = "buy", request = { post = "/baskets/1/checkout", json = {} } }]\n'
    done = crash(servers, tmp_path, SERVE + operation)
    assert done.status == 3
    assert 'was answered with status 403: {"error": "who are you?"}' in done.output

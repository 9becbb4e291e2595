"""An `operation` in the place of POST /operations, with a workload whose steps have only evidence."""

import json
import sys
from pathlib import Path

import pytest

from tests.harness.service.payments import LOAD
from tests.support.running import indoubt, urls

SHOP = [sys.executable, str(Path(__file__).parents[2] / "support/shop.py")]
BASKETS = """
store.db = { engine = "postgres", setup = "SELECT 1" }
params.flaw = { choice = ["none"] }
invariant = [{ name = "no debt", empty.db = "SELECT id FROM account WHERE balance < 0" }]
step = [{ name = "close", store = "db", evidence = "SELECT name FROM basket WHERE closed = 1" }]
"""
TALLY = """
store.cache = { engine = "redis", setup = "redis.call('SET', 'open', 1)" }
step = [{ name = "note", store = "cache", evidence = "return redis.call('LRANGE', 'notes', 0, -1)" }]
"""
PUSH = """
import os, redis, sys
store = redis.from_url(os.environ["INDOUBT_STORE_CACHE_URL"])
prefix = os.environ["INDOUBT_STORE_CACHE_DATABASE"]
assert store.get(f"{prefix}:open")
store.rpush(f"{prefix}:notes", sys.argv[1])
"""


def shop(name, request):
    return f"""
[system.{name}]
prepare = [{json.dumps([*SHOP, "migrate"])}]
start = {json.dumps([*SHOP, "serve"])}
env = {{ database_URL = "${{INDOUBT_STORE_DB_URL}}", PORT = "${{INDOUBT_PORT}}" }}
quiet = "100ms"
[[system.{name}.operation]]
name = "checkout"
given = [{{ post = "/baskets", json = {{ basketName = "${{op_id}}" }}, as = "basket" }}]
request = {{ post = "/baskets/${{basket.id}}/{request}", json = {{ flaw = "${{params.flaw}}" }} }}
"""


@pytest.fixture
def run(servers, tmp_path):
    def of(name, workload, text, *words):
        (tmp_path / f"{name}.toml").write_text(workload)
        (tmp_path / "s.toml").write_text(f'workload = "{name}.toml"\n{LOAD}{text}')
        return indoubt("run", tmp_path / "s.toml", *words, out=tmp_path / "run", env=urls(servers))

    return of


def test_each_operation_has_its_own_given_and_its_status_is_its_outcome(run):
    done = run(
        "checkout", BASKETS, shop("good", "checkout") + shop("bad", "cancel"), "--protocol", "good,bad"
    )
    assert (done.of("good")["verdict"], done.of("good")["applied"]) == ("consistent", 6), done.output
    assert done.of("good")["outcomes"]["committed"] == done.of("bad")["outcomes"]["rejected"] == 6
    assert set(done.histories[1].clients["reason"]) == {"status 403"}


def test_commands_run_side_by_side_and_redis_keys_begin_as_the_manual_says(run):
    command = json.dumps([sys.executable, "-c", PUSH, "${op_id}"])
    text = f'system.mine = {{ quiet = "100ms", operation = [{{ name = "tally", request.run = {command} }}] }}'
    done = run("tally", TALLY, text, "--protocol", "mine", "--set", "load.duration=150ms")
    assert (done.of("mine")["verdict"], done.of("mine")["applied"]) == ("consistent", 3), done.output


def test_a_built_in_protocol_needs_each_do(run):
    done = run("tally", TALLY, 'protocols = ["saga"]')
    assert (done.status, 'step "note" has no do, which saga needs' in done.output) == (2, True), done.output

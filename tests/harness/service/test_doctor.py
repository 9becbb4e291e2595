"""The first ten minutes with an application: `init`, and what `doctor` says of each mistake."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.harness.service.payments import WORKLOAD, on_one_line, scenario, system
from tests.support.running import indoubt, urls

SHOP = [sys.executable, str(Path(__file__).parents[2] / "support/shop.py")]
DEEP_ERROR = "print('StoreError: no such row', *['  at frame'] * 40, sep='\\n'); exit(4)"
QUIET = ["sh", "-c", 'exec "$@" 2>&1 | tail -1', "sh", *SHOP, "serve"]  # with no traceback of its own
IDLE = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "${INDOUBT_PORT}"]
URL = "${INDOUBT_STORE_DB_URL}"
CHECKOUT = """
given = [{ post = "/baskets", json = { basketName = "${unique}" }, as = "basket" }]
request = { post = "/baskets/${basket.id}/checkout", json = { flaw = "function" } }
"""


def shop(name, start=(*SHOP, "serve"), prepare=((*SHOP, "migrate"),), url=URL, requests=CHECKOUT):
    return f"""
[system.{name}]
prepare = {json.dumps(prepare)}
start = {json.dumps(start)}
env = {{ database_URL = "{url}", PORT = "${{INDOUBT_PORT}}" }}
quiet = "100ms"
[[system.{name}.operation]]
name = "checkout"
{requests}
"""


@pytest.fixture(scope="module")
def said(servers, tmp_path_factory):
    """By system, on one line."""
    folder = tmp_path_factory.mktemp("doctor")
    systems = [
        shop("sound"),
        shop("refused", requests='request = { post = "/baskets/1/checkout", json = {} }'),
        shop("unprepared", prepare=[[sys.executable, "-c", DEEP_ERROR]]),
        shop(
            "stranger",
            start=QUIET,
            prepare=[],
            url="postgresql://nobody:wrong@127.0.0.1:${INDOUBT_STORE_DB_PORT}/x",
        ),
        shop("idle", start=IDLE, prepare=[], requests='request = { get = "/" }'),
    ]
    (folder / "s.toml").write_text('store.db.engine = "postgres"\n' + "".join(systems))
    done = indoubt("doctor", folder / "s.toml", env=urls(servers) | {"TMPDIR": str(folder)})
    assert (done.status, "4 failed" in done.output) == (3, True), done.output
    return {part.partition(",")[0]: on_one_line(part) for part in done.output.split("Starting ")}


def test_it_lists_the_commits_of_each_operation(said):
    assert "its prepare ran, and it started" in said["sound"]
    assert '"checkout" makes 2 commits: 1. db: inserts orders 2. db: updates basket' in said["sound"]
    assert "FAIL" not in said["sound"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("refused", 'status 403: {"error": "who are you?"}'),
        ("unprepared", "prepare.log: StoreError: no such row"),
        (
            "stranger",
            'the server of "db" refused its login: password authentication failed for user "nobody"',
        ),
        ("idle", "it never connected to db"),
    ],
)
def test_a_failure_gives_its_cause_and_logs_that_are_still_there(said, name, cause):
    assert cause in said[name]
    assert list(Path(re.search(r"/\S+/logs", said[name])[0]).glob("*.log"))


async def test_the_manuals_account_is_told_what_reading_the_log_needs(old, tmp_path):
    (tmp_path / "s.toml").write_text('store.db.engine = "postgres"\n' + shop("sound"))
    done = await old.indoubt("doctor", tmp_path / "s.toml")
    assert (done.status, "ALTER ROLE bench REPLICATION" in done.output) == (3, True), done.output


async def test_a_service_with_a_workload_needs_no_log_and_has_its_evidence_checked(old, tmp_path):
    blind = WORKLOAD.replace("payment FROM credit", "payment FROM credit WHERE false")
    keys = 'protocols = ["mine"]\nsettle.timeout = "2s"\n', system("mine")
    done = await old.indoubt("doctor", scenario(tmp_path, *keys))
    assert "WARN  mine: indoubt crash needs each server's log" in done.output
    assert (done.status, 'mine: one "w" committed, and its evidence is there' in done.output) == (0, True), (
        done.output
    )
    done = await old.indoubt("doctor", scenario(tmp_path, *keys, workload=blind))
    assert (done.status, 'the evidence of step "credit" returned its id 0 times' in done.output) == (2, True)


def test_a_protocols_rehearsal_checks_evidence_too(servers, tmp_path):
    twice = WORKLOAD.replace("payment FROM credit", "payment FROM credit, (SELECT 1 UNION SELECT 2) AS two")
    done = indoubt("doctor", scenario(tmp_path, 'protocols = ["2pc"]', workload=twice), env=urls(servers))
    assert done.status == 2
    assert 'step "credit", evidence: returned the operation\'s id 2 times' in done.output


def test_the_starter_loads_and_asks_for_the_users_program(tmp_path):
    assert indoubt("init", tmp_path, "--example", "app").status == 0
    done = indoubt("crash", tmp_path / "scenario.toml", cwd=tmp_path)
    assert (done.status, 'no program named "./your-app" was found' in done.output) == (2, True), done.output

"""What `run` says of a sound service, and of the same service with each of several flaws."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.running import indoubt, urls
from tests.support.servers import query

HERE = Path(__file__).parent
SETTLING = ["sound", "more", "ignoring", "double-refund", "late", "socket-branch"]


@pytest.fixture(scope="module")
def done(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flawed")
    systems = [
        f"system.{name}.start = {json.dumps([sys.executable, str(HERE / 'flawed.py'), flaw])}\n"
        f'system.{name}.quiet = "100ms"\n'
        for name, flaw in (
            {name: name for name in [*SETTLING, "left-open", "socket"]} | {"ignoring": "more"}
        ).items()
    ]
    (folder / "s.toml").write_text(f"""
        workload = "{HERE}/flawed.toml"
        load = {{ rate = 40, warmup = 0, duration = "250ms", timeout = "60s" }}
        {"".join(systems)}
        system.ignoring.ignore = ["bonus"]
        case = [
            {{ name = "settles", protocols = {json.dumps(SETTLING)} }},
            {{ name = "never settles", protocols = ["left-open", "socket"], settle.timeout = "300ms" }},
        ]
    """)
    return indoubt("run", folder / "s.toml", out=folder / "run", env=urls(servers), checked=True)


def test_tables_of_its_own_and_those_that_it_leaves_alone_need_no_check(done):
    assert done.of("sound")["verdict"] == "consistent", done.output
    assert done.of("sound")["outcomes"]["rejected"] == 2


def test_a_table_that_a_function_wrote_needs_a_check_or_an_ignore(done):
    assert done.of("more")["verdict"] == "inconclusive"
    assert 'system.more.ignore = ["bonus"]' in done.of("more")["why"]
    assert done.of("ignoring")["verdict"] == "consistent"


def test_an_undo_that_ran_twice_is_a_duplicate(done):
    assert done.of("double-refund")["why"] == "2 duplicate"


def test_a_repeat_that_comes_after_the_quiet_time_is_waited_for(done):
    assert done.of("late")["why"] == "1 duplicate"


def test_a_transaction_that_is_left_open_is_stuck(done):
    assert done.of("left-open")["why"] == "1 stuck"


def test_one_commit_past_the_proxy_leaves_it_unjudged(done):
    assert done.of("socket")["verdict"] == "inconclusive"
    assert '"wallets" was changed by a connection that did not pass the proxy' in done.of("socket")["why"]


async def test_a_branch_that_was_prepared_past_the_proxy_is_found_and_cleared(done, servers):
    assert done.of("socket-branch")["why"] == "1 stuck"
    assert not await query(servers["mysql"].address, "mysql", "XA RECOVER")

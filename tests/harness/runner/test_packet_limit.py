"""A broker with a limit on its packets."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from harness.engines.mosquitto import engine as mosquitto
from harness.engines.options import ServerOptions
from tests.support.running import indoubt, urls
from tests.support.servers import open_servers

LIMIT = 3000
WORKLOAD = """
[store.east]
engine = "postgres"
setup = "CREATE TABLE document (id int)"

[store.west]
engine = "postgres"
setup = "CREATE TABLE copy (body text)"

[[step]]
name = "fetch"
store = "east"
do = "SELECT repeat('x', {size}) AS body"
undo = []

[[step]]
name = "file"
store = "west"
do = "INSERT INTO copy VALUES (:body)"
"""
SCENARIO = """
workload = "workload.toml"
load = { rate = 20, warmup = 0, duration = 0.8, timeout = 60 }
reader.rate = 0
tuning.retry_budget = 60
"""


@pytest.fixture
def limited(supervisor, tmp_path, monkeypatch):
    @asynccontextmanager
    async def limited(setting):
        monkeypatch.setitem(mosquitto.SETTINGS, setting, str(LIMIT))
        async with open_servers(["broker"], ServerOptions(), supervisor, tmp_path) as own:
            yield own

    return limited


async def run(tmp_path, servers, size, more):
    (tmp_path / "workload.toml").write_text(WORKLOAD.format(size=size))
    (tmp_path / "scenario.toml").write_text(SCENARIO + more)
    words = "run", tmp_path / "scenario.toml"
    return await asyncio.to_thread(indoubt, *words, out=tmp_path / "out", env=urls(servers))


@pytest.mark.parametrize(
    ("setting", "senders", "others"),
    [("max_packet_size", ["saga"], ["2pc"]), ("message_size_limit", ["choreography"], [])],
)
async def test_a_message_that_is_too_large_is_named_and_blames_no_protocol(
    limited, servers, tmp_path, setting, senders, others
):
    async with limited(setting) as own:
        done = await run(tmp_path, servers | own, 5000, f"protocols = {senders + others}")

    assert done.verdicts == dict.fromkeys(senders, "inconclusive") | dict.fromkeys(others, "consistent")
    assert done.status == 3
    for protocol in senders:
        for words in ('step "fetch"', "needs 5,", "at most 3,000", ":body is the largest", "max_packet_size"):
            assert words in done.of(protocol)["why"]


async def test_messages_that_each_fit_are_not_batched_past_the_limit(limited, servers, tmp_path):
    backlog = 'protocols = ["saga"]\n[[fault]]\nkind = "kill"\ntarget = "service:west"\nat = 0'
    async with limited("max_packet_size") as own:
        done = await run(tmp_path, servers | own, 1000, backlog)

    assert done.verdicts == {"saga": "consistent"}, done.output
    assert done.of("saga")["applied"] == done.of("saga")["scheduled"]

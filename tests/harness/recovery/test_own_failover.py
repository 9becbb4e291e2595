"""The user's own failover, in which the address leads to a standby before that is promoted."""

import asyncio
import json
import signal
import sys
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

from harness.faults.pair import open_pair
from harness.faults.proxy import Proxy
from harness.scenario.model import Replica
from tests.support.outside import Outside
from tests.support.waiting import until

# The user's command. The test carries out each of its two steps, so a command that is killed does only one.
COMMAND = """
import socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
    for step in range(2):
        test.sendall(b"\\n")
        test.recv(1)
"""
SCENARIO = """
workload = "transfer"
tuning = {{ retry_budget = "2m" }}
load = {{ rate = 10, warmup = "300ms", duration = "{duration}", timeout = "3m" }}
settle.timeout = "3m"
fault = [{faults}]
{servers}
"""


@pytest.fixture
async def own(servers, tmp_path):
    """Gives the servers and a scenario. An address stays read-only until `meanwhile` returns."""

    async def own(engines, meanwhile, duration):
        fronts, keys = {}, []
        for engine in engines:
            pair = await open_pair(servers[engine], Replica("sync"), tmp_path, stack, may_fail_over=True)
            front = await stack.enter_async_context(Proxy(pair.address.host, pair.address.port))
            listener = await asyncio.start_server(partial(fail_over, pair, front, meanwhile), "127.0.0.1", 0)
            stack.enter_context(closing(listener))
            address = replace(pair.address, port=front.port)
            fronts[engine] = SimpleNamespace(name=engine, engine=pair.engine, address=address)
            command = [sys.executable, "-c", COMMAND, str(listener.sockets[0].getsockname()[1])]
            keys += (
                f"commands.{engine}.failover = {json.dumps(command)}",
                f'server.{engine}.replica.mode = "sync"',
            )
        faults = ", ".join(f'{{ kind = "failover", target = "{engine}", at = 0 }}' for engine in engines)
        scenario = SCENARIO.format(duration=duration, faults=faults, servers="\n".join(keys))
        return Outside({**servers, **fronts}), scenario

    async with AsyncExitStack() as stack:
        yield own


async def fail_over(pair, front, meanwhile, reader, writer):
    with closing(writer):
        await reader.readline()
        await pair.lose_primary()
        front.upstream = pair.standby.address.host, pair.standby.address.port
        await meanwhile(pair.name)
        writer.write(b"\n")
        if await reader.readline():
            await pair.start()
            writer.write(b"\n")


@pytest.mark.parametrize(("protocol", "engines"), [("2pc", ["postgres", "mysql"]), ("saga", ["postgres"])])
async def test_a_read_only_moment_is_ridden_out(own, tmp_path, protocol, engines):
    async def until_met(server):
        def met():
            lines = (line for path in tmp_path.glob("run/trials/*/events/*.tsv") for line in path.open())
            return any(f"cannot connect to {server}" in line and "read-only" in line for line in lines)

        await until(met)

    outside, scenario = await own(engines, until_met, "1s")
    (tmp_path / "s.toml").write_text(scenario)
    done = await outside.indoubt("run", tmp_path / "s.toml", "--protocol", protocol, out=tmp_path / "run")
    assert (done.status, done.verdicts) == (0, {protocol: "consistent"}), done.output
    trial = done.of(protocol)
    assert [fault["fired"] for fault in trial["faults"]] == [True] * len(engines)
    assert trial["outcomes"]["committed"] + trial["outcomes"]["rejected"] == trial["scheduled"]
    assert await outside.left(done.folder) == (set(), set())


async def test_ctrl_c_in_the_middle_leaves_a_working_primary(own, tmp_path):
    demoted, interrupted = asyncio.Event(), asyncio.Event()

    async def until_interrupted(_):
        demoted.set()
        await interrupted.wait()

    outside, scenario = await own(["postgres"], until_interrupted, "10m")
    async with outside.started(tmp_path, scenario, "--protocol", "2pc") as run:
        await run.until(demoted.is_set)
        ending = asyncio.create_task(run.end(signal.SIGINT))
        await run.until(lambda: "Waiting for commands.postgres.failover" in run.output)
        interrupted.set()
        assert await ending == 3
    assert await outside.ask("postgres", "SELECT pg_is_in_recovery()") == [(False,)]
    assert await outside.left(run.folder) == (set(), set()), run.output

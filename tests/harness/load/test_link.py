"""What a client may conclude from each way in which a request can go."""

import asyncio
import os
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager

import gevent
import pytest

from harness.load import link
from harness.load.job import NOBODY_THERE
from harness.load.link import Link, NoAnswer, NotSent
from tests.coordinators.listening import listening

OK = b'HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\n{"a": 1}'
HANG_UP = None


@asynccontextmanager
async def client(host, port):
    """gevent runs in a thread of its own, away from the tests' event loop."""
    with ThreadPoolExecutor(1) as thread:

        def run(work):
            return asyncio.get_running_loop().run_in_executor(thread, work)

        def post(patience_s, deadline_s):
            with gevent.Timeout(deadline_s, EOFError):
                return made.post(b"{}", patience_s)

        made = await run(lambda: Link(host, port, "token"))
        try:
            yield lambda patience_s=None, deadline_s=30: run(lambda: post(patience_s, deadline_s))
        finally:
            await run(made.close)


@asynccontextmanager
async def endpoint(*script, probed=lambda writer: None):
    """Each request gets the script's next list of answers. Gives `post`, and the port of each request."""
    script, ports = iter(script), []

    async def converse(reader, writer):
        while not (await reader.readuntil(b"\r\n\r\n")).startswith(b"GET"):
            await reader.readexactly(2)
            ports.append(writer.get_extra_info("peername")[1])
            for answer in next(script):
                if answer is HANG_UP:
                    writer.write_eof()
                elif sent := answer if isinstance(answer, bytes) else await answer():
                    writer.write(sent)
        probed(writer)

    async with listening(converse) as address, client(address.host, address.port) as post:
        yield post, ports


async def test_a_refusal_is_certain():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        async with client(*deaf.getsockname()) as post:
            with pytest.raises(NotSent):
                await post()


async def test_a_proxys_refusal_is_certain_and_its_connection_is_not_used_again(monkeypatch):
    monkeypatch.setattr(link, "REFUSED_S", 0)
    async with endpoint([NOBODY_THERE], [OK]) as (post, ports):
        with pytest.raises(NotSent):
            await post()
        assert await post() == {"a": 1}
    assert len(set(ports)) == 2


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (b"", "the connection was lost"),
        (OK[:20], "the connection was lost"),
        (OK[:-3], "the connection was lost"),
        (b"no HTTP at all", "the connection was lost"),
        (b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n", "HTTP/1.1 503 Busy"),
    ],
)
async def test_a_request_with_no_good_answer_is_unknown_and_is_not_sent_again(answer, reason):
    async with endpoint([OK], [answer, HANG_UP], [OK]) as (post, ports):
        await post()
        with pytest.raises(NoAnswer, match=f"^{reason}$"):
            await post()
        assert len(ports) == 2
        assert await post() == {"a": 1}


async def test_a_connection_is_kept_however_high_its_descriptor():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as undo:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
        undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            undo.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        async with endpoint([OK], [OK], [OK]) as (post, ports):
            assert [await post() for _ in range(3)] == [{"a": 1}] * 3
    assert len(set(ports)) == 1


async def test_a_connection_that_ended_while_idle_costs_no_request():
    ended = asyncio.Event()

    async def say_so():
        ended.set()
        return b""

    async with endpoint([OK, HANG_UP, say_so], [OK]) as (post, ports):
        await post()
        await ended.wait()
        assert await post() == {"a": 1}
    assert len(set(ports)) == 2


async def test_an_answer_that_comes_after_the_deadline_goes_to_nobody_else():
    async with endpoint([], [OK]) as (post, ports):
        with pytest.raises(EOFError):
            await post(deadline_s=0.5)
        assert await post() == {"a": 1}
    assert len(set(ports)) == 2


async def test_patience_runs_out_on_a_silent_endpoint():
    async with endpoint([]) as (post, _):
        with pytest.raises(NoAnswer, match=link.SILENT):
            await post(0.1)


async def test_patience_lasts_for_an_endpoint_that_is_only_slow():
    probes = asyncio.Queue()

    def turn_away(writer):
        writer.write(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n")
        probes.put_nowait(None)

    async def after_two_probes():
        await probes.get()
        await probes.get()
        return OK

    async with endpoint([after_two_probes], probed=turn_away) as (post, _):
        assert await post(1.0) == {"a": 1}

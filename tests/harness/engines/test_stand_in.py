"""The stand-in for another company's API, over real connections."""

import asyncio
import io
import json
import logging
from contextlib import AsyncExitStack
from types import SimpleNamespace

import aiohttp
import psutil
import pytest

from harness.engines.table import ENGINES
from tests.support.waiting import until
from workloads.model import OutsideStore
from workloads.routes import Route

CHARGES = "/v1/charges"
ROUTES = (
    Route("POST", CHARGES, 201, {"Id": "ch_${unique}", "paid": True}),
    Route("POST", "/v1/charges/{id}/capture", 200, {"id": "${id}"}),
    Route("POST", "/v1/charges/all/capture", 200, "all"),
    Route("POST", "/bot{token}/send", 500, {"try": "${unique}"}),
    Route("GET", CHARGES, 200, []),
)


@pytest.fixture
async def pay(tmp_path):
    """`rows` are those of its calls. While `gate` is closed, they wait before they are carried out."""
    engine = ENGINES["http"]
    server = engine.in_process("pay-server", engine, tmp_path / "log")
    server.serve(OutsideStore("pay", "http", routes=ROUTES), ["hush-hush"])
    pay = SimpleNamespace(server=server, rows=[], arrived=asyncio.Event(), gate=asyncio.Event())
    pay.gate.set()

    async def watch(port, route, carry_out):
        pay.arrived.set()
        await pay.gate.wait()
        pay.rows += filter(None, [carry_out().row])
        return True

    async def call(path=CHARGES, key=None, method="POST", headers=(), **body):
        headers = dict(headers) | ({"Idempotency-Key": key} if key else {})
        async with session.request(method, path, headers=headers, **body) as response:
            return response.status, await response.json()

    server.watch, pay.call = watch, call
    async with AsyncExitStack() as stack:
        await server.open()
        stack.push_async_callback(server.close)
        session = await stack.enter_async_context(aiohttp.ClientSession(f"http://{server.place}"))
        yield pay


async def test_a_repeat_gets_the_first_answer_and_is_no_new_row(pay):
    first = await pay.call(key="a", data={"amount": "5", "currency": "eur"})
    assert first == await pay.call(key="a", data={"currency": "eur", "amount": "5"})
    assert (first[0], first[1]["paid"]) == (201, True)
    assert pay.rows == [
        {"key": "a", "body->amount": "5", "body->currency": "eur", "answer->Id": first[1]["Id"]}
    ]
    answers = [first, await pay.call(key="b"), await pay.call(), await pay.call()]
    assert len({answer["Id"] for _, answer in answers}) == len(pay.rows) == 4
    assert (await pay.call(method="GET", key="a"), len(pay.rows)) == ((200, []), 4)


@pytest.mark.parametrize(
    "other", [{"json": {"amount": 6}}, {"params": {"n": 1}}, {"path": "/v1/charges/ch_1/capture"}]
)
async def test_a_known_key_with_other_parameters_gets_400(pay, other):
    await pay.call(key="a", json={"amount": 5})
    status, answer = await pay.call(key="a", **{"json": {"amount": 5}} | other)
    assert (status, answer["error"]["type"], len(pay.rows)) == (400, "idempotency_error", 1)


async def test_a_key_gets_409_while_its_first_call_runs(pay):
    pay.gate.clear()
    first = asyncio.create_task(pay.call(key="a"))
    await pay.arrived.wait()
    assert (await pay.call(key="a"))[0] == 409
    pay.gate.set()
    assert (await first, len(pay.rows)) == (await pay.call(key="a"), 1)


async def test_a_saved_500_is_replayed(pay):
    first = await pay.call("/bot1/send", key="a")
    assert (first[0], await pay.call("/bot1/send", key="a"), len(pay.rows)) == (500, first, 1)


async def test_a_path_s_id_and_its_query_are_values_and_the_fullest_route_wins(pay):
    odd = 'é"<b>${id}'
    assert await pay.call(f"/v1/charges/{odd}/capture?e[]=a&e[]=b") == (200, {"id": odd})
    assert pay.rows == [{"key": None, "path->id": odd, "query->e[]->0": "a", "query->e[]->1": "b"}]
    assert await pay.call("/v1/charges/all/capture") == (200, "all")


def multipart():
    form = aiohttp.FormData({"to": "é"})
    form.add_field("file", io.BytesIO(b"%PDF"), filename="a.pdf")
    return {"data": form}


async def chunks():
    for chunk in (b'{"to"', ': "é"}'.encode()):
        yield chunk


@pytest.mark.parametrize(
    "body",
    [
        lambda: {"json": {"to": "é"}, "compress": "gzip"},
        lambda: {"data": {"to": "é"}, "expect100": True},
        lambda: {"data": '{"to": "é"}', "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        lambda: {"data": chunks()},
        multipart,
    ],
    ids=["gzip", "form", "json-as-form", "chunked", "multipart"],
)
async def test_each_kind_of_body_is_read_and_its_repeat_is_known(pay, body):
    assert await pay.call(key="a", **body()) == await pay.call(key="a", **body())
    assert [row["body->to"] for row in pay.rows] == ["é"]


async def test_no_secret_is_in_a_row_a_trouble_or_the_log(pay, caplog):
    caplog.set_level(logging.DEBUG)
    basic = {"Authorization": "Basic dXNlcjpTRUNSRVQx", "X-Api-Key": "SECRET2"}  # user:SECRET1
    body = {
        "note": "SECRET1 SECRET2 \ud83d",
        "items": [{"client_secret": "SECRET3"}],
        "card": {"number": "SECRET4"},
    }
    await pay.call("/botSECRET5/send?key=SECRET6", headers=basic, json=body | {"author": "Ann"})
    await pay.call(data=b"<key>SECRET7</key>")
    await pay.call("/hooks/SECRET8/hush-hush?SECRET9")
    reader, writer = await asyncio.open_connection(pay.server.address.host, pay.server.address.port)
    writer.write(b"POST / HTTP/1.1\r\nAuthorization SECRET0\r\n\r\n")
    assert b" 400 " in await reader.read()
    writer.close()
    saved = json.dumps([pay.rows, pay.server.troubles(), caplog.text], ensure_ascii=False).encode()
    assert b"SECRET" not in saved and b"hush" not in saved
    assert pay.rows[0]["body->author"] == "Ann"


async def test_a_route_that_it_lacks_is_named_once_and_nothing_is_forwarded(pay):
    arrivals = []
    async with await asyncio.start_server(lambda *_: arrivals.append(1), "127.0.0.1", 0) as real:
        url = f"http://127.0.0.1:{real.sockets[0].getsockname()[1]}/v1/refunds/re_1"
        async with aiohttp.ClientSession() as session:
            assert (await session.delete(url, proxy=f"http://{pay.server.place}")).status == 404
    assert (await pay.call("/v1/refunds/re_2", method="DELETE"))[0] == 404
    line = 'it called a route that "pay" lacks: add { delete = "/v1/refunds/{id}" } to store.pay.route'
    assert (pay.server.troubles(), arrivals, pay.rows) == ([line], [], [])


async def test_it_can_be_frozen_and_killed_and_keeps_its_keys_until_it_is_emptied(pay):
    server, first = pay.server, await pay.call(key="a")
    own = psutil.Process().net_connections("tcp")
    listeners = [each.laddr.ip for each in own if each.laddr.port == server.address.port and not each.raddr]
    assert listeners == ["127.0.0.1"]
    await server.pause()
    held = asyncio.create_task(pay.call("/v1/charges/all/capture"))
    await until(lambda: ROUTES[2] in server.called)
    await server.kill()
    for call in (held, pay.call()):
        with pytest.raises(aiohttp.ClientConnectionError):
            await call
    await server.start()
    assert (await pay.call(key="a"), len(pay.rows)) == (first, 1)
    await server.engine.outside.empty(server)
    assert await pay.call(key="a") != first

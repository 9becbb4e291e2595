"""The requests that an application gets, and what its answers tell."""

import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from harness.scenario.operations import Request
from harness.service.client import Client
from harness.service.requests import NoSuchValue


@pytest.fixture
async def shop():
    """A client, and each request that has reached its application. A query says how to answer."""
    seen = []

    async def answer(request):
        seen.append((request.method, request.raw_path, request.headers.copy(), await request.text()))
        if "die" in request.query:
            request.transport.abort()
        headers = {"Set-Cookie": "csrf=a/b=; Secure; Path=/", "Location": request.query.get("to", "")}
        body = {"id": 7, "lines": [{"name": "a/b c"}], "key": "hunter22"}
        return web.json_response(body, status=int(request.query.get("status", 200)), headers=headers)

    application = web.Application()
    application.router.add_route("*", "/{any:.*}", answer)
    async with Server(application, host="127.0.0.1") as server:
        base = f"http://127.0.0.1:{server.port}"
        async with Client(base, None, {"unique": 'u"1'}, 60, ["hunter22"]) as client:
            yield SimpleNamespace(send=client.send, seen=seen)


async def test_a_later_request_has_the_cookies_and_the_values_of_an_earlier_answer(shop):
    first = await shop.send(Request("GET", "/cart", kept_as="cart"))
    assert "hunter22" not in first.text
    body = {"cartId": "${cart.id}", "note": "for ${unique}"}
    await shop.send(Request("PUT", "/carts/${cart.lines.0.name}", body, headers={"X-Csrf": "${cookie.csrf}"}))
    await shop.send(Request("POST", "/pay", form={"byName": "${unique} & co", "ids": [1, "${cart.id}"]}))
    _, (_, path, headers, text), (*_, form) = shop.seen
    assert (path, headers["Cookie"], headers["X-Csrf"]) == ("/carts/a%2Fb%20c", "csrf=a/b=", "a/b=")
    assert json.loads(text) == {"cartId": 7, "note": 'for u"1'}
    assert form == "byName=u%221+%26+co&ids=1&ids=7"
    with pytest.raises(NoSuchValue, match="cart has no 'total'; it has id, lines, key"):
        await shop.send(Request("GET", "/${cart.total}"))


@pytest.mark.parametrize(("status", "told"), [(201, "yes"), (409, "no"), (503, "unknown")])
async def test_the_status_is_the_answer(shop, status, told):
    assert (await shop.send(Request("POST", f"/?status={status}"))).told == told


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
async def test_a_request_whose_connection_dies_is_not_sent_again(shop, method):
    await shop.send(Request("GET", "/"))
    answer = await shop.send(Request(method, "/?die"))
    assert (answer.told, answer.status, len(shop.seen)) == ("unknown", None, 2)


async def test_a_redirect_is_followed_only_within_the_application(shop):
    assert (await shop.send(Request("POST", "/?status=303&to=/thanks", json={}))).told == "yes"
    assert (shop.seen[1][:2], shop.seen[1][3]) == (("GET", "/thanks"), "")
    async with Server(web.Application(), host="127.0.0.1") as other:
        away = await shop.send(Request("POST", f"/?status=303&to=http://127.0.0.1:{other.port}/"))
    assert (away.told, away.status) == ("unknown", 303)

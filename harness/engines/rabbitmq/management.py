"""RabbitMQ's HTTP API. AMQP itself can neither list queues nor count unacknowledged messages."""

from base64 import b64encode
from typing import Any
from urllib.parse import quote

import aiohttp

from coordinators.model import Address
from harness.engines.model import NoAnswer, QueryError

VHOST = "/"  # the one that a client uses unless it is told otherwise
TIMEOUT_S = 60.0

_VHOST = quote(VHOST, safe="")
_ALL_RIGHTS = dict.fromkeys(("configure", "write", "read"), ".*")


def api_port(port: int) -> int:
    """Given the port of AMQP."""
    return port + 1


async def version(address: Address) -> str:
    return str(await _ask(address, "GET", "version"))


async def empty(address: Address) -> None:
    """Drop every queue, exchange and message, and close every connection."""
    await _ask(address, "DELETE", f"vhosts/{_VHOST}")
    await _ask(address, "PUT", f"vhosts/{_VHOST}", {})
    await _ask(address, "PUT", f"permissions/{_VHOST}/{address.user}", _ALL_RIGHTS)


async def admit_guest(address: Address, admit: bool) -> None:
    """A client that is told no account logs in as guest. That one cannot use this API."""
    if admit:
        await _ask(address, "PUT", "users/guest", {"password": "guest", "tags": ""})
        await _ask(address, "PUT", f"permissions/{_VHOST}/guest", _ALL_RIGHTS)
    else:
        await _ask(address, "POST", "users/bulk-delete", {"users": ["guest"]})


async def queued(address: Address) -> dict[str, int]:
    """The messages in each lasting queue, those that a consumer holds and has not acknowledged included."""
    queues = await _ask(address, "GET", f"queues/{_VHOST}")
    return {queue["name"]: queue["messages"] for queue in queues if _lasts(queue) and queue.get("messages")}


def _lasts(queue: dict[str, Any]) -> bool:
    """The others go with their client, and often have random names: replies, events and remote control."""
    return not (queue.get("exclusive") or queue["auto_delete"] or "x-expires" in queue["arguments"])


async def _ask(address: Address, method: str, path: str, body: object = None) -> Any:
    url = f"http://{address.host}:{api_port(address.port)}/api/{path}"
    login = b64encode(f"{address.user}:{address.password}".encode()).decode()
    headers, timeout = {"Authorization": f"Basic {login}"}, aiohttp.ClientTimeout(TIMEOUT_S)
    try:
        async with aiohttp.request(method, url, json=body, headers=headers, timeout=timeout) as answer:
            if not answer.ok:
                raise QueryError(f"status {answer.status}: {await answer.text()}")
            return await answer.json(content_type=None)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise NoAnswer(str(error) or "no answer") from None

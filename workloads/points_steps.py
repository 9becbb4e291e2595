"""The steps of points.toml that a script cannot express. Runs save this text, so it imports none of ours."""

from collections.abc import Mapping
from typing import Any


async def check_then_spend(redis: Any, params: Mapping[str, Any]) -> None:
    key = f"points:{params['account']}"
    if int(await redis.read("GET", key)) < params["amount"]:
        redis.refuse("too few points")
    redis.queue("DECRBY", key, params["amount"])


async def watch_then_spend(redis: Any, params: Mapping[str, Any]) -> None:
    await redis.watch(f"points:{params['account']}")
    await check_then_spend(redis, params)

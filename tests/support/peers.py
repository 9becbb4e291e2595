"""A short run for the peers, which are slow."""

import asyncio

from tests.support.running import indoubt, urls

PATIENT = """
reader.rate = 0
load = { rate = 15, warmup = 0, duration = 1.5, timeout = 60 }
tuning.retry_budget = 60
tuning.call_timeout = 30
"""


async def run(tmp_path, servers, scenario, *words):
    path = tmp_path / "scenario.toml"
    path.write_text(PATIENT + scenario)
    return await asyncio.to_thread(indoubt, *words, path, out=tmp_path / "run", env=urls(servers))

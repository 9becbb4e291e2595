import asyncio
from pathlib import Path

import pytest

from tests.support.running import indoubt, urls

WALLET = Path(__file__).with_name("wallet.toml")
SHORT = f'workload = "{WALLET}"\nload = {{ rate = 30, warmup = "200ms", duration = "2s", timeout = "10s" }}\n'


@pytest.fixture
def run(tmp_path, servers):
    """Runs a short scenario on the shared servers, or with `own=True` on ones that it may kill."""

    async def run(text, *words, command="run", own=False, sets=()):
        (tmp_path / "scenario.toml").write_text(SHORT + text)
        env = None if own else urls(servers)
        return await asyncio.to_thread(
            indoubt, command, tmp_path / "scenario.toml", *words, out=tmp_path / "out", env=env, sets=sets
        )

    return run

import asyncio
from pathlib import Path

import pytest

from tests.support.running import indoubt, urls

WALLET = Path(__file__).with_name("wallet.toml")
SHORT = f"""workload = "{WALLET}"
reader.rate = 0
load = {{ rate = 15, warmup = 0, duration = "1s", timeout = "1m" }}
"""


@pytest.fixture
def wallet(tmp_path):
    """The short scenario, as a file."""
    (tmp_path / "wallet.toml").write_text(SHORT)
    return tmp_path / "wallet.toml"


@pytest.fixture
def run(tmp_path, servers):
    """Runs the short scenario on the shared servers, or with `own=True` on ones that it may kill."""

    async def run(text, *words, command="run", own=False, **options):
        (tmp_path / "scenario.toml").write_text(SHORT + text)
        env = None if own else urls(servers)
        return await asyncio.to_thread(
            indoubt, command, tmp_path / "scenario.toml", *words, out=tmp_path / "out", env=env, **options
        )

    return run

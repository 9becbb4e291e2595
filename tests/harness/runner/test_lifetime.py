import subprocess

import psutil
import pytest

from tests.support.running import INDOUBT
from tests.support.waiting import descendants, until


@pytest.mark.server
async def test_no_process_outlives_a_harness_that_is_killed_under_load(tmp_path):
    command = [INDOUBT, "run", "steady", "--protocol", "saga", "--out", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as harness:
        try:
            await until(
                lambda: any(f.stat().st_size for f in tmp_path.glob("out/trials/*/events/*service*")), 300
            )
            children = descendants(harness.pid)
            names = {psutil.Process(child.pid).name() for child in children if child.alive}
        finally:
            harness.kill()
    assert {"postgres", "mysqld", "mosquitto"} <= names
    await until(lambda: not any(child.alive for child in children))

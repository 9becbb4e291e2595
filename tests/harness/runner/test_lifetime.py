import subprocess

import psutil
import pytest

from tests.support.blanks import COMMAND
from tests.support.waiting import descendants, read_each, until


@pytest.mark.server
async def test_no_process_outlives_a_harness_that_is_killed_under_load(tmp_path):
    command = [*COMMAND, "run", "steady", "--protocol", "saga", "--out", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as harness:
        try:
            await until(
                lambda: any(f.stat().st_size for f in tmp_path.glob("out/trials/*/events/*service*")), 300
            )
            children = descendants(harness.pid)
            names = set(read_each(children, psutil.Process.name))
        finally:
            harness.kill()
    assert {"postgres", "mysqld", "mosquitto"} <= names
    await until(lambda: not any(child.alive for child in children))

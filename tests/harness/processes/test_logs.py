import asyncio
import sys
from subprocess import PIPE

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.processes import logs
from harness.processes.logs import CUT, END_BYTES, HEAD_BYTES, Log
from tests.support.waiting import until

LIMIT_BYTES = HEAD_BYTES + 2 * END_BYTES
FLOOD = "echo first hunter22; yes 'a line with hunter22' | head -c 20000000; echo; echo last hunter22"
HARNESS = """
import asyncio, pathlib, sys
from harness.processes.supervisor import Supervisor
async def main():
    async with Supervisor() as supervisor:
        await supervisor.spawn(["sh", "-c", sys.argv[1]], log=pathlib.Path("out.log"), secrets=["hunter22"])
        await asyncio.Event().wait()
asyncio.run(main())
"""


async def test_a_flood_keeps_its_head_and_its_end_through_restarts(supervisor, tmp_path):
    for _ in range(3):
        process = await supervisor.spawn(["sh", "-c", FLOOD], log=tmp_path / "out.log", secrets=["hunter22"])
        assert await process.wait() == 0
        saved = (tmp_path / "out.log").read_bytes()
        assert saved.startswith(b"first [hidden]\n") and saved.endswith(b"last [hidden]\n")
        assert CUT in saved and b"hunter22" not in saved
        assert len(saved) <= LIMIT_BYTES


async def test_the_end_of_a_log_outlasts_a_killed_harness(tmp_path):
    script = f"{FLOOD}; touch printed; sleep 600"
    harness = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HARNESS, script, cwd=tmp_path, stdin=PIPE
    )
    try:
        await until((tmp_path / "printed").exists)
    finally:
        harness.kill()
        await harness.wait()
    await until(lambda: (tmp_path / "out.log").read_bytes().endswith(b"last [hidden]\n"))


@given(st.lists(st.sampled_from([b"hunter22", b"\n", b"\xff", b"." * 30])), st.integers(1, 100))
def test_no_part_of_a_secret_is_left_wherever_the_output_is_split_or_cut(tmp_path_factory, parts, size):
    path, output = tmp_path_factory.mktemp("log") / "out.log", b"".join(parts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logs, "HEAD_BYTES", 50)
        patch.setattr(logs, "END_BYTES", 20)
        log = Log(path, ["hunter22"])
        for start in range(0, len(output), size):
            log.take(output[start : start + size])
        log.flush()
    saved = path.read_bytes()
    assert b"2" not in saved and b"hu" not in saved
    if len(output) <= 40:
        assert saved == output.replace(b"hunter22", b"[hidden]")

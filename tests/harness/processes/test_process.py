import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest

from harness.errors import RunError
from harness.processes.process import Process
from harness.processes.supervisor import Supervisor
from harness.processes.tree import send
from tests.support.waiting import descendants, sleepers, stopped, until


async def shell(supervisor, tmp_path, script, **options):
    return await supervisor.spawn(["sh", "-c", script], log=tmp_path / "out.log", **options)


async def test_output_is_appended_stdin_is_empty_and_the_status_comes_back(supervisor, tmp_path):
    (tmp_path / "out.log").write_text("before\n")
    env = {"WORD": "né", "PATH": os.defpath}
    process = await shell(supervisor, tmp_path, "cat; echo $WORD; echo error >&2; exit 7", env=env)
    assert await process.wait() == 7
    assert (tmp_path / "out.log").read_text() == "before\nné\nerror\n"


async def test_a_missing_program_is_named_and_the_supervisor_goes_on(supervisor, tmp_path):
    with pytest.raises(RunError, match=r"could not start .*absent.*No such file"):
        await supervisor.spawn([tmp_path / "absent"], log=tmp_path / "out.log")
    assert await (await shell(supervisor, tmp_path, "true")).wait() == 0


async def test_pause_resume_and_kill_take_the_whole_tree(supervisor, tmp_path):
    process = await shell(supervisor, tmp_path, "sh -c 'sleep 600; :' & sleep 600; :")
    # Until its child has become `sleep`, a shell waits in vfork, where it never shows as stopped.
    await until(lambda: sleepers(process.pid) == 2)
    tree = [process, *descendants(process.pid)]
    assert len(tree) == 4
    await process.pause()
    await until(lambda: all(map(stopped, tree)))
    process.resume()
    await until(lambda: not any(map(stopped, tree)))
    await process.kill()
    assert not any(member.alive for member in tree)
    assert await process.wait() == -signal.SIGKILL


async def test_a_pause_returns_only_once_its_signal_has_taken_effect(supervisor, tmp_path, monkeypatch):
    process, later = await shell(supervisor, tmp_path, "exec sleep 600"), asyncio.get_running_loop().call_soon
    await until(lambda: psutil.Process(process.pid).cmdline() == ["sleep", "600"])
    await until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
    monkeypatch.setattr("harness.processes.tree.send", lambda *what: later(send, *what))
    await process.pause()
    assert stopped(process)
    await process.kill()


async def test_no_child_escapes_the_kill_of_a_process_that_is_forking(tmp_path):
    async with Supervisor() as supervisor:
        process = await shell(supervisor, tmp_path, "for n in $(seq 500); do sleep 600 & done; wait")
        supervisor_pid = psutil.Process(process.pid).ppid()
        await until(lambda: len(descendants(process.pid)) > 3)
        await process.kill()
        assert not any(member.alive for member in descendants(supervisor_pid))


async def test_stop_reaches_a_paused_process(supervisor, tmp_path):
    process = await shell(supervisor, tmp_path, "trap 'exit 3' TERM; sleep 600 & wait")
    [child] = await until(lambda: descendants(process.pid))
    await process.pause()
    await process.stop(60)
    assert await process.wait() == 3
    assert not child.alive


async def test_stop_kills_a_process_that_ignores_it(supervisor, tmp_path):
    process = await shell(supervisor, tmp_path, "trap '' TERM; sleep 600; :")
    await until(lambda: descendants(process.pid))
    await process.stop(0.05)
    assert await process.wait() == -signal.SIGKILL


async def test_a_zombie_is_dead_and_everything_is_harmless_on_it():
    with subprocess.Popen(["sleep", "600"]) as child:
        process = Process(child.pid)
        assert process.alive
        await process.kill()
        assert psutil.Process(child.pid).status() == psutil.STATUS_ZOMBIE
        assert not process.alive
    for dead in (process, Process(child.pid)):
        await dead.pause()
        dead.resume()
        await dead.stop(1)
        await dead.kill()
        assert (dead.alive, await dead.wait(), dead.rss_mb()) == (False, None, 0)


async def test_cpu_time_includes_reaped_children_and_outlasts_the_process(supervisor, tmp_path):
    burn = "import time\nwhile time.process_time() < 0.3: pass"
    script = '"$0" -P -c "$1"; echo done; sleep 600'
    process = await supervisor.spawn(["sh", "-c", script, sys.executable, burn], log=tmp_path / "out.log")
    await until((tmp_path / "out.log").read_text)
    assert process.rss_mb() > 0
    await process.kill()
    assert 0.25 < process.cpu_s() < 2


async def test_a_killed_supervisor_takes_its_children_and_is_reported(tmp_path):
    async with Supervisor() as supervisor:
        process = await supervisor.spawn(["sleep", "600"], log=tmp_path / "out.log")
        psutil.Process(process.pid).parent().kill()
        await process.wait()
        assert not process.alive
        with pytest.raises(RunError, match="supervisor process has ended"):
            await shell(supervisor, tmp_path, "true")
    assert not supervisor.folder.exists()

"""Whole harness-like processes: how they end, who runs them, and how many at once."""

import asyncio
import json
import os
import pwd
import shutil
import signal
import sys
import sysconfig
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from tests.support.waiting import descendants, read_each, sleepers, until

PARENT = Path(__file__).with_name("parent.py")
ROOT = Path(__file__).parents[3]

pytestmark = pytest.mark.server


@asynccontextmanager
async def parent(*roles, python=sys.executable, script=PARENT, **options):
    process = await asyncio.create_subprocess_exec(
        python, "-P", script, *roles, stdin=PIPE, stdout=PIPE, start_new_session=True, **options
    )
    try:
        yield process, json.loads(await process.stdout.readline())
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def segment_makers():
    return {int(line.split()[4]) for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]}


ENDINGS = {
    "normally": (lambda process: process.stdin.write(b"end\n"), 0),
    "error": (lambda process: process.stdin.write(b"fail\n"), 1),
    "ctrl-c": (lambda process: os.killpg(process.pid, signal.SIGINT), -signal.SIGINT),
    "kill": (lambda process: process.kill(), -signal.SIGKILL),
    "kill-group": (lambda process: os.killpg(process.pid, signal.SIGKILL), -signal.SIGKILL),
}


@pytest.mark.parametrize("ending", ENDINGS)
async def test_nothing_outlives_the_harness(ending):
    end, status = ENDINGS[ending]
    async with parent("postgres", "broker") as (process, report):
        await until(lambda: sleepers(process.pid) == 2)
        tree = descendants(process.pid)
        pids = {member.pid for member in tree}
        assert {"postgres", "mosquitto", "sleep"} <= set(read_each(tree, psutil.Process.name))
        groups = read_each(tree, lambda member: os.getpgid(member.pid))
        assert process.pid not in groups, "Ctrl-C would reach a child"
        assert pids & segment_makers()
        end(process)
        assert await process.wait() == status
    if status != -signal.SIGKILL:
        assert not any(member.alive for member in tree)
    await until(lambda: not any(member.alive for member in tree))
    assert not Path(report["folder"]).exists()
    assert not pids & segment_makers()


async def test_two_runs_at_once():
    async def run(both_up):
        async with parent("postgres", "broker") as (process, report):
            await both_up.wait()
            await process.communicate(b"end\n")
            assert process.returncode == 0
            return report

    both_up = asyncio.Barrier(2)
    first, second = await asyncio.gather(run(both_up), run(both_up))
    assert first["folder"] != second["folder"]
    assert len({*first["ports"], *second["ports"]}) == 4


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def python_for_anyone(folder):
    """Root's interpreter and checkout may be in its home, which nobody else can enter."""

    def share(source, target, *skip):
        ignore = shutil.ignore_patterns(*skip)
        shutil.copytree(source, target, copy_function=link_or_copy, ignore=ignore, dirs_exist_ok=True)

    library = folder / "lib" / Path(sysconfig.get_path("stdlib")).name
    share(sysconfig.get_path("stdlib"), library, "site-packages", "test")
    share(sysconfig.get_path("purelib"), library / "packages", "*scipy*", "pandas*", "mypy", "playwright")
    for package in ("coordinators", "workloads", "harness"):
        share(ROOT / package, library / "packages" / package, "__pycache__")
    for shared_object in Path(sysconfig.get_config_var("LIBDIR")).glob("libpython*.so*"):
        shutil.copy(shared_object, folder / "lib")
    env = {"PYTHONHOME": folder, "PYTHONPATH": library / "packages", "LD_LIBRARY_PATH": folder / "lib"}
    return shutil.copy(sys.executable, folder), {key: str(value) for key, value in env.items()}


async def test_an_ordinary_user_runs_the_servers_as_itself(supervisor, servers):
    uid, options = os.geteuid(), {}
    roles = ("postgres", "mysql", "broker")
    if uid == 0:
        folder = supervisor.folder / "ordinary"
        python, env = await asyncio.to_thread(python_for_anyone, folder)
        for role in roles:
            for name, program in servers[role].home.programs.items():
                (folder / name).symlink_to(program)
        account = pwd.getpwnam("daemon")
        uid = account.pw_uid
        options = {
            "python": python,
            "script": shutil.copy(PARENT, folder),
            "env": {**env, "PATH": os.defpath, "INDOUBT_BINARIES": str(folder)},
            "cwd": folder,
            "user": uid,
            "group": account.pw_gid,
            "extra_groups": [],
        }
    async with parent(*roles, **options) as (process, report):
        tree = descendants(process.pid)
        assert set(read_each(tree, lambda member: member.uids().real)) == {uid}
        assert Path(report["folder"]).stat().st_mode & 0o777 == 0o700
    await until(lambda: not any(member.alive for member in tree))
    assert not Path(report["folder"]).exists()

import asyncio

import psutil
import pytest

from harness.engines import install
from harness.engines.databases import create_database, drop_database, fsyncs
from harness.engines.options import ServerOptions
from harness.errors import RunError
from tests.support.servers import open_servers, query
from workloads.errors import InputError


async def test_a_folder_of_programs_stands_in_for_the_download(supervisor, servers, tmp_path, monkeypatch):
    folder = supervisor.folder / "own programs"
    (folder / "sbin").mkdir(parents=True)
    for name, program in servers["broker"].home.programs.items():
        (folder / "sbin" / name).symlink_to(program)
    monkeypatch.setenv("INDOUBT_CACHE", str(tmp_path / "cache"))
    options = ServerOptions(binaries=folder)
    async with open_servers(["broker"], options, supervisor, tmp_path) as opened:
        assert psutil.Process(opened["broker"].process.pid).cmdline()[0] == str(folder / "sbin/mosquitto")
    with pytest.raises(InputError, match=r"--binaries: MySQL needs mysqld.*own programs"):
        async with open_servers(["broker", "mysql"], options, supervisor, tmp_path):
            pass
    assert not (tmp_path / "cache").exists()


@pytest.mark.server
async def test_a_failed_download_names_the_way_out(supervisor, tmp_path, monkeypatch):
    monkeypatch.setenv("INDOUBT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(install, "CHANNEL", (tmp_path / "empty-channel").as_uri())
    with pytest.raises(RunError, match=r"could not download and install mosquitto.*--binaries DIR") as error:
        async with open_servers(["broker"], ServerOptions(), supervisor, tmp_path):
            pass
    assert "Traceback" not in str(error.value)


@pytest.mark.server
async def test_half_an_install_is_done_again_and_only_once(supervisor, tmp_path, monkeypatch):
    monkeypatch.setenv("INDOUBT_CACHE", str(tmp_path))
    started, downloads = asyncio.Event(), []

    async def download(spec, prefix, *_):
        downloads.append(spec)
        prefix.mkdir()
        (prefix / f"try-{len(downloads)}").touch()
        started.set()
        await asyncio.sleep(600 if len(downloads) == 1 else 0)
        return True

    monkeypatch.setattr(install, "_download", download)
    interrupted, *waiting = (
        asyncio.create_task(install.install("mosquitto", "2", supervisor, print)) for _ in range(3)
    )
    await started.wait()
    interrupted.cancel()
    [prefix] = set(await asyncio.gather(*waiting))
    assert [path.name for path in prefix.glob("try-*")] == ["try-2"]


@pytest.mark.server
async def test_the_oldest_supported_servers_install_and_work(supervisor, tmp_path):
    versions = {"postgres": "15", "mysql": "8.4"}
    async with open_servers(versions, ServerOptions(versions=versions), supervisor, tmp_path) as opened:
        for role, server in opened.items():
            assert server.version.startswith(f"{versions[role]}.")
            address = await create_database(server, "indoubt_old", [], ["CREATE TABLE t (n int)"], where="")
            assert await query(address, role, "SELECT count(*) FROM t") == [(0,)]
            assert await fsyncs(server) > 0
            await drop_database(server, "indoubt_old")

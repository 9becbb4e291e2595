import asyncio
import os
import socket
from dataclasses import replace

import psutil
import pytest

from harness.engines import local
from harness.engines.databases import create_database, drop_database
from harness.engines.model import QueryError
from harness.engines.options import ServerOptions
from harness.engines.postgres import engine as postgres
from harness.errors import RunError
from tests.support.servers import ROLES, open_servers, query
from tests.support.waiting import command_lines, descendants, stopped, until


async def test_full_durability_is_in_force(servers):
    for role in ("postgres", "log"):
        for key, value in ROLES[role].settings.items():
            assert await query(servers[role].address, "postgres", f"SHOW {key}") == [(value,)]
        wanted = {"fsync": "on", "synchronous_commit": "on", "server_encoding": "UTF8"}
        assert wanted.items() <= servers[role].settings.items()
    sql = (
        "SELECT @@log_bin, @@sync_binlog, @@innodb_flush_log_at_trx_commit, @@innodb_doublewrite,"
        " @@binlog_row_metadata, @@max_connections, @@performance_schema"
    )
    assert await query(servers["mysql"].address, "mysql", sql) == [(1, 1, 1, "ON", "FULL", 600, 1)]
    assert servers["mysql"].settings["innodb_flush_method"] != "nosync"
    assert [servers[role].version.split(".")[0] for role in ROLES] == ["18", "9", "18", "2", "8"]


@pytest.mark.parametrize("role", ROLES)
async def test_a_wrong_password_is_refused(servers, role):
    server = servers[role]
    await server.engine.ping(server.address)
    for wrong in ({"password": "wrong"}, {"password": ""}, {"user": "root", "password": ""}):
        with pytest.raises(
            QueryError, match=r"password|Access denied|Not authorized|Authentication required"
        ):
            await server.engine.ping(replace(server.address, **wrong))


@pytest.mark.parametrize("role", ROLES)
async def test_a_server_shows_no_password_and_listens_on_loopback_only(servers, role):
    server = servers[role]
    process = psutil.Process(server.process.pid)
    assert server.address.password not in f"{server.log.read_text()} {server} {server.address}"
    assert server.address.password not in "\n".join(command_lines([process, *process.children()]))
    assert process.uids().real != 0
    assert server.home.folder.stat().st_mode & 0o077 == 0
    listening = [tuple(each.laddr) for each in psutil.net_connections("tcp") if each.status == "LISTEN"]
    assert [host for host, port in listening if port == server.address.port] == ["127.0.0.1"]


@pytest.mark.parametrize("fault", ["kill", "stop"])
@pytest.mark.parametrize("role", ["postgres", "mysql"])
async def test_a_server_comes_back_with_its_data(servers, role, fault):
    server = servers[role]
    ours = ["CREATE TABLE t (n int)", "INSERT INTO t VALUES (7)"]
    address = await create_database(server, "indoubt_restart", [], ours, where="")
    before = server.process
    tree = [before, *descendants(before.pid)]
    try:
        await getattr(server, fault)()
        assert not any(member.alive for member in tree)
        assert await before.wait() == {"kill": -9, "stop": 0}[fault]
        with pytest.raises(QueryError):
            await query(address, role, "SELECT 1")
    finally:
        await asyncio.gather(server.start(), server.start())
    assert await query(address, role, "SELECT n FROM t") == [(7,)]
    running = server.process
    await server.start()
    assert server.process is running
    await drop_database(server, "indoubt_restart")


async def test_pause_stop_and_kill_reach_an_open_postgres_session(servers):
    server = servers["postgres"]
    for fault, status in ((server.stop, 0), (server.kill, -9)):
        async with postgres.connect(server.address) as session:
            [(pid,)] = await session.run("SELECT pg_backend_pid()")
            [backend] = [member for member in descendants(server.process.pid) if member.pid == pid]
            try:
                await server.pause()
                await until(lambda backend=backend: stopped(backend))
                await server.resume()
                assert await session.run("SELECT 1") == [(1,)]
                await server.pause()
                await fault()
                assert not backend.alive
                assert await server.process.wait() == status
            finally:
                await server.start()


@pytest.mark.server
async def test_a_server_that_cannot_return_is_reported_with_its_log(supervisor, tmp_path):
    async with open_servers(["broker"], ServerOptions(), supervisor, tmp_path) as opened:
        broker = opened["broker"]
        await broker.kill()
        (broker.home.folder / "passwords").unlink()
        with pytest.raises(RunError, match=r"(?s)the broker server .* ended with status .*passwords"):
            await broker.start()


@pytest.mark.server
async def test_a_server_that_never_answers_is_reported_and_ended(supervisor, tmp_path):
    async with open_servers(["broker"], ServerOptions(), supervisor, tmp_path) as opened:
        broker = opened["broker"]
        await broker.kill()
        broker.engine = replace(broker.engine, command=lambda *_: ["sleep", "600"])
        broker.start_timeout_s = 0.2
        with pytest.raises(RunError, match=r"(?s)did not answer 0.2 s after its start.*broker.log ends"):
            await broker.start()
        assert not broker.process.alive


@pytest.mark.server
async def test_a_port_lost_to_another_program_is_replaced(supervisor, tmp_path, monkeypatch):
    claim_port = local.claim_port
    with socket.socket() as rival:

        def claim_and_lose():
            monkeypatch.undo()
            claim = claim_port()
            rival.bind(claim.getsockname())
            rival.listen()
            return claim

        monkeypatch.setattr(local, "claim_port", claim_and_lose)
        async with open_servers(["postgres"], ServerOptions(), supervisor, tmp_path) as opened:
            assert opened["postgres"].address.port != rival.getsockname()[1]
            assert "Address already in use" in opened["postgres"].log.read_text()


@pytest.mark.server
async def test_the_users_environment_does_not_reach_a_server(supervisor, tmp_path, monkeypatch):
    for key, value in {"TZ": "Asia/Tokyo", "LC_ALL": "tr_TR.UTF-8", "PGDATA": os.devnull}.items():
        monkeypatch.setenv(key, value)
    async with open_servers(["log"], ServerOptions(), supervisor, tmp_path) as opened:
        assert await query(opened["log"].address, "postgres", "SHOW timezone") == [("UTC",)]
    assert not opened["log"].process.alive
    assert not opened["log"].home.folder.exists()

"""The user's own servers, played by local ones that are reached only by URL."""

import asyncio
import sys
from contextlib import asynccontextmanager
from urllib.parse import quote

import pytest

from harness.doctor.demands import demands
from harness.engines.databases import create_database, drop_database
from harness.engines.mysql import engine as mysql
from harness.engines.options import ServerOptions
from harness.engines.postgres import engine as postgres
from harness.errors import RunError
from harness.processes.process import Process
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.support.servers import ROLES, open_servers, query
from tests.support.tls import serve_tls
from tests.support.waiting import until

ODD_PASSWORD = 'p@ss:/?#[]%" é日🙂'


def url(server, user=None, password=None, parameters="", host="127.0.0.1"):
    address = server.address
    login = f"{user or address.user}:{quote(password or address.password, safe='')}"
    return f"{next(iter(server.engine.ports))}://{login}@{host}:{address.port}?{parameters}"


@pytest.fixture
def said():
    return []


@pytest.fixture
def reach(supervisor, tmp_path, said):
    @asynccontextmanager
    async def reach(role, url, **commands):
        options = ServerOptions.from_environment({role: url}, None)
        opening = open_servers(
            [role], options, supervisor, tmp_path, commands={role: commands}, say=said.append
        )
        async with opening as opened:
            yield opened[role]

    return reach


@pytest.fixture
def refusal(reach):
    async def refusal(role, url):
        with pytest.raises(RunError) as error:
            async with reach(role, url):
                pass
        return str(error.value)

    return refusal


@pytest.mark.parametrize("role", ROLES)
async def test_a_server_is_described_and_cannot_be_broken_without_commands(servers, reach, refusal, role):
    async with reach(role, url(servers[role]), kill=("true",)) as server:
        assert (server.local, server.process, server.version) == (False, None, servers[role].version)
        assert server.settings.items() <= servers[role].settings.items()
        assert bool(server.settings) == (role != "broker")
        assert not any(map(server.can, ("kill", "stop", "pause")))
        with pytest.raises(RunError, match=rf"give kill and start in \[commands.{role}\]"):
            await server.kill()
        await server.start()
    text = await refusal(role, url(servers[role], password="hunter2"))
    assert text.startswith(f"cannot connect to the {role} server")
    assert "hunter2" not in text


@pytest.mark.parametrize("role", ["postgres", "mysql"])
async def test_a_plain_account_with_an_odd_password_is_enough(servers, reach, role):
    *grants, revoke = {
        "postgres": [f"CREATE ROLE plain LOGIN CREATEDB PASSWORD '{ODD_PASSWORD}'", "DROP ROLE plain"],
        "mysql": [
            f"CREATE USER plain IDENTIFIED BY '{ODD_PASSWORD}'",
            r"GRANT ALL ON `indoubt\_%`.* TO plain",
            "DROP USER plain",
        ],
    }[role]
    for sql in grants:
        await query(servers[role].address, role, sql)
    async with reach(role, url(servers[role], "plain", ODD_PASSWORD)) as server:
        address = await create_database(server, "indoubt_plain", [], ["CREATE TABLE t (n int)"], where="")
        assert await query(address, role, "SELECT count(*) FROM t") == [(0,)]
        await drop_database(server, "indoubt_plain")
    await query(servers[role].address, role, revoke)


@pytest.mark.parametrize("role", ["postgres", "mysql", "broker"])
async def test_tls_is_used_and_checked_as_asked(supervisor, servers, reach, refusal, tmp_path, role):
    await refusal(role, url(servers[role], parameters="sslmode=require"))
    async with open_servers([role], ServerOptions(), supervisor, tmp_path / "own") as opened:
        own = opened[role]
        trusted, stranger = await serve_tls(own, tmp_path)
        for parameters in ("", "sslmode=prefer") if role != "broker" else ():
            async with reach(role, url(servers[role], parameters=parameters)) as server:
                assert server.address.tls is None
            async with reach(role, url(own, parameters=parameters)) as server:
                assert server.address.tls.mode == "require" and await encrypted(server)
        for host, parameters in (
            ("127.0.0.1", "sslmode=require"),
            ("127.0.0.1", f"sslmode=verify-ca&sslrootcert={trusted}"),
            ("localhost", f"ssl-mode=VERIFY_IDENTITY&ssl-ca={trusted}"),
        ):
            async with reach(role, url(own, parameters=parameters, host=host)) as server:
                assert server.version == own.version
                assert role == "broker" or await encrypted(server)
        for parameters in (f"verify-full&sslrootcert={trusted}", f"verify-ca&sslrootcert={stranger}"):
            assert "certificate" in await refusal(role, url(own, parameters=f"sslmode={parameters}"))
        if role != "broker":
            async with reach(role, url(own, parameters="sslmode=disable")) as server:
                assert not await encrypted(server)


async def encrypted(server):
    sql = {
        "postgres": "SELECT cipher FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        "mysql": "SHOW SESSION STATUS LIKE 'Ssl_cipher'",
    }[server.name]
    return bool((await query(server.address, server.name, sql))[0][-1])


async def test_a_kill_of_mysql_is_refused_unless_the_account_may_start_a_binary_log(servers, reach):
    async def fixes(scenario, *sets):
        plans = load_scenario(scenario, catalog=CATALOG, sets=sets).plans
        findings = mysql.ENGINE.check(server, demands(plans, "mysql", ["mysql"]))
        return [finding.fix for finding in [each async for each in findings] if finding.failed]

    admin, kill = servers["mysql"].address, ("database-crash",)
    await query(admin, "mysql", "CREATE USER killer IDENTIFIED BY 'secret'")
    try:
        async with reach(
            "mysql", url(servers["mysql"], "killer", "secret"), kill=["true"], start=["true"]
        ) as server:
            assert await fixes("steady") == await fixes(*kill, "protocols=saga") == []
            (grant,) = await fixes(*kill)
            assert await fixes("chaos") == [grant] == [server.kill_hazard.fix]
            await query(admin, "mysql", grant)
            assert await fixes(*kill) == []
    finally:
        await query(admin, "mysql", "DROP USER killer")


async def test_mysql_that_keeps_a_branch_on_its_connection_is_refused(servers, refusal):
    server = servers["mysql"]
    await query(server.address, "mysql", "SET GLOBAL xa_detach_on_prepare = OFF")
    try:
        assert "xa_detach_on_prepare off keeps a prepared XA branch" in await refusal("mysql", url(server))
    finally:
        await query(server.address, "mysql", "SET GLOBAL xa_detach_on_prepare = ON")


@pytest.mark.parametrize(
    ("version", "reason"),
    [("11.4.2-MariaDB-ubu2404", "MariaDB"), ("8.0.40", "too old"), ("5.7.44-log", "too old")],
)
def test_other_mysqls_are_refused_by_name(version, reason):
    assert reason in mysql.refusal({"version": version, "xa_detach_on_prepare": "ON"})


async def test_an_old_postgres_is_refused(servers, refusal, monkeypatch):
    monkeypatch.setattr(postgres, "OLDEST", 19)
    assert "is too old; use 19 or later" in await refusal("postgres", url(servers["postgres"]))


@pytest.mark.server
async def test_faults_run_the_users_commands_and_the_server_is_left_running(supervisor, reach, tmp_path):
    async with open_servers(["broker"], ServerOptions(), supervisor, tmp_path / "own") as opened:
        own, pid_file = opened["broker"], tmp_path / "pid; a file"
        pid_file.write_text(str(own.process.pid))
        program = own.engine.command(own.home, own.address.port)
        signals = {"kill": "KILL", "stop": "TERM", "pause": "STOP", "resume": "CONT"}
        commands = {
            name: ("sh", "-c", f'kill -{signal} $(cat "$0")', pid_file) for name, signal in signals.items()
        }
        launch = (
            "import pathlib, subprocess, sys;"
            f"server = subprocess.Popen(sys.argv[2:], user={own.home.owner!r});"
            "pathlib.Path(sys.argv[1]).write_text(str(server.pid))"
        )
        commands["start"] = (sys.executable, "-P", "-c", launch, pid_file, *program)
        try:
            async with reach("broker", url(own), **commands) as server:
                for fault in (server.kill, server.stop):
                    process = Process(int(pid_file.read_text()))
                    await fault()
                    await until(lambda process=process: not process.alive)
                    await server.start()
                await server.pause()
            await own.engine.ping(own.address)
        finally:
            await Process(int(pid_file.read_text())).kill()


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (("true",), "succeeded, but .* still answers"),
        (("sh", "-c", "echo no such service; exit 4"), "ended with status 4.*no such service"),
        (("./absent",), "could not run ./absent"),
        (("sleep", "600"), "did not end in 0.1 s, and was killed half way"),
    ],
)
async def test_a_command_that_does_not_do_its_job_is_an_error(servers, reach, command, reason):
    async with reach("broker", url(servers["broker"]), kill=command, start=("false",)) as server:
        server.effect_timeout_s = 0
        if command[0] == "sleep":
            server.command_timeout_s = 0.1
        with pytest.raises(RunError, match=f"(?s)commands.broker.kill {reason}"):
            await server.kill()


async def test_a_pause_that_failed_is_not_healed(servers, reach):
    with pytest.raises(RunError, match=r"commands\.broker\.pause ended"):
        async with reach("broker", url(servers["broker"]), pause=("false",), resume=("false",)) as server:
            await server.pause()


async def test_a_commands_output_is_saved_without_its_secrets(servers, reach, tmp_path, monkeypatch):
    monkeypatch.setenv("PIN", "4711")
    password = servers["broker"].address.password
    (tmp_path / "fail").write_text(f'echo "given $* $PIN {password}"; exit 1')
    command = ("sh", tmp_path / "fail", "-phunter22", "${PIN}")
    async with reach("broker", url(servers["broker"]), failover=command) as server:
        with pytest.raises(RunError, match=r"given \[hidden\] \[hidden\] \[hidden\] \[hidden\]$"):
            await server.lose_primary()


@pytest.mark.parametrize("cancellations", [1, 2])
async def test_a_command_runs_to_its_end_when_its_trial_is_given_up(
    servers, reach, tmp_path, said, cancellations
):
    script = 'cd "$0"; touch begun; until [ -e go ]; do sleep 0.02; done; touch ended'
    async with reach("broker", url(servers["broker"]), failover=("sh", "-c", script, tmp_path)) as server:
        trial = asyncio.create_task(server.lose_primary())
        await until((tmp_path / "begun").exists)
        for _ in range(cancellations):
            trial.cancel()
            await until(lambda: said or trial.done())
        (tmp_path / "go").touch()
        await asyncio.wait([trial])
    assert (trial.cancelled(), (tmp_path / "ended").exists()) == (True, True)
    assert said == ["Waiting for commands.broker.failover, which has 60 s to end."]

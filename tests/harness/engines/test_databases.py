import asyncio

import pytest

from harness.engines import databases
from harness.engines.databases import create_database, drop_database, fsyncs
from harness.engines.model import QueryError
from harness.errors import RunError
from tests.support.servers import query
from workloads.errors import InputError
from workloads.model import SetupStatement as Line

NAME = "indoubt_scratch"
TABLE = "CREATE TABLE t (word varchar(20))"


@pytest.fixture(params=["postgres", "mysql"])
async def server(request, servers):
    yield servers[request.param]
    await drop_database(servers[request.param], NAME)


async def names(server):
    sql = {"postgres": "SELECT datname FROM pg_database", "mysql": "SHOW DATABASES"}[server.name]
    return {name for (name,) in await query(server.address, server.name, sql)}


async def test_setup_shares_one_session_and_is_committed(server):
    setup = [
        Line(TABLE),
        Line("CREATE TEMPORARY TABLE words AS SELECT '100%s 日本 🙂' AS word"),
        Line("BEGIN"),
        Line("INSERT INTO t SELECT word FROM words"),
    ]
    address = await create_database(server, NAME, setup, [], where="")
    assert await query(address, server.name, "SELECT * FROM t WHERE word LIKE '1%'") == [("100%s 日本 🙂",)]


async def test_a_dump_copies_rows_and_its_session_does_not_reach_our_tables(servers):
    setup = [
        Line("SELECT set_config('search_path', '', false)"),
        Line("CREATE TABLE public.t (n int, word text)"),
        Line("COPY public.t (n, word) FROM stdin", "1\té\\t%\n2\t\\N\n"),
        Line("COPY public.t (n, word) FROM stdin", ""),
    ]
    server = servers["postgres"]
    address = await create_database(server, NAME, setup, ["CREATE TABLE ours AS TABLE t"], where="")
    assert await query(address, "postgres", "TABLE ours") == [(1, "é\t%"), (2, None)]
    await drop_database(server, NAME)


async def test_an_error_in_setup_is_the_users_and_leaves_nothing(server):
    setup = [Line(TABLE), Line("INSERT INTO absent VALUES (1)", line=12)]
    with pytest.raises(InputError, match=r"^bank.toml: store.a.setup, line 12: .*absent.*exist"):
        await create_database(server, NAME, setup, [], where="bank.toml: store.a.setup")
    assert NAME not in await names(server)


async def test_a_lost_connection_in_setup_is_not_the_users_error(server):
    end = {"postgres": "SELECT pg_terminate_backend(pg_backend_pid())", "mysql": "KILL connection_id()"}
    with pytest.raises(RunError, match="could not set up"):
        await create_database(server, NAME, [Line(end[server.name])], [], where="")


async def test_an_existing_database_is_neither_reused_nor_dropped(server):
    await create_database(server, NAME, [], [], where="")
    with pytest.raises(RunError, match="exists"):
        await create_database(server, NAME, [], [], where="")
    assert NAME in await names(server)


@pytest.mark.parametrize("name", ["shop", "indoubt_", "indoubt_a'b", "indoubt_a\n", "indoubt_" + "x" * 56])
async def test_only_our_own_names_are_touched(server, name):
    with pytest.raises(ValueError, match="scratch database"):
        await create_database(server, name, [], [], where="")
    with pytest.raises(ValueError, match="scratch database"):
        await drop_database(server, name)


async def test_drop_ends_the_sessions_of_that_database_only(server):
    address = await create_database(server, NAME, [], [TABLE], where="")
    connect = server.storage.connect
    async with connect(address) as inside, connect(server.address) as outside:
        await inside.run("BEGIN")
        await inside.run("INSERT INTO t VALUES ('held')")
        await drop_database(server, NAME)
        with pytest.raises(QueryError):
            await inside.run("SELECT 1")
        assert await outside.run("SELECT 1") == [(1,)]
    assert NAME not in await names(server)


async def test_drop_gives_up_on_a_prepared_branch(server, monkeypatch):
    monkeypatch.setattr(databases, "DROP_TIMEOUT_S", 1)
    begin, *prepare, rollback = {
        "postgres": ["BEGIN", "PREPARE TRANSACTION 'left'", "ROLLBACK PREPARED 'left'"],
        "mysql": ["XA START 'left'", "XA END 'left'", "XA PREPARE 'left'", "XA ROLLBACK 'left'"],
    }[server.name]
    ours = [TABLE, begin, "INSERT INTO t VALUES ('held')", *prepare]
    address = await create_database(server, NAME, [], ours, where="")
    try:
        with pytest.raises(RunError, match=r"could not drop .*(prepared transactions|timeout)"):
            await drop_database(server, NAME)
    finally:
        await query(address, server.name, rollback)


async def test_every_failure_of_a_query_is_one_error(server):
    with pytest.raises(QueryError, match="absent"):
        await query(server.address, server.name, "SELECT absent")
    sleep = {"postgres": "SELECT pg_sleep(3)", "mysql": "SELECT sleep(3)"}[server.name]
    with pytest.raises(QueryError, match=r"no answer in 0\.2 s"):
        await query(server.address, server.name, sleep, timeout_s=0.2)


async def test_fsyncs_count_commits(server, servers):
    address = await create_database(server, NAME, [], [TABLE], where="")
    before = await fsyncs(server)
    async with server.storage.connect(address) as session:
        for _ in range(50):
            await session.run("INSERT INTO t VALUES ('x')")
    expected = {"postgres": 50, "mysql": 100}[server.name]
    async with asyncio.timeout(30):
        while (count := await fsyncs(server) - before) < expected:
            await asyncio.sleep(0.05)
    assert count < 2 * expected
    assert await fsyncs(servers["broker"]) is None

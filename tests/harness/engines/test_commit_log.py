"""What each server's own log says has committed, and copies of a database."""

from dataclasses import replace

import pytest

from harness.engines.commit_log import LogUnreadable, TooManyRows
from harness.engines.databases import create_database, drop_database
from harness.systems.databases import new_namespace

ODD = "it's \"odd\"]: a[text]:'b' \\\n é"
SCHEMA = {
    "postgres": [
        "CREATE TABLE account (id serial PRIMARY KEY, name text UNIQUE, balance int, note text)",
        "CREATE UNLOGGED TABLE entry (account int REFERENCES account, extra jsonb)",
        'CREATE FUNCTION pay() RETURNS int AS $$ INSERT INTO entry VALUES (1, \'{"a": "b"}\') RETURNING 1 $$'
        " LANGUAGE sql",
    ],
    "mysql": [
        "CREATE TABLE account (id int AUTO_INCREMENT KEY, name char(9) UNIQUE, balance int, note text)",
        "CREATE TABLE entry (account int, extra json, FOREIGN KEY (account) REFERENCES account (id))",
        "CREATE FUNCTION pay() RETURNS int DETERMINISTIC"
        ' BEGIN INSERT INTO entry VALUES (1, \'{"a": "b"}\'); RETURN 1; END',
    ],
}
BRANCH = {
    "postgres": ("BEGIN", ["PREPARE TRANSACTION '{}'"], "{} PREPARED '{}'"),
    "mysql": ("XA START '{}'", ["XA END '{}'", "XA PREPARE '{}'"], "XA {} '{}'"),
}
ACCOUNT = {"id": "1", "name": "a", "balance": "10", "note": None}


@pytest.fixture(params=["postgres", "mysql"])
async def bank(request, servers):
    """A server, and a session in a database there that has one account."""
    server, name = servers[request.param], new_namespace()
    rows = "INSERT INTO account (name, balance) VALUES ('a', 10)"
    address = await create_database(server, name, (), [*SCHEMA[request.param], rows], where="")
    yield server, address
    await drop_database(server, name)


def plain(logged):
    return [(each.verb, [(c.table, c.old, c.new) for c in each.changes]) for each in logged]


async def test_it_shows_each_commit_with_its_rows_before_and_after(bank):
    server, address = bank
    async with server.storage.open_log(address) as log, server.storage.connect(address) as session:
        assert await log.keep_old_values() == []
        escaped = ODD.replace("'", "''")
        if server.engine.name == "postgres":
            await session.run("SET synchronous_commit = off")
        else:
            await session.run("SET sql_mode = NO_BACKSLASH_ESCAPES")
            await session.run("FLUSH BINARY LOGS")
        await session.run(f"UPDATE account SET balance = 7, note = '{escaped}'")
        changed = ACCOUNT | {"balance": "7", "note": ODD}
        assert plain(await log.read()) == [("commit", [("account", ACCOUNT, changed)])]
        for sql in ("BEGIN", "SELECT pay()", "ROLLBACK", "SELECT * FROM account"):
            await session.run(sql)
        assert await log.read() == []
        for sql in ("SELECT pay()", "DELETE FROM entry", "TRUNCATE entry"):
            await session.run(sql)
        entry = {"account": "1", "extra": '{"a": "b"}'}
        assert plain(await log.read()) == [
            ("commit", [("entry", None, entry)]),
            ("commit", [("entry", entry, None)]),
            ("commit", [("entry", None, None)]),
        ]
        keys = await log.keys()
        account = keys["account"]
        assert (account.primary, account.unique, account.generated) == (["id"], ["id", "name"], ["id"])
        assert keys["entry"].parents == {"account": ("account", "id")}
        await session.run("SELECT pay(), pay(), pay()")
        with pytest.raises(TooManyRows, match="limit of 2 rows"):
            await log.read(2)


async def test_a_branch_is_logged_when_it_is_prepared_and_when_it_ends(bank):
    server, address = bank
    begin, prepare, finish = BRANCH[server.engine.name]
    wire = server.storage.wire
    async with server.storage.open_log(address) as log, server.storage.connect(address) as session:
        await log.keep_old_values()
        for verb in ("rollback", "commit"):
            xid, rows = f"{new_namespace()}''s \\\\", [("account", ACCOUNT, ACCOUNT | {"balance": "0"})]
            for sql in (begin, "UPDATE account SET balance = 0", *prepare):
                await session.run(sql.format(xid))
            listed, prepared = list(map(wire.listed, await session.run(wire.listing))), await log.read()
            await session.run(finish.format(verb, xid))
            assert plain(prepared) == [("prepare", rows)]
            assert prepared[0].xid in listed
            assert plain(await log.read()) == [(verb, rows)]


async def test_an_account_that_may_not_read_the_log_is_told_the_grant(bank):
    server, address = bank
    user = new_namespace()
    create, grant = {
        "postgres": ([f"CREATE USER {user} PASSWORD 'pw'"], f"ALTER ROLE {user} REPLICATION"),
        "mysql": (
            [f"CREATE USER {user} IDENTIFIED BY 'pw'", f"GRANT ALL ON {address.database}.* TO {user}"],
            "GRANT REPLICATION SLAVE, REPLICATION CLIENT",
        ),
    }[server.engine.name]
    async with server.storage.connect(server.address) as session:
        for sql in create:
            await session.run(sql)
        try:
            with pytest.raises(LogUnreadable, match=grant):
                async with server.storage.open_log(replace(address, user=user, password="pw")):
                    pass
        finally:
            await session.run(f"DROP USER {user}")


async def test_a_copy_has_the_rows_routines_and_settings(bank):
    server, address = bank
    copy, postgres = replace(address, database=new_namespace()), server.engine.name == "postgres"
    more = [
        "CREATE VIEW b AS SELECT name FROM account",
        "CREATE VIEW a AS SELECT name FROM b",
        f"ALTER DATABASE {address.database} SET search_path = 'x y', public"
        if postgres
        else "CREATE TRIGGER t AFTER INSERT ON entry FOR EACH ROW UPDATE account SET name = 'paid'",
    ]
    async with server.storage.connect(address) as session:
        for sql in more:
            await session.run(sql)
    async with server.storage.connect(server.address) as session:
        await server.storage.copy_database(session, address.database, copy.database)
    try:
        async with server.storage.connect(copy) as session:
            await session.run("SELECT pay()")
            assert await session.run("SELECT name FROM a") == [("a" if postgres else "paid",)]
            assert not postgres or await session.run("SHOW search_path") == [('"x y", public',)]
    finally:
        await drop_database(server, copy.database)


async def test_postgres_names_a_partition_by_its_table_and_keeps_a_long_value(servers):
    server, name = servers["postgres"], new_namespace()
    schema = [
        'CREATE SCHEMA "My s"',
        'CREATE TABLE "My s"."T.t" (n int, "a b" text, tags int[]) PARTITION BY LIST (n)',
        'CREATE TABLE part PARTITION OF "My s"."T.t" DEFAULT',
        "INSERT INTO part SELECT 1, string_agg(md5(n::text), ''), '{1}' FROM generate_series(1, 500) AS n",
    ]
    address = await create_database(server, name, (), schema, where="")
    try:
        async with server.storage.open_log(address) as log, server.storage.connect(address) as session:
            await log.keep_old_values()
            await session.run("UPDATE part SET n = 2")
            [(_, [change], _)] = await log.read()
    finally:
        await drop_database(server, name)
    assert (change.table, change.new["tags"], len(change.new["a b"])) == ("My s.T.t", "{1}", 16_000)

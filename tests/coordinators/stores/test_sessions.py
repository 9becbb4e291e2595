"""What a step, a procedure or the server's own settings can do to our session."""

import asyncio
import secrets
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from coordinators.model import Failed, ReadOnly, Refused, Unknown, Verb
from harness.engines.engine import Place
from harness.engines.sql_database import SqlDatabase
from tests.coordinators.stores.bank import CREDIT, DEBIT, eventually, message
from workloads.model import StoreSpec


@asynccontextmanager
async def server_setting(mysql, name, value):
    await mysql.sql(f"SET GLOBAL {name} = {value}")
    try:
        yield
    finally:
        await mysql.sql(f"SET GLOBAL {name} = DEFAULT")


@asynccontextmanager
async def read_only(bank):
    """New connections meet what a standby would answer."""
    if bank.engine == "mysql":
        async with server_setting(bank, "transaction_read_only", "ON"):
            yield
        return
    alter = f"ALTER DATABASE {bank.address.database}"
    await bank.sql(f"{alter} SET default_transaction_read_only = on")
    try:
        yield
    finally:
        await bank.sql(f"BEGIN READ WRITE; {alter} RESET ALL; COMMIT")


async def test_a_read_only_server_is_neither_blamed_on_the_step_nor_believed(bank):
    await bank.prepare(CREDIT)
    async with bank.database.session() as first, bank.database.session() as second:
        for connection in (first, second):
            await connection.call(
                "SET SESSION TRANSACTION READ ONLY"
                if bank.engine == "mysql"
                else "SET default_transaction_read_only = on"
            )
    with pytest.raises(Failed) as raised:
        await bank.apply(DEBIT)
    assert not isinstance(raised.value, Unknown)
    async with read_only(bank):
        with pytest.raises(Failed, match=r"cannot connect.*read-only"):
            await bank.branches.prepared()
    await bank.apply(DEBIT)
    assert await bank.balances() == [90, 100]


@pytest.mark.parametrize("commit", [True, False])
async def test_no_branch_is_ended_on_a_mysql_server_that_was_demoted_since_we_connected(mysql, commit):
    async with mysql.branch(DEBIT) as branch:
        await branch.prepare()
        async with server_setting(mysql, "read_only", "ON"):
            with pytest.raises(ReadOnly):
                await branch.finish(commit)
    assert await mysql.branches.prepared() == [branch.subject.attempt]
    assert await branch.finish(commit)


@pytest.fixture
async def plain(postgres):
    """A login that is no superuser, and a role of its own that may touch only the accounts."""
    login, role = (f"{kind}_{secrets.token_hex(4)}" for kind in ("login", "role"))
    await postgres.sql(
        f"CREATE ROLE {role}; GRANT ALL ON account TO {role};"
        f"CREATE USER {login} PASSWORD 'secret' IN ROLE {role}, pg_read_all_data, pg_write_all_data;"
        f"""CREATE FUNCTION check_role() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN ASSERT current_user = '{role}'; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER late AFTER UPDATE ON account INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION check_role()"""
    )
    async with postgres.client(replace(postgres.address, user=login, password="secret")) as client:
        yield client, role
    await postgres.roll_back_all()
    await postgres.sql(f"DROP FUNCTION check_role CASCADE; DROP OWNED BY {role}; DROP ROLE {login}, {role}")


async def test_a_steps_role_and_path_end_before_our_statements(plain):
    bank, role = plain
    switch = f"SET LOCAL ROLE {role}; SET LOCAL search_path = ''"
    debit, credit = (sql.replace("account", "public.account") for sql in (DEBIT, CREDIT))
    await bank.apply(f"{switch}; {debit} RETURNING balance", messages=[message()])
    async with bank.branch(f"{switch}; {credit}") as branch:
        second = bank.write(f"{switch}; {debit}")
        await branch.run(second.step, Verb.DO, second.action, second.operation.params, last=True)
        await branch.prepare()
    assert await bank.finish(branch.subject, True)
    assert await bank.balances() == [80, 110]


async def test_a_branch_that_was_prepared_in_another_role_is_finished_as_its_owner(plain):
    bank, role = plain
    name = bank.address.database
    await bank.sql(f"BEGIN; SET LOCAL ROLE {role}; {DEBIT}; PREPARE TRANSACTION '{bank.branches.xid('a')}'")
    server = SimpleNamespace(name="postgres", address=bank.database.address, storage=bank.server.storage)
    with closing(SqlDatabase(Place(StoreSpec("bank", "postgres", ()), 0, name, name, server))) as database:
        assert [await database.finish("a", True), await database.finish("a", True)] == [True, False]
        assert len(await database.witnesses(after=0, limit=1)) == 0  # in its own role again
    assert await bank.balances() == [90, 100]


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE IGNORE account SET balance = -1 WHERE id = 1",
        "update low_priority /* a */ ignore account SET id = 2 WHERE id = 1",
    ],
)
async def test_a_change_that_mysql_ignored_matches_no_row(mysql, sql):
    with pytest.raises(Refused, match="matched 0 rows"):
        await mysql.apply(sql, rows=1)
    await mysql.apply("UPDATE IGNORE account SET balance = balance WHERE id = 1", rows=1)
    assert await mysql.count("indoubt_witness") == 1


@pytest.mark.parametrize("completion", ["'CHAIN'", "'RELEASE'"])
async def test_what_a_server_does_after_a_commit_loses_no_write(mysql, completion):
    async with server_setting(mysql, "completion_type", completion):
        await mysql.apply(DEBIT)
        await mysql.database.write(CREDIT)
        await mysql.sql(f"COMMIT; {CREDIT}")  # as a setup script may
    assert await mysql.balances() == [90, 120]


async def test_text_is_unchanged_after_a_procedure_has_set_sql_mode(mysql):
    await mysql.sql(
        "CREATE TABLE note (text text)",
        "CREATE PROCEDURE sets_mode() SET sql_mode = 'NO_BACKSLASH_ESCAPES'",
    )
    texts = ["a\\b", 'it\'s\n"so"', "\\'; --", "\0\x1aé🙂"]
    for text in texts:
        sql = "CALL sets_mode(); INSERT INTO note SELECT :text WHERE :text <> 'other'"
        await mysql.apply(sql, text=text)
    assert await mysql.sql("SELECT text FROM note") == [(text,) for text in texts]


@pytest.mark.parametrize("way", ["apply", "prepare"])
async def test_a_deadlock_that_a_procedure_hides_is_a_failure_and_commits_nothing(mysql, way):
    await mysql.sql(
        "DROP PROCEDURE IF EXISTS hides",
        "CREATE PROCEDURE hides() BEGIN DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END;"
        f" {DEBIT}; {CREDIT}; INSERT INTO account VALUES (3, 1); END",
    )
    heavy = f"INSERT INTO account VALUES {', '.join(f'({n}, 1)' for n in range(10, 40))}"  # so it wins
    async with mysql.client(lock_timeout_s=60) as victim, mysql.database.session() as rival:
        await victim.apply("SELECT 1")
        await rival.call("BEGIN", heavy, CREDIT)
        call = asyncio.create_task(getattr(victim, way)("CALL hides()"))
        await eventually(lambda: mysql.sql("SELECT 1 FROM performance_schema.data_lock_waits"))
        await rival.call(DEBIT, "ROLLBACK")
        with pytest.raises(Failed):
            await call
        assert await mysql.balances() == [100, 100]
        await victim.apply("CALL hides()")
        await victim.database.write("INSERT INTO account VALUES (4, 2)")  # it commits by itself again
        assert await mysql.balances() == [90, 110, 1, 2]

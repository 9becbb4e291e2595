"""A peer's connections behave as ours do, and its probes count truly."""

import pytest
from sqlalchemy.util import greenlet_spawn

from coordinators.model import Failed, Invalid, Isolation, Refused, Tuning
from coordinators.peers import probes
from coordinators.peers.actions import DATABASE_ERRORS, meaning, run_action
from coordinators.peers.engines import store_engine
from coordinators.points import Points
from tests.coordinators.stores.bank import DEBIT, action, open_bank
from tests.coordinators.stores.values import COLUMNS, VALUES

TUNING = Tuning(call_timeout_s=30)
pytestmark = pytest.mark.parametrize("threads", [True, False])


@pytest.fixture(scope="module")
async def banks(servers):
    async with open_bank(servers["postgres"]) as postgres, open_bank(servers["mysql"]) as mysql:
        for n, bank in enumerate((postgres, mysql)):
            await bank.sql(f"CREATE TABLE sample ({', '.join(f'{k} {v[n]}' for k, v in COLUMNS.items())})")
        yield postgres, mysql


def apply(engine, bank, sql, rows=None, **params):
    try:
        with engine.begin() as connection:
            return run_action(connection, action(bank.engine, sql, rows), {"op_id": "op", **params})
    except DATABASE_ERRORS as error:
        raise meaning(error) from None


async def apply_once(bank, threads, sql, rows=None, **params):
    engine = store_engine(bank.engine, bank.address, TUNING, threads=threads)
    try:
        return await greenlet_spawn(apply, engine, bank, sql, rows, **params)
    finally:
        await greenlet_spawn(engine.dispose)


async def test_every_type_travels_within_and_between_the_engines(banks, threads):
    postgres, mysql = banks
    insert = f"DELETE FROM sample; INSERT INTO sample VALUES ({', '.join(f':{name}' for name in VALUES)})"
    values = VALUES
    for bank in (postgres, mysql, postgres):
        values = {**values, "flag": bool(values["flag"])}
        values = await apply_once(bank, threads, f"{insert}; SELECT * FROM sample", **values)
        assert values == VALUES


async def test_parameters_and_percent_signs_mean_what_literals_do(banks, threads):
    sql = "SELECT :n * :n AS square; SELECT 7 % 4 AS rest, '5%s' AS rate;"
    sql += "SELECT concat(:op_id, '%', :n) AS joined"
    for bank in banks:
        columns = await apply_once(bank, threads, sql, n=-300)
        assert columns == {"square": 90000, "rest": 3, "rate": "5%s", "joined": "op%-300"}


async def test_errors_mean_what_they_mean_to_our_stores(banks, threads):
    for bank in banks:
        with pytest.raises(Refused):
            await apply_once(bank, threads, "UPDATE account SET balance = -1")
        with pytest.raises(Invalid, match="nowhere"):
            await apply_once(bank, threads, "DELETE FROM nowhere")
        await apply_once(bank, threads, "UPDATE account SET balance = balance", rows=2)
    postgres, mysql = banks
    upsert = "INSERT INTO account VALUES (2, 1) ON DUPLICATE KEY UPDATE balance = balance + 1"
    await apply_once(mysql, threads, upsert, rows=1)
    show = "SELECT @@innodb_lock_wait_timeout AS wait_s, @@transaction_isolation AS level"
    assert await apply_once(mysql, threads, show) == {"wait_s": 1, "level": "READ-COMMITTED"}
    async with postgres.client() as other, other.branch(DEBIT):
        with pytest.raises(Failed, match="lock timeout"):
            await apply_once(postgres, threads, DEBIT)


async def test_a_stores_isolation_level_is_its_sessions(banks, threads):
    for bank, level in zip(
        banks, ("current_setting('transaction_isolation')", "@@transaction_isolation"), strict=True
    ):
        engine = store_engine(
            bank.engine, bank.address, TUNING, threads=threads, isolation=Isolation.SERIALIZABLE
        )
        shown = await greenlet_spawn(apply, engine, bank, f"SELECT lower({level}) AS level")
        await greenlet_spawn(engine.dispose)
        assert shown == {"level": "serializable"}


async def test_a_change_that_mysql_ignored_matches_no_row(banks, threads):
    with pytest.raises(Refused, match="matched 0 rows"):
        await apply_once(banks[1], threads, "UPDATE IGNORE account SET balance = -1 WHERE id = 1", rows=1)


async def test_no_tls_is_used_unless_it_is_asked_for(banks, threads):
    status = "performance_schema.session_status"
    sql = f"SELECT variable_value AS cipher FROM {status} WHERE variable_name = 'Ssl_cipher'"
    assert await apply_once(banks[1], threads, sql) == {"cipher": ""}


async def test_round_trips_and_commits_are_counted_as_sent(banks, threads):
    for bank, round_trips in zip(banks, (3, 2), strict=True):  # MySQL needs no BEGIN
        points = Points()
        engine = store_engine(bank.engine, bank.address, TUNING, threads=threads)
        probes.count(engine, points)
        await greenlet_spawn(apply, engine, bank, "SELECT 1")
        points.counts.clear()
        await greenlet_spawn(apply, engine, bank, DEBIT)
        assert points.counts == {"round_trips": round_trips, "commits": 1}
        await greenlet_spawn(read, engine)
        assert points.counts["commits"] == 1
        await greenlet_spawn(engine.dispose)


def read(engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("SELECT 1")

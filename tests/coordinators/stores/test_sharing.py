"""Procedures that end our transaction, and other people's branches on our server."""

import secrets
from contextlib import asynccontextmanager

import pytest

from coordinators.model import Invalid
from harness.engines.engine import Place
from harness.engines.findings import Level
from harness.engines.model import Demand
from harness.engines.mysql.checks import check, check_recovery
from harness.engines.remote import RemoteServer
from harness.engines.sql_database import SqlDatabase
from tests.coordinators.stores.bank import CREDIT, DEBIT
from tests.support.servers import ROLES
from workloads.model import StoreSpec


@pytest.mark.parametrize(
    "body",
    [
        "START TRANSACTION",
        "COMMIT AND CHAIN",
        "ROLLBACK AND CHAIN",
        "DROP TABLE IF EXISTS no; START TRANSACTION",
    ],
)
async def test_a_procedure_cannot_swap_the_transaction_for_another(mysql, body):
    await mysql.sql("DROP PROCEDURE IF EXISTS swap", f"CREATE PROCEDURE swap() BEGIN {body}; {DEBIT}; END")
    with pytest.raises(Invalid, match=r'step "step", do: .*the protocol\'s job'):
        await mysql.apply("CALL swap()")
    with pytest.raises(Invalid, match="the protocol's job"):
        await mysql.prepare("CALL swap()")
    assert await mysql.balances() == [100, 100]


async def test_watching_a_procedure_costs_no_round_trip(mysql):
    await mysql.sql(f"CREATE PROCEDURE fair() BEGIN SAVEPOINT s; {CREDIT}; ROLLBACK TO s; {DEBIT}; END")
    for sql in (f"{DEBIT}; {CREDIT}", "CALL fair()"):
        mysql.points.counts.clear()
        await mysql.apply(sql, rows=1)
        assert mysql.points.counts["round_trips"] == 2
    await mysql.finish(await mysql.prepare("CALL fair()"), True)
    assert await mysql.balances() == [70, 110]


@asynccontextmanager
async def foreign(bank, xid):
    await bank.sql(f"XA START {xid}; {CREDIT}; XA END {xid}; XA PREPARE {xid}")
    try:
        yield
    finally:
        await bank.sql(f"XA COMMIT {xid}")  # it fails unless the branch is still prepared


def binary_xid():
    return f"X'fffe00{secrets.token_hex(8)}', X'80', 7"


async def test_another_managers_branch_is_ignored_and_untouched(mysql):
    like_ours = f"'{mysql.address.database}:theirs', ':0'"
    for xid in (binary_xid(), f"X'ff{secrets.token_hex(8)}'", like_ours):
        async with foreign(mysql, xid):
            ours = await mysql.prepare(DEBIT)
            assert await mysql.branches.prepared() == [ours.attempt]
            await mysql.roll_back_all()
    assert await mysql.balances() == [100, 130]
    await mysql.sql("FLUSH BINARY LOGS")  # for later tests that kill the server


async def test_a_kill_loses_no_branch_to_another_managers_xid(mysql, tmp_path):
    commands = {"kill": ["true"], "start": ["true"]}
    remote = RemoteServer("mysql", ROLES["mysql"], mysql.server.address, commands, tmp_path / "log")
    await remote.open()
    name = mysql.address.database
    store = SqlDatabase(Place(StoreSpec("bank", "mysql", ()), 0, name, name, remote))
    async with foreign(mysql, binary_xid()):
        warning = await check_recovery(store)
    assert (warning.level, "another transaction manager" in warning.text) == (Level.WARNING, True)
    async with foreign(mysql, binary_xid()):
        pass
    assert (await check_recovery(store)).level is Level.OK
    assert not [found async for found in check(remote, [Demand("2pc", True, 1, 1, 1, True)]) if found.failed]
    store.close()
    ours = await mysql.prepare(DEBIT)
    await mysql.server.kill()
    await mysql.server.start()
    async with mysql.client() as fresh:
        assert await fresh.branches.prepared() == [ours.attempt]

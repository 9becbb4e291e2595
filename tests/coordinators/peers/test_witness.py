"""The audit costs no protocol a round trip. A proxy counts them, so no probe is taken on trust."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from sqlalchemy.util import greenlet_spawn

from coordinators.model import Refused
from coordinators.peers import actions
from coordinators.peers.engines import store_engine
from coordinators.points import Points
from coordinators.stores.action import run_action
from coordinators.stores.database import Database
from tests.coordinators.stores.bank import CREDIT, DEBIT, PATIENT, action, open_bank

PARAMS = {"op_id": "op", "n": 1}
ACTIONS = [  # the SQL, its row count, and the round trips that it needs with no audit
    (DEBIT, 1, 1),
    ("UPDATE account SET balance = balance + :n WHERE id = :n -- a comment", None, 1),
    ("SELECT balance FROM account WHERE id = :n FOR UPDATE", 1, 1),
    (f"{DEBIT}; {CREDIT}", 1, 2),
]


@pytest.fixture(scope="module", params=["postgres", "mysql"])
async def bank(servers, request):
    async with open_bank(servers[request.param]) as bank:
        yield bank


@asynccontextmanager
async def counted(address):
    """Yields an address, and a list that grows each time that the server answers after the client spoke."""
    answers, asked = [], []

    async def carry(reader, writer, from_server):
        while data := await reader.read(2**16):
            if not from_server:
                asked.append(data)
            elif asked:
                answers.append(b"".join(asked))
                asked.clear()
            writer.write(data)
        writer.close()

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(address.host, address.port)
        await asyncio.gather(carry(reader, far_writer, False), carry(far_reader, writer, True))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield replace(address, host="127.0.0.1", port=server.sockets[0].getsockname()[1]), answers


async def in_a_peer(address, engine_name, threads, work):
    def connected():
        engine = store_engine(engine_name, address, PATIENT, threads=threads)
        try:
            with engine.connect() as connection:
                connection.exec_driver_sql("SELECT 1")  # so that the transaction has begun
                work(connection)
        finally:
            engine.dispose()

    await (asyncio.to_thread if threads else greenlet_spawn)(connected)


@pytest.mark.parametrize("threads", [True, False], ids=["dbos", "sqlalchemy"])
async def test_a_peers_witness_takes_no_round_trip(bank, threads):
    def work(connection):
        for written, (sql, rows, needed) in enumerate(ACTIONS, 1):
            answers.clear()
            actions.run_action(connection, action(bank.engine, sql, rows), PARAMS)
            assert len(answers) == needed, answers
            assert connection.exec_driver_sql("SELECT count(*) FROM indoubt_witness").scalar() == written

    async with counted(bank.address) as (address, answers):
        await in_a_peer(address, bank.engine, threads, work)


async def test_nor_does_that_of_any_other_protocol(bank):
    async with counted(bank.address) as (address, answers):
        database = Database(bank.engine, address, PATIENT, Points())
        async with database.session() as connection:
            for sql, rows, needed in ACTIONS:
                answers.clear()
                await run_action(connection, ["BEGIN"], action(bank.engine, sql, rows), PARAMS)
                assert len(answers) == needed, answers
                await connection.call("ROLLBACK")
        database.close()


@pytest.mark.parametrize("threads", [True, False], ids=["dbos", "sqlalchemy"])
async def test_the_witness_is_not_mistaken_for_the_statement(bank, threads):
    def work(connection):
        def run(sql, rows=None):
            return actions.run_action(connection, action(bank.engine, sql, rows), PARAMS)

        for sql in ("UPDATE account SET balance = 1 WHERE id = 9", "SELECT id FROM account WHERE id = 9"):
            with pytest.raises(Refused, match="matched 0 rows, not 1"):
                run(sql, 1)
        with pytest.raises(Refused, match="matched 2 rows, not 1"):
            run("UPDATE account SET balance = balance", 1)
        assert run("SELECT id FROM account WHERE id = 2", 1) == {"id": 2}
        assert run("") == {}

    await in_a_peer(bank.address, bank.engine, threads, work)

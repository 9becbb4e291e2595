"""These fail when a part of SQLAlchemy that the peers reach into moves."""

from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import psycopg
import pytest
from sqlalchemy.dialects.postgresql.psycopg import AsyncAdapt_psycopg_cursor
from sqlalchemy.util import greenlet_spawn

from coordinators.model import Address, Tuning
from coordinators.peers import actions
from coordinators.peers.engines import store_engine


async def test_the_rows_behind_a_witness_reach_sqlalchemys_cursor():
    inner = Mock(psycopg.AsyncCursor, description=[("n",)], fetchall=AsyncMock(return_value=[(7,)]))
    inner.__aenter__ = AsyncMock(return_value=inner)
    connection = Mock(**{"_connection.cursor.return_value": inner})

    def fetch():
        cursor = AsyncAdapt_psycopg_cursor(connection)
        context = SimpleNamespace(execution_options={actions._BATCHED: True})
        actions.skip_witness(Mock(), cursor, "witness; statement", (), context)
        return cursor.fetchall()

    assert await greenlet_spawn(fetch) == [(7,)]


@pytest.mark.parametrize("threads", [True, False])
@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_the_dialects_have_every_method_that_is_wrapped(engine, threads):
    dialect = store_engine(engine, Address("127.0.0.1", 0), Tuning(), threads=threads).dialect
    wrapped = {"create_xid", "do_execute", "do_commit", "do_rollback"}
    wrapped |= {f"do_{phase}_twophase" for phase in ("begin", "prepare", "commit", "rollback")}
    assert wrapped <= set(dir(type(dialect)))

"""The peers read and bind every column type, and read SIGNAL, as our stores do."""

import pytest
from sqlalchemy.util import greenlet_spawn

from coordinators.model import Refused
from coordinators.peers.engines import store_engine
from tests.coordinators.peers import test_engines
from tests.coordinators.stores.bank import open_bank
from tests.coordinators.stores.column_types import tables, unequal


@pytest.fixture(scope="module")
async def banks(servers):
    async with (
        open_bank(servers["postgres"], *tables("postgres")) as postgres,
        open_bank(servers["mysql"], *tables("mysql")) as mysql,
    ):
        yield {"postgres": postgres, "mysql": mysql}


@pytest.fixture(params=[True, False], ids=["threads", "async"])
async def apply(banks, request):
    engines = {
        name: store_engine(name, bank.address, test_engines.TUNING, threads=request.param)
        for name, bank in banks.items()
    }
    yield lambda name, sql, **params: greenlet_spawn(
        test_engines.apply, engines[name], banks[name], sql, **params
    )
    for engine in engines.values():
        await greenlet_spawn(engine.dispose)


@pytest.mark.parametrize(
    "route", [("typed", "postgres", "postgres"), ("typed", "mysql", "mysql"), ("paired", "postgres", "mysql")]
)
async def test_a_value_equals_itself(apply, route):
    assert await unequal(apply, *route) == []


async def test_a_signal_with_a_number_of_its_own_refuses(apply):
    with pytest.raises(Refused):
        await apply("mysql", "SIGNAL SQLSTATE '23000' SET MYSQL_ERRNO = 5001")

import pytest

from tests.coordinators.stores.bank import open_bank


@pytest.fixture(scope="session")
async def scratch(servers):
    async with open_bank(servers["postgres"]) as postgres, open_bank(servers["mysql"]) as mysql:
        yield {"postgres": postgres, "mysql": mysql}


@pytest.fixture
async def banks(scratch):
    async with scratch["postgres"].client() as postgres, scratch["mysql"].client() as mysql:
        yield {"postgres": postgres, "mysql": mysql}
    for bank in scratch.values():
        await bank.reset()


@pytest.fixture(params=["postgres", "mysql"])
def bank(request, banks):
    return banks[request.param]


@pytest.fixture
def postgres(banks):
    return banks["postgres"]


@pytest.fixture
def mysql(banks):
    return banks["mysql"]

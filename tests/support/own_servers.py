import re
from pathlib import Path

import pytest

from harness.engines.options import ServerOptions
from tests.support.outside import ODD_PASSWORD, Outside
from tests.support.servers import open_servers, query
from tests.support.tls import serve_tls

MANUAL = (Path(__file__).parents[2] / "docs/servers.md").read_text()


@pytest.fixture(scope="session")
async def old(supervisor, servers, tmp_path_factory):
    """The oldest supported servers, over TLS, with the plain accounts that the manual describes."""
    folder = tmp_path_factory.mktemp("old")
    options = ServerOptions(versions={"postgres": "15", "mysql": "8.4"})
    scripts = dict(zip(("postgres", "mysql"), re.findall(r"(?s)```sql\n(.*?)```", MANUAL), strict=True))
    async with open_servers(scripts, options, supervisor, folder) as opened:
        outside = Outside({**opened, "log": opened["postgres"], "broker": servers["broker"]})
        for role, script in scripts.items():
            (folder / role).mkdir()
            trusted, _ = await serve_tls(opened[role], folder / role)
            for sql in script.replace("'PASSWORD'", f"'{ODD_PASSWORD}'").split(";")[:-1]:
                await query(opened[role].address, role, sql)
            outside.log_in(role, "bench", ODD_PASSWORD, f"sslmode=verify-full&sslrootcert={trusted}")
        outside.env["INDOUBT_LOG_URL"] = outside.env["INDOUBT_POSTGRES_URL"]
        await query(opened["mysql"].address, "mysql", "ALTER USER bench REQUIRE SSL")
        yield outside


@pytest.fixture
def new(servers):
    return Outside(servers)

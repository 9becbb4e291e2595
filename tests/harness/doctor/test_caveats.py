"""What the checks before a run hand on, to be saved with its results."""

from harness.doctor.checks import preflight
from harness.engines.options import ServerOptions
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.support.servers import open_servers


async def test_a_warning_says_whom_it_weakens_and_how_to_cure_it(new, supervisor, tmp_path):
    protocols = ["2pc", "saga", "choreography"]
    plans = load_scenario("steady", catalog=CATALOG, protocols=protocols).plans
    urls = {role: new.env[f"INDOUBT_{role.upper()}_URL"] for role in ("postgres", "log")}
    async with open_servers(urls, ServerOptions(urls), supervisor, tmp_path / "logs") as servers:
        assert await preflight(servers, plans, [], tmp_path, print) == []
        servers["postgres"].settings.update(fsync="off", max_prepared_transactions="1")
        servers["log"].settings.update(synchronous_commit="off")
        fsync, slots, log = await preflight(servers, plans, [], tmp_path, print)
    assert "fsync = off" in fsync.text and "ALTER SYSTEM SET fsync = on" in fsync.text
    assert (fsync.protocols, fsync.unfair) == ([], False)
    assert "max_prepared_transactions = 1;" in slots.text and "restart the server" in slots.text
    assert (slots.protocols, slots.unfair) == (["2pc"], True)
    assert (log.protocols, log.unfair) == (["2pc", "saga"], True)

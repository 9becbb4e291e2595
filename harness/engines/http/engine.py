"""The http engine. It has nothing to install or to configure."""

from collections.abc import AsyncIterator, Sequence

from coordinators.model import Address
from harness.engines.engine import Engine, Outside, Server
from harness.engines.findings import Finding, Level
from harness.engines.http.stand_in import StandIn
from harness.engines.model import Demand, Description


async def _describe(address: Address) -> Description:
    return Description("built in", {})


async def _check(server: Server, demands: Sequence[Demand]) -> AsyncIterator[Finding]:
    yield Finding(Level.OK, f"{server.name}: a stand-in, which forwards nothing")


async def _empty(server: Server) -> None:
    assert isinstance(server, StandIn)
    server.forget()


ENGINE = Engine(
    name="http",
    title="HTTP stand-in",
    ports={"http": 80},
    database="",
    in_process=StandIn,
    ping=_describe,
    describe=_describe,
    check=_check,
    outside=Outside(_empty),
)

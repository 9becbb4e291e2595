"""`failover`: a database's primary is killed for good, and its standby takes its place."""

from dataclasses import dataclass, replace

from harness.engines.engine import Server
from harness.faults.kinds.outage import Outage
from harness.faults.outages import Breakable
from harness.faults.strike import Strike
from harness.faults.targets import Targets
from harness.scenario.catalog import FaultKeys


@dataclass(frozen=True, kw_only=True)
class Failover(Outage):
    def offered(self, kind: str, target: str, targets: Targets) -> bool:
        return target in targets.servers and targets.servers[target].can(kind)

    async def strike(self, strike: Strike) -> None:
        fault, server = strike.fault, strike.targets.servers[strike.record.target]
        if not server.can(fault.kind):
            strike.record.note = "no standby was left"
            return
        # The user's own command returns only when the standby has taken over.
        strike.fault = replace(fault, for_s=(fault.for_s or 0.0) * server.local)
        strike.record.standby = strike.targets.setting.standbys[server.name]
        await super().strike(strike)


async def _lose_primary(server: Breakable) -> None:
    assert isinstance(server, Server)
    await server.lose_primary()


FAILOVER = Failover(
    "{} lost its primary and waited for its standby",
    FaultKeys(engines=("postgres", "mysql"), instant=True),
    act=_lose_primary,
    crashes=True,
    needs_standby=True,
)

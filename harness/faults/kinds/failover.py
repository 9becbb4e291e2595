"""`failover`: a database's primary is killed for good, and its standby takes its place."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from coordinators.engines import engines_where
from harness.engines.engine import Server
from harness.faults.kinds.outage import Outage
from harness.faults.outages import Breakable
from harness.faults.pair import Pair
from harness.faults.strike import Strike
from harness.faults.targets import Targets
from harness.scenario.catalog import FaultKeys


@dataclass(frozen=True, kw_only=True)
class Failover(Outage):
    def offered(self, kind: str, target: str, targets: Targets) -> bool:
        return target in targets.servers and targets.servers[target].can(kind)

    def arranged(self, strike: Strike) -> AbstractContextManager[None]:
        """A standby that lags always lacks a commit, however few a slow machine makes within the lag."""
        if pair := _lagging(strike):
            return pair.holding_back(partial(strike.targets.last_commit_s, pair.name))
        return nullcontext()

    def loses_writes(self, strike: Strike) -> bool:
        return _lagging(strike) is not None

    async def strike(self, strike: Strike) -> None:
        fault, server = strike.fault, strike.targets.servers[strike.record.target]
        if not server.can(fault.kind):
            strike.record.note = "no standby was left"
            return
        # The user's own command returns only when the standby has taken over.
        strike.fault = replace(fault, for_s=(fault.for_s or 0.0) * server.local)
        strike.record.standby = strike.targets.setting.standbys[server.name]
        await super().strike(strike)


def _lagging(strike: Strike) -> Pair | None:
    server = strike.targets.servers[strike.fault.target]
    return server if isinstance(server, Pair) and server.lags else None


async def _lose_primary(server: Breakable) -> None:
    assert isinstance(server, Server)
    await server.lose_primary()


FAILOVER = Failover(
    "{} lost its primary, and its standby took over",
    FaultKeys(engines=engines_where(lambda engine: engine.has_standby), instant=True),
    act=_lose_primary,
    crashes=True,
    needs_standby=True,
    without_length="no delay",
)

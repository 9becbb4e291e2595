"""`partition`, `delay` and `reset`: harm to the connections of a target."""

from dataclasses import dataclass

from harness.faults.fault_type import FaultType
from harness.faults.network import Damage
from harness.faults.strike import Strike
from harness.faults.targets import Targets
from harness.runfolder.records import NO_TRAFFIC
from harness.scenario.catalog import FaultKeys
from harness.scenario.model import Fault


@dataclass(frozen=True, kw_only=True)
class LinkFault(FaultType):
    holds: bool = False
    resets: bool = False
    needs_proxies: bool = True

    def applies(self, fault: Fault, targets: Targets) -> bool:
        return bool(targets.network.touches(fault))

    async def strike(self, strike: Strike) -> None:
        fault, network = strike.fault, strike.targets.network
        proxies = network.touches(fault)
        before = sum(proxy.chunks + proxy.accepted for proxy in proxies)
        damage = Damage(fault, self.holds, self.resets)
        broken = network.impose(damage)
        try:
            strike.struck()
            if not self.resets or fault.for_s:
                await strike.last()
        finally:
            network.lift(damage)
        strike.ended()
        if not broken and before == sum(proxy.chunks + proxy.accepted for proxy in proxies):
            strike.record.note = NO_TRAFFIC
        elif self.resets:
            strike.record.note = f"broke {broken} connections" if broken else "broke each new connection"


PARTITION = LinkFault("{} was cut off", FaultKeys(between=True), holds=True)
DELAY = LinkFault("traffic to {} was delayed", FaultKeys(between=True, sized=True))
RESET = LinkFault("connections to {} were reset", FaultKeys(between=True), resets=True, without_length="once")

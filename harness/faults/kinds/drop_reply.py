"""`drop-reply`: the target does the work, and its answer is lost."""

import asyncio

from harness.faults.fault_type import FaultType
from harness.faults.strike import Strike
from harness.faults.targets import Targets
from harness.scenario.model import Fault


class DropReply(FaultType):
    def offered(self, kind: str, target: str, targets: Targets) -> bool:
        return not target.startswith("relay:") and not _out_of_sight(target, targets)

    def applies(self, fault: Fault, targets: Targets) -> bool:
        return not _out_of_sight(fault.target, targets)

    async def strike(self, strike: Strike) -> None:
        targets, target = strike.targets, strike.fault.target
        site = f"client of {target}" if target.partition(":")[0] == "coordinator" else target
        dropped = asyncio.Future[None]()
        arranged = False
        while not arranged:
            with targets.nodes.armed(targets.processes, "loss", site, strike.subject.op_id) as sprung:
                strike.release()
                if not await strike.comes(sprung):
                    strike.record.note = "no later answer was due from the target"
                    return
                node, port = sprung.result()
                arranged = targets.network.drop(
                    target, node.spec.name, port, lambda: dropped.set_result(None)
                )
        if await strike.comes(dropped):
            strike.struck()
            strike.ended()


def _out_of_sight(target: str, targets: Targets) -> bool:
    """A server behind an API never answers a protocol. Of a service, only the database links are read."""
    if targets.own and not any(store.place.server.name == target for store in targets.stores.values()):
        return True
    return target in map(targets.setting.server_of, targets.setting.workload.api_stores)


DROP_REPLY = DropReply("a reply from {} was lost", needs_proxies=True, on_next_call=True)

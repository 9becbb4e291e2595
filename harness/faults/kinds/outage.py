"""`kill`, `stop` and `pause`: a process or a server is away for a time."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from coordinators.engines import traits
from harness.errors import RunError
from harness.faults.fault_type import FaultType
from harness.faults.outages import Breakable
from harness.faults.strike import Strike
from harness.faults.targets import Targets


@dataclass(frozen=True, kw_only=True)
class Outage(FaultType):
    act: Callable[[Breakable], Awaitable[None]]
    takes_down: bool = True

    def offered(self, kind: str, target: str, targets: Targets) -> bool:
        return target not in targets.servers or targets.servers[target].can(kind)

    def loses_writes(self, strike: Strike) -> bool:
        """Whether the target is set up to forget, in this outage, what it has acknowledged."""
        server = strike.targets.servers.get(strike.fault.target)
        can_forget = server is not None and traits(server.engine.name).has_appendfsync
        return self.crashes and can_forget and strike.targets.setting.appendfsync == "off"

    def is_ripe(self, strike: Strike) -> bool:
        """One that is meant to lose a write waits until there is one to lose."""
        targets, server = strike.targets, strike.fault.target
        if self.loses_writes(strike) and targets.kinds_writing_on(server):
            return targets.last_commit_s(server) is not None
        return True

    async def strike(self, strike: Strike) -> None:
        record, outages = strike.record, strike.targets.outages
        target, server = strike.targets.by_name[record.target], strike.targets.servers.get(record.target)
        try:
            async with outages.turn(target):
                if strike.is_given_up:
                    record.note = "it was given up while its target was still starting again"
                    return
                record.struck_s = strike.clock()
                outages.begin(target)
                await self.act(target)
            record.fired = True
            await strike.last()
        except asyncio.CancelledError:
            if record.struck_s is not None and server and not server.local:
                await outages.lift(target)  # the user's server must not stay down
            raise
        try:
            back = await outages.lift(target)
        except RunError as error:
            if not server:
                raise
            strike.targets.lost[server.name] = error
            record.note = f"the target did not come back: {str(error).splitlines()[0]}"
            return
        if back:
            record.ready_s = strike.clock()
        else:
            record.note = "another fault kept the target down"


KILL = Outage("{} was killed", act=lambda target: target.kill(), crashes=True)
STOP = Outage("{} was shut down", act=lambda target: target.stop())
PAUSE = Outage("{} was frozen", act=lambda target: target.pause())

"""One simulated process of a protocol, put together as `harness.systems.node` does it."""

import asyncio
from contextlib import closing

from coordinators.points import UNDECLARED, Points
from coordinators.runtime.resources import Resources
from harness.systems import node
from harness.systems.endpoint import Endpoint
from tests.simulation.clock import Loop


class Process:
    def __init__(self, spec, network, servers):
        self.spec = spec
        self.name = spec.name
        self.network = network
        self.servers = servers
        self.traps = []  # they outlive a restart
        self.state = "dead"
        self.loop = self.endpoint = None
        self.links = []  # what the kernel closes when the process dies

    def start(self):
        self.state, self.loop = "running", Loop(self.network.clock)
        self.loop.process = self
        self.loop.create_task(self._work())

    def kill(self):
        self.loop.freeze()
        self.state, self.endpoint = "dead", None
        while self.links:
            self.links.pop().close()

    def pause(self):
        self.loop.freeze()
        self.state = "paused"

    def resume(self):
        self.loop.thaw()
        self.state = "running"

    def _record(self, event):
        # Some points are reached only once a failover has lost a write, which no matrix arranges.
        if not self.spec.forgetful:
            assert UNDECLARED.encode() not in event, f"the crash matrix would never visit {event}"
        self.network.note(self.name, event)

    async def _work(self):
        points = Points(self._record)
        points.traps = self.traps
        async with node._Tasks() as tasks:
            with closing(Resources(self.spec, points, tasks)) as resources:
                if coordinator := node.assemble(resources):
                    self.endpoint = Endpoint(self.spec, coordinator, points, tasks)
                resources.start()
                await asyncio.Future()

"""A live trial whose faults are the real ones, and whose targets only count what is done to them."""

import asyncio
import time
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import AsyncMock, Mock

from harness.faults.outages import Outages
from harness.faults.schedule import FaultSchedule
from harness.faults.targets import Targets
from harness.scenario.file import load_scenario
from harness.systems.needs import system_of
from harness.systems.table import CATALOG

PLAN = load_scenario("coordinator-crash", catalog=CATALOG).plans[0]


class Nodes(dict):
    @contextmanager
    def armed(self, *_):
        self.sprung = asyncio.Future()
        yield self.sprung


class Trial:
    now_s = staticmethod(time.monotonic)

    def __init__(self, protocol, servers=None):
        self.nodes, self.faults, servers = Nodes(coordinator=AsyncMock()), [], servers or {}
        self.plan, self.link = replace(PLAN, protocol=protocol, design=protocol), Mock(chunks=0, accepted=0)
        system, stores = system_of(self.plan), {"west": Mock(**{"place.server.name": "mysql"})}
        network = Mock(**{"to_standbys": [], "touches.return_value": [self.link], "impose.return_value": 0})
        targets = Targets(
            PLAN.setting, "", system.points, True, self.nodes, servers, stores, network, Outages()
        )
        self.deployment = Mock(
            system=system, network=network, targets=targets, prepares=system.prepares, taps=None
        )
        self.deployment.databases.servers, self.deployment.layout.service = servers, None
        self.fault_schedule = FaultSchedule(targets, self.now_s)

    def inflict(self, fault):
        record, work = self.fault_schedule.inflict(fault, fault.at_s)
        self.faults.append((fault, record))
        return asyncio.create_task(work)

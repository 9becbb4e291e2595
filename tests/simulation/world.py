"""Runs one schedule until all is settled, and reads what the stores hold."""

import asyncio
import traceback
from functools import cache
from random import Random
from typing import NamedTuple

from coordinators.model import Address
from coordinators.runtime import pruning
from coordinators.runtime.spec import LOG, Site, Spec
from coordinators.stores import branches, local, outbox, standby
from coordinators.twophase.call_log import CALLS, Phase
from coordinators.twophase.log import INTENT
from harness.systems.table import SYSTEMS
from tests.simulation import workload
from tests.simulation.broker import BROKER, Broker
from tests.simulation.clients import Clients
from tests.simulation.clock import Clock, Loop
from tests.simulation.driver import DRIVERS
from tests.simulation.faults import LONGEST_STALL_S, Faults
from tests.simulation.network import Network
from tests.simulation.process import Process
from tests.simulation.provider import Provider
from tests.simulation.schedule import Fault, Request
from tests.simulation.seams import simulating
from tests.simulation.server import Server
from tests.simulation.workload import CARD, STORES, WITNESSES

LOOK_S = 0.1
QUIET_LOOKS = 3  # together longer than any pause between retries
SETTLE_S = 90  # after the last fault: longer than the retention, for which a gateway may wait
CONTROL_SETTLE_S = 8
MOST_EXTRA_OPERATIONS = 20
NOWHERE = Address("", 0)


class Run(NamedTuple):
    schedule: object
    timeline: list
    fired: list
    operations: dict  # by id
    answers: dict
    witnesses: list
    unfinished: list
    parked: list
    mixed: list  # those of which the log says that a branch ended against its decision
    mismatched: set  # those that sent the provider one key with two sets of values
    lost: set  # the operations of which an asynchronous failover took something back
    gain: int  # in the total of money
    settled: bool
    errors: list

    def actions(self, op_id):
        return [(row["step"], row["verb"]) for row in self.witnesses if row["op_id"] == op_id]


def simulate(schedule):
    clock, dice = Clock(), Random(f"world {schedule.seed}")
    with simulating(clock, dice):
        world = World(schedule, Network(clock, dice, schedule.latency_s))
        try:
            return world.run()
        finally:
            world.dispose()


@cache
def store_schema(engine):
    dialect = DRIVERS[engine].dialect
    ours = (*local.inbox_schema(dialect), *outbox.schema(dialect), *branches.schema(dialect), *pruning.SCHEMA)
    return (*workload.schema(dialect), *ours, *standby.SCHEMA)


class World:
    def __init__(self, schedule, network):
        layout = schedule.layout
        self._schedule = schedule
        self._network = network
        self._clock = network.clock
        self._loop = Loop(network.clock)
        self._servers = {name: self._server(name) for name in schedule.servers}
        self._databases = [each for each in self._servers.values() if isinstance(each, Server)]
        self._processes = {
            name: Process(self._spec(name), network, self._servers) for name in layout.processes
        }
        self._clients = Clients(network, self._loop, [self._processes[name] for name in layout.coordinators])
        self._faults = Faults(schedule, network, self._servers, self._processes, self._clients)

    def _server(self, name):
        schedule = self._schedule
        if name == BROKER:
            return Broker(self._network)
        if name == CARD:
            return Provider(self._network, schedule.transactions)
        replica = schedule.replica if schedule.replica and schedule.replica.server == name else None
        if name == LOG:
            ours = (*outbox.schema(DRIVERS["postgres"].dialect), *standby.SCHEMA)
            return Server(name, "postgres", self._network, (*schedule.layout.log.schema, *ours), replica)
        engine = schedule.engines[name]
        return Server(name, engine, self._network, store_schema(engine), replica)

    def _spec(self, name):
        schedule, layout, replica = self._schedule, self._schedule.layout, self._schedule.replica
        calls = CARD in schedule.servers and name in (*layout.coordinators, f"service:{STORES[0]}")
        stores = [name.partition(":")[2]] if name.startswith("service:") else STORES
        return Spec(
            name,
            schedule.protocol,
            "sim",
            schedule.transactions,
            {store: Site(schedule.engines[store], NOWHERE, store) for store in stores},
            NOWHERE if layout.log else None,
            NOWHERE if layout.messages else None,
            layout.coordinators,
            apis={CARD: NOWHERE} if calls else {},
            extra_relays=layout.extra_relays,
            synchronous=frozenset([replica.server] if replica and replica.synchronous else []),
            forgetful=frozenset([replica.server] if replica and not replica.synchronous else []),
            lag_s=replica.lag_s + LONGEST_STALL_S + LOOK_S if replica and not replica.synchronous else 0,
            tuning=schedule.tuning,
        )

    def run(self):
        for process in self._processes.values():
            process.start()
        for request in self._schedule.requests:
            self._clients.send(request)
        try:
            settled, errors = self._clock.run(self._loop.create_task(self._direct())), []
        except Exception as error:
            settled, errors = False, [error]
        errors += [error for loop in self._clock.loops for error in loop.unheard_errors()]
        return self._read(settled, ["".join(traceback.format_exception(error)) for error in errors])

    def dispose(self):
        self._faults.disarm()
        for process in self._processes.values():
            process.kill()
        self._clock.dispose()

    async def _direct(self):
        """A schedule shows nothing until its faults have struck and an operation has committed."""
        schedule, fired = self._schedule, self._faults.fired
        for number in range(MOST_EXTRA_OPERATIONS):
            if not await self._settle():
                return False
            missing = None
            if schedule.replica and self._servers[schedule.replica.server].standby:
                missing = "failover"
            elif not fired:
                missing = "kill"
            if schedule.shrunk or (not missing and self._any_applied()):
                break
            if missing:
                self._faults.arm(Fault(missing, 0, "reply", self._network.dice.randrange(6), LOOK_S))
            first = schedule.requests[0]
            op_id = f"op-{schedule.seed}-extra{number}"
            params = workload.params(self._network.dice, op_id, first.params["kind"], easy=True)
            self._clients.send(Request(0, first.transaction, params))
        return True

    def _any_applied(self):
        spoilt = self._lost().union(self._parked())
        return any("committed" in told for op, told in self._clients.answers.items() if op not in spoilt)

    async def _settle(self):
        patience_s = SETTLE_S if SYSTEMS[self._schedule.protocol].recovers else CONTROL_SETTLE_S
        began_s, quiet = self._clock.now, 0
        while quiet < QUIET_LOOKS:
            calm_s = max(began_s, self._faults.lifted_s, self._network.busy_until)
            if self._clock.now > calm_s + patience_s:
                return False
            await asyncio.sleep(max(LOOK_S, calm_s - self._clock.now))
            quiet = quiet + 1 if self._is_idle() else 0
        return True

    def _is_idle(self):
        return (
            self._clock.now > max(self._faults.lifted_s, self._network.busy_until)
            and self._clients.done
            and self._in_flight().union(self._unfinished()) <= self._may_hang()
            and not any(server.prepared for server in self._databases)
            and not any(
                session.transaction and session.transaction.explicit
                for server in self._databases
                for session in server.sessions.values()
            )
        )

    def _in_flight(self):
        return {op for each in self._processes.values() if each.endpoint for op in each.endpoint.in_flight}

    def _lost(self):
        rows = [row for server in self._databases for row in server.lost_rows]
        ids = {row["op_id"] for row in rows if row.get("op_id")}
        # The abort of one attempt names no operation.
        born_ms = {row["born_ms"] for row in rows if row.get("op_id", "") is None}
        return ids | {each.id for each in self._clients.operations if each.created_ms in born_ms}

    def _may_hang(self):
        """A saga waits for ever for a message that was acknowledged and then lost. Two-phase commit ends."""
        return set() if SYSTEMS[self._schedule.protocol].prepares else self._lost()

    def _all(self, table):
        return [row for server in self._databases for row in server.all(table)]

    def _unfinished(self):
        rows = self._all("indoubt_outbox")
        rows += [row for row in self._all("indoubt_saga") if row["phase"] == "open"]
        rows += [row for row in self._all("indoubt_decision") if row["outcome"] == INTENT]
        rows += [row for row in self._all(CALLS) if row["phase"] < Phase.PARKED]
        for server in self._databases:
            for branch in server.prepared.values():
                rows += branch.writes.get(WITNESSES, {}).values()
        return sorted({row["op_id"] for row in rows})

    def _parked(self):
        rows = [row for row in self._all("indoubt_inbox") if row["status"] == "parked"]
        rows += [row for row in self._all(CALLS) if row["phase"] == Phase.PARKED]
        return [row["op_id"] for row in rows]

    def _read(self, settled, errors):
        witnesses = [
            row | {"store": store}
            for store in STORES
            for row in sorted(self._servers[store].all(WITNESSES), key=lambda row: row["id"])
        ]
        accounts = self._all("account")
        gain = sum(row["balance"] + row["held"] - workload.BALANCE for row in accounts)
        if provider := self._servers.get(CARD):
            witnesses += [row | {"store": CARD} for row in provider.witnesses]
            gain += provider.takings
        return Run(
            self._schedule,
            list(self._network.timeline),
            list(self._faults.fired),
            {each.id: each for each in self._clients.operations},
            {op_id: list(told) for op_id, told in self._clients.answers.items()},
            witnesses,
            self._unfinished(),
            self._parked(),
            [row["op_id"] for row in self._all("indoubt_mixed")],
            set(provider.mismatched) if provider else set(),
            self._lost(),
            gain,
            settled,
            errors,
        )

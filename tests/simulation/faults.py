"""Arms a schedule's faults, strikes with them and lifts them."""

import asyncio
from functools import partial

from coordinators.points import Trap
from tests.simulation.schedule import FAILOVERS, MISHAPS, MOST_HOPS_BETWEEN
from tests.simulation.workload import CARD, STORES

_HOPS = set(MISHAPS.values())
_SERVERS = {"crash-log": "log", "crash-broker": "broker", "crash-api": CARD}
LONGEST_STALL_S = 1.0  # of a standby, before its failover
CANCEL_EVERY_S = 0.05


class Faults:
    def __init__(self, schedule, network, servers, processes, clients):
        self.fired = []  # the kind of each that struck
        self.lifted_s = 0.0
        self._replica = schedule.replica
        self._network = network
        self._clock = network.clock
        self._dice = network.dice
        self._servers = servers
        self._processes = processes
        self._clients = clients
        self._timers = [self._clock.after(fault.from_s, self.arm, fault) for fault in schedule.faults]

    def disarm(self):
        for timer in self._timers:
            timer.cancel()
        self._network.watchers.clear()
        for process in self._processes.values():
            process.traps.clear()

    def arm(self, fault):
        if fault.on == "instant":
            self._strike(fault)
        elif fault.on in _HOPS:
            self._watch(fault)
        else:
            self._trap(fault)

    def _watch(self, fault):
        left = fault.skip

        def watcher(hop, process, server, delays):
            nonlocal left
            if hop != fault.on or not delays or (left := left - 1) >= 0:
                return delays
            self._network.watchers.remove(watcher)
            if fault.kind not in MISHAPS:  # just before it arrives, or just after
                delay_s = 2 * delays[0] * self._dice.random()
                self._timers.append(self._clock.after(delay_s, self._strike, fault, process, server))
                return delays
            self._record(fault, f"{process} and {server}")
            if fault.times > 1:
                self._watch(
                    fault._replace(skip=self._dice.randrange(MOST_HOPS_BETWEEN), times=fault.times - 1)
                )
            if fault.kind.startswith("lost"):
                return ()
            late_s = delays[-1] + fault.lasts_s
            return (*delays, late_s) if fault.kind.startswith("repeated") else (late_s,)

        self._network.watchers.append(watcher)

    def _trap(self, fault):
        """The first process to reach the point is struck there."""

        async def sprung(name, subject):
            for process, trap in traps.items():
                if trap in process.traps:
                    process.traps.remove(trap)
            self._strike(fault, name, subject.store)
            await asyncio.sleep(0)

        traps = {each: Trap(fault.on, partial(sprung, name)) for name, each in self._processes.items()}
        for process, trap in traps.items():
            process.traps.append(trap)

    def _strike(self, fault, name=None, server=None):
        process = self._processes[name or self._dice.choice(list(self._processes))]
        if fault.kind == "repeated-request":
            self._record(fault, self._clients.repeat(fault.lasts_s))
        elif fault.kind == "partition":
            server = server if server in self._servers else self._dice.choice(list(self._servers))
            self._network.cuts[process.name, server] = self._clock.now + fault.lasts_s
            self._record(fault, f"{process.name} and {server}")
        elif fault.kind in ("kill", "pause"):
            if process.state == "running":
                (process.kill if fault.kind == "kill" else process.pause)()
                self._record(fault, process.name, process.start if fault.kind == "kill" else process.resume)
        elif fault.kind in FAILOVERS:
            self._fail_over(fault, self._servers[self._replica.server])
        elif fault.kind == "read-only":
            name = self._dice.choice([each for each in (*STORES, "log") if each in self._servers])
            self._servers[name].read_only = True
            self._record(fault, name, partial(setattr, self._servers[name], "read_only", False))
        elif fault.kind.startswith("api-"):
            self._servers[CARD].error = int(fault.kind.removeprefix("api-"))
            self._record(fault, CARD, partial(setattr, self._servers[CARD], "error", None))
        else:
            name = _SERVERS.get(fault.kind) or (server if server in STORES else self._dice.choice(STORES))
            if self._servers[name].up:
                self._servers[name].crash()
                self._record(fault, name, self._servers[name].restart)

    def _fail_over(self, fault, server):
        """The standby may first stall. The address then leads nowhere, and then to it, still read-only."""
        if not server.standby or server.standby.stalled:
            return
        server.standby.stalled = True
        stall_s = 0 if fault.kind == "failover" else self._dice.uniform(0, LONGEST_STALL_S)
        down_s = fault.lasts_s * self._dice.choice((0.2, 0.5, 1))
        if fault.kind == "cancelled-failover":
            for turn in range(int(stall_s / CANCEL_EVERY_S)):
                self._clock.after(turn * CANCEL_EVERY_S, _cancel_waits, server)
        self._clock.after(stall_s, self._lose_primary, server)
        self._clock.after(stall_s + down_s, server.restart)
        self._record(fault._replace(lasts_s=stall_s + fault.lasts_s), server.name, server.promote)

    def _lose_primary(self, server):
        self._network.note("FAULT", f"{server.name} loses its primary")
        server.lose_primary()

    def _record(self, fault, target, lift=None):
        self.fired.append(fault.kind)
        lasts_s = 0 if fault.kind.startswith("lost") else fault.lasts_s
        self._network.note("FAULT", f"{fault.kind} of {target}, at {fault.on}, for {lasts_s:.3f} s")
        self.lifted_s = max(self.lifted_s, self._clock.now + lasts_s)
        if lift:
            self._clock.after(fault.lasts_s, lift)


def _cancel_waits(server):
    """Each commit that waits for the standby shows, though only the primary has it."""
    for session in list(server.sessions.values()):
        if session.unconfirmed:
            session.end()

"""Arms a schedule's faults, strikes with them and lifts them."""

import asyncio
from functools import partial

from coordinators.points import Trap
from tests.simulation.schedule import MISHAPS
from tests.simulation.workload import CARD, STORES

_HOPS = set(MISHAPS.values())
_SERVERS = {"crash-log": "log", "crash-broker": "broker", "crash-api": CARD}


class Faults:
    def __init__(self, schedule, network, servers, processes, clients):
        self.fired = []  # the kind of each that struck
        self.lifted_s = 0.0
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
                self._watch(fault._replace(skip=self._dice.randrange(4), times=fault.times - 1))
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
        else:
            name = _SERVERS.get(fault.kind) or (server if server in STORES else self._dice.choice(STORES))
            if self._servers[name].up:
                self._servers[name].crash()
                self._record(fault, name, self._servers[name].restart)

    def _record(self, fault, target, lift=None):
        self.fired.append(fault.kind)
        lasts_s = 0 if fault.kind.startswith("lost") else fault.lasts_s
        self._network.note("FAULT", f"{fault.kind} of {target}, at {fault.on}, for {lasts_s:.3f} s")
        self.lifted_s = max(self.lifted_s, self._clock.now + lasts_s)
        if lift:
            self._clock.after(fault.lasts_s, lift)

"""How long each request, reply and message takes, and whether it arrives."""


class Network:
    def __init__(self, clock, dice, latency_s):
        self.clock = clock
        self.dice = dice
        self.timeline = []  # when, who and what
        self.cuts = {}  # a process's name and a server's, to when they can talk again
        self.watchers = []  # each sees every hop, and may give its delays
        self.busy_until = 0.0  # when the last thing that is on its way arrives
        self._latency_s = latency_s

    def note(self, who, what):
        self.timeline.append((self.clock.now, who, what))

    def delay_s(self, process, server):
        delay_s = self._latency_s * (0.3 + 6 * self.dice.random() ** 6)
        if self.cuts:
            delay_s += max(0, self.cuts.get((process, server), 0) - self.clock.now)
        return delay_s

    def carry(self, hop, process, server):
        """The delay of each copy that arrives: none if it is lost. A `flush` is a commit's way to disk."""
        if hop == "flush":
            delays = (self.delay_s("", server) if self.dice.random() < 0.25 else 0,)
        else:
            delays = (self.delay_s(process, server),)
        for watcher in tuple(self.watchers):
            delays = watcher(hop, process, server, delays)
        if delays and delays[-1] > 10 * self._latency_s:
            self.busy_until = max(self.busy_until, self.clock.now + delays[-1])
        return delays

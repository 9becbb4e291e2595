"""A server's standby: a copy that gets each durable change a little later, and in the same order."""

from collections import deque
from typing import NamedTuple


class Replica(NamedTuple):
    server: str
    synchronous: bool
    lag_s: float


class Change(NamedTuple):
    """What a server writes to its transaction log."""

    verb: str  # commit, prepare, commit prepared or rollback prepared
    xid: str | None
    writes: dict
    serial: int  # the last that the server had given out


def apply_writes(tables, writes):
    for name, changed in writes.items():
        rows = tables[name]
        for key, row in changed.items():
            if row is None:
                rows.pop(key, None)
            else:
                rows[key] = row


class Standby:
    def __init__(self, primary, replica):
        self.synchronous = replica.synchronous
        self.rows = {name: dict(rows) for name, rows in primary.rows.items()}
        self.prepared = {}  # writes, by xid
        self.serial = 0
        self.received = 0  # how many changes it has
        self.stalled = False  # nothing more reaches it
        self._primary = primary
        self._lag_s = replica.lag_s
        self._behind = deque()

    def send(self, change):
        """Returns what `received` will be once it has this change."""
        network = self._primary.network
        self._behind.append(change)
        network.clock.after(self._lag_s + network.delay_s("", self._primary.name), self._receive)
        return self.received + len(self._behind)

    def missing_rows(self):
        """Those that it has not received. The end of a branch has none: that can be done again."""
        return [
            row
            for change in self._behind
            for rows in change.writes.values()
            for row in rows.values()
            if row is not None
        ]

    def _receive(self):
        if self.stalled:
            return
        verb, xid, writes, self.serial = self._behind.popleft()
        if verb == "commit":
            apply_writes(self.rows, writes)
        elif verb == "prepare":
            self.prepared[xid] = writes
        elif verb == "commit prepared":
            apply_writes(self.rows, self.prepared.pop(xid))
        else:
            del self.prepared[xid]
        self.received += 1
        self._primary.wake()

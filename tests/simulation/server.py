"""An in-memory database server: its tables, its row locks, and what survives a crash or a failover."""

from itertools import count

from tests.simulation import sql
from tests.simulation.session import Session, Transaction
from tests.simulation.standby import Standby, apply_writes


class Server:
    def __init__(self, name, engine, network, schema, replica=None):
        self.name = name
        self.engine = engine
        self.network = network
        self.up = True
        self.read_only = False
        self.promoted = True  # false while its address leads to a standby
        self.lost_rows = []  # those that it had answered for, and a failover took back
        tables = [sql.table(text) for text in schema if text.startswith("CREATE TABLE")]
        self.tables = {table.name: table for table in tables}
        self.rows = {name: {} for name in self.tables}  # what is committed, by key
        self.prepared = {}  # transactions, by xid
        self.sessions = {}
        self.waiting = []  # the sessions that want a lock
        self.serial = 0
        self._locks = {}  # each to its holders, and whether they share it
        self._session_ids = count(1)
        for text in schema:
            if text.startswith("INSERT"):
                _, (name, _, rows, *_), literals = sql.parse(text)
                for row in rows(None, None, literals):
                    self.rows[name][row[0],] = dict(zip(self.tables[name].columns, row, strict=True))
        self.standby = Standby(self, replica) if replica else None

    @property
    def writable(self):
        return self.promoted and not self.read_only

    def connect(self, client, lock_timeout_s, idle_s, on_end):
        session = Session(self, next(self._session_ids), client, lock_timeout_s, idle_s, on_end)
        self.sessions[session.id] = session
        return session

    def crash(self):
        """Prepared transactions survive, with their locks."""
        self.up = False
        for session in list(self.sessions.values()):
            session.end()
        self._session_ids = count(1)

    def restart(self):
        self.up = True

    def lose_primary(self):
        """What `restart` then brings back is the standby, which is read-only until `promote`."""
        self.standby.stalled = True
        self.crash()
        standby, self.standby = self.standby, None
        self.lost_rows = [] if standby.synchronous else standby.missing_rows()
        self.rows, self.serial, self.prepared, self._locks = standby.rows, standby.serial, {}, {}
        for xid, writes in standby.prepared.items():
            branch = self.prepared[xid] = Transaction(True, xid)
            branch.writes = writes
            for table, rows in writes.items():
                for key in rows:
                    self.try_lock(branch, (table, key), shared=False)
        self.promoted = False

    def promote(self):
        self.promoted = True

    def try_lock(self, transaction, name, shared):
        holders = self._locks.setdefault(name, {})
        for holder, shares in holders.items():
            if holder is not transaction and not (shared and shares):
                return False
        holders[transaction] = shared and holders.get(transaction, True)
        transaction.locks.append(name)
        return True

    def end(self, transaction, commit):
        if commit:
            apply_writes(self.rows, transaction.writes)
        transaction.writes = {}
        while transaction.locks:
            self._locks[transaction.locks.pop()].pop(transaction, None)
        if self.waiting:
            self.wake()

    def wake(self):
        waiting, self.waiting = self.waiting, []
        for session in dict.fromkeys(waiting):
            self.network.clock.after(0, session.advance)

    def all(self, table):
        return list(self.rows.get(table, {}).values())

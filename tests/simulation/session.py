"""One connection as its server sees it: batches of statements, at read committed, in transactions.

A statement that may have to wait is a generator. Errors are those that the drivers would raise.
"""

from functools import partial
from types import GeneratorType

from coordinators.model import Failed, Invalid, LockTimeout, Refused, StoreError
from coordinators.stores.connection import ENDS_TRANSACTION, Conflict, NoSuchBranch, Result, Unmet
from coordinators.stores.mysql.errors import by_number
from coordinators.stores.postgres.errors import by_sqlstate
from tests.simulation import sql
from tests.simulation.log_functions import FUNCTIONS
from tests.simulation.standby import Change

NOTHING = Result(0)


class Transaction:
    def __init__(self, explicit=False, xid=None):
        self.explicit = explicit
        self.xid = xid
        self.writes = {}  # by table and key; None deletes
        self.locks = []
        self.failed = False
        self.ended = False  # by XA END
        self.finisher = None  # the session that is committing it or rolling it back


class Session:
    def __init__(self, server, id, client, lock_timeout_s, idle_s, on_end):
        self.server = server
        self.id = id
        self.clock = server.network.clock
        self.transaction = None
        self.batch = None
        self.over = False
        self._client = client
        self._postgres = server.engine == "postgres"
        self._lock_timeout_s = lock_timeout_s
        self._idle_s = idle_s
        self._on_end = on_end
        self._idle = None
        self.unconfirmed = None  # while it waits for the standby: what makes its change visible
        self._flushing = False
        self._leaving = False
        self._row_count = 0

    def receive(self, statements, answer):
        """`answer` is given the results, the error that stopped them, and whether a transaction is open."""
        if self.over:
            return
        if self._idle:
            self._idle.cancel()
        self.batch = self._run(statements, answer)
        self.advance()

    def advance(self):
        """It is harmless to call this too early."""
        if self.batch is None or next(self.batch, True) is None:
            return
        self.batch = None
        if self._leaving:
            self.end()
        elif self.transaction:
            self._idle = self.clock.after(self._idle_s, self.end)

    def hang_up(self):
        """A batch runs to its end though its client has gone."""
        self._leaving = True
        if self.batch is None:
            self.end()

    def end(self):
        if not self.over:
            self.over, self.batch = True, None
            del self.server.sessions[self.id]
            if self.unconfirmed:
                self.unconfirmed()
            self._discard()
            self.server.wake()
            self._on_end()

    def _run(self, statements, answer):
        results, failure, alone = [], None, len(statements) == 1
        try:
            for text in statements:
                method, arguments, literals = sql.parse(text)
                if method not in ("select", "list_prepared", "tell_time"):
                    self.server.network.note(self.server.name, (self._client, text))
                if self._postgres:
                    self._check(method, alone)
                result = getattr(self, method)(literals, *arguments)
                result = (yield from result) if type(result) is GeneratorType else result or NOTHING
                self._row_count = -1 if result.columns else result.matched
                results.append(result)
                # PostgreSQL makes one transaction of a query's statements, and MySQL one of each.
                last = len(results) == len(statements) or not self._postgres
                if last and self.transaction and not self.transaction.explicit:
                    yield from self.commit(())
        except (StoreError, Invalid, Conflict, Unmet) as error:
            self.server.network.note(self.server.name, (self._client, f"fails: {error!r}"))
            if self.transaction and not self.transaction.explicit:
                self._discard()
            elif self.transaction and self._postgres:  # MySQL's lives on, and can commit
                self.server.end(self.transaction, commit=False)
                self.transaction.failed = True
            failure = error.with_traceback(None)
        answer(results, failure, self.transaction is not None)

    def _check(self, method, alone):
        if self.transaction and self.transaction.failed and method not in ("commit", "rollback", "prepare"):
            raise Invalid("current transaction is aborted")
        if method == "finish" and (self.transaction or not alone):
            raise Invalid("cannot run inside a transaction block")

    def _discard(self):
        if self.transaction:
            self.server.end(self.transaction, commit=False)
            self.transaction = None

    def _flush(self):
        (delay_s,) = self.server.network.carry("flush", self._client, self.server.name)
        if delay_s:
            until_s, self._flushing = self.clock.now + delay_s, True
            self.clock.after(delay_s, self.advance)
            while self.clock.now < until_s:
                yield
            self._flushing = False

    def _make_durable(self, verb, xid, writes, show):
        """Once it is flushed it will show, even if the wait for a synchronous standby is cut short."""
        yield from self._flush()
        if standby := self.server.standby:
            place = standby.send(Change(verb, xid, writes, self.server.serial))
            self.unconfirmed = show
            while standby.synchronous and standby.received < place:
                self.server.waiting.append(self)
                yield
            self.unconfirmed = None
        show()

    def _unless_read_only(self):
        """The real drivers' tables say what the error means."""
        if not self.server.writable:
            text = "the server is read-only"
            raise by_sqlstate("25006", text, None) if self._postgres else by_number(1290, text)

    def change_nothing(self, _):
        """There are no roles, paths or deferred constraints to set."""

    # Transactions.

    def begin(self, _):
        self._outside_xa()
        if self.transaction and not self._postgres:
            yield from self.commit(())
        self.transaction = self.transaction or Transaction()
        self.transaction.explicit = True
        return NOTHING

    def commit(self, _):
        self._outside_xa()
        if transaction := self.transaction:
            self._unless_failed()
            show = partial(self.server.end, transaction, commit=True)
            if transaction.writes:
                yield from self._make_durable("commit", None, transaction.writes, show)
            else:
                show()
            self.transaction = None
        return NOTHING

    def rollback(self, _):
        self._outside_xa()
        self._discard()

    def prepare(self, literals):
        (xid,) = literals
        self._unless_failed()
        if xid in self.server.prepared:
            self._discard()
            raise Invalid("transaction identifier is already in use")

        def show():  # it is not listed before
            self.server.prepared[xid], self.transaction = self.transaction, None

        yield from self._make_durable("prepare", xid, self.transaction.writes, show)
        return NOTHING

    def finish(self, literals, commit):
        (xid,) = literals
        if self._postgres and not self.server.promoted:  # a MySQL replica obeys
            raise Failed("cannot finish a prepared transaction during recovery")
        while (branch := self.server.prepared.get(xid)) and branch.finisher and not branch.finisher.over:
            if self._postgres:
                raise Failed("prepared transaction is busy")
            self.server.waiting.append(self)
            yield
        if branch is None:
            raise NoSuchBranch("no such branch")
        branch.finisher = self
        verb = "commit prepared" if commit else "rollback prepared"
        yield from self._make_durable(
            verb, xid, {}, lambda: self.server.end(self.server.prepared.pop(xid), commit)
        )
        return NOTHING

    def xa_start(self, literals):
        (xid,) = literals
        held = (each.transaction.xid for each in self.server.sessions.values() if each.transaction)
        if self.transaction or xid in self.server.prepared or xid in held:
            raise Failed("XAER_DUPID or XAER_OUTSIDE")
        self.transaction = Transaction(True, xid)

    def xa_end(self, literals):
        self._in_xa(literals, ended=False)
        self.transaction.ended = True

    def xa_prepare(self, literals):
        self._in_xa(literals, ended=True)
        return self.prepare(literals)

    def xa_finish(self, literals, commit):
        if not self.transaction:
            return self.finish(literals, commit)
        self._in_xa(literals, ended=True)
        if commit:
            raise Failed("XAER_RMFAIL")
        return self._discard()

    def _in_xa(self, literals, ended):
        if not self.transaction or (self.transaction.xid, self.transaction.ended) != (literals[0], ended):
            raise Failed("XAER_RMFAIL")

    def _outside_xa(self):
        if self.transaction and self.transaction.xid:
            raise Invalid(ENDS_TRANSACTION)

    def _unless_failed(self):
        if not self.transaction or self.transaction.failed:
            self._discard()
            raise Failed(f"{self.server.name} rolled the transaction back")

    def list_prepared(self, _):
        hidden = self._postgres and not self.server.promoted
        rows = [] if hidden else [[xid] for xid in self.server.prepared]
        return Result(len(rows), ["xid"], rows)

    def find_session(self, literals):
        return Result(1, ["found"], [[1]]) if literals[-1] in self.server.sessions else NOTHING

    def kill(self, literals):
        found = self.find_session(literals)
        if victim := self.server.sessions.get(literals[0]):
            self.clock.after(0, victim.stop)
        return found

    def stop(self):
        """A commit or a prepare that has begun is finished first."""
        (self.hang_up if self._flushing else self.end)()

    # Rows.

    def rows(self, table):
        rows = self.server.rows[table]
        if self.transaction and table in self.transaction.writes:
            return {key: row for key, row in (rows | self.transaction.writes[table]).items() if row}
        return rows

    def beside(self, table, outer):
        return [outer | row for row in self.rows(table).values()]

    def lock(self, *name, shared=False):
        self._unless_read_only()
        self.transaction, until_s = self.transaction or Transaction(), None
        while not self.server.try_lock(self.transaction, name, shared):
            if until_s is None:
                until_s = self.clock.now + self._lock_timeout_s
                self.clock.after(self._lock_timeout_s, self.advance)
            if self.clock.now >= until_s:
                raise LockTimeout("lock timeout")
            self.server.waiting.append(self)
            yield

    def put(self, table, key, row):
        self.transaction.writes.setdefault(table, {})[key] = row

    def add(self, name, row):
        """Returns the key, and the row that already has it. It waits for whoever is writing that key."""
        table = self.server.tables[name]
        if table.serial:
            row[table.serial] = self.server.serial = self.server.serial + 1
        key = tuple([row[column] for column in table.key])
        yield from self.lock(name, key)
        if not (standing := self.rows(name).get(key)):
            self.put(name, key, row)
        return key, standing

    def locked(self, literals, table, where, shared=False):
        """The rows that match both before and after the wait for their locks."""
        found = {}
        for key in [key for key, row in self.rows(table).items() if where(self, row, literals)]:
            yield from self.lock(table, key, shared=shared)
            if (row := self.rows(table).get(key)) and where(self, row, literals):
                found[key] = row
        return found

    def select(self, literals, table, where, names, values, order, limit, share):
        if share:
            rows = list((yield from self.locked(literals, table, where, shared=True)).values())
        else:
            rows = [row for row in self.rows(table).values() if where(self, row, literals)]
        if order:
            rows.sort(key=lambda row: row[order])
        if limit is not None:
            rows = rows[: literals[limit]]
        return Result(len(rows), names, [values(self, row, literals) for row in rows])

    def require(self, literals, *query):
        found = yield from self.select(literals, *query)
        if [False] in found.rows:
            raise Unmet
        return found

    def tell_time(self, _):
        return Result(1, ["now"], [[self.clock.now]])

    def matching(self, literals):
        text, wanted = literals
        method, arguments, inner = sql.parse(text)
        self._row_count = (yield from getattr(self, method)(inner, *arguments)).matched
        return self.check_row_count([0, wanted])

    def check_row_count(self, literals):
        if self._row_count != literals[1]:
            raise Refused(f"matched {self._row_count} rows, not {literals[1]}")
        return self.tell_time(())

    def insert(self, literals, table, columns, rows, otherwise, returning):
        layout = self.server.tables[table]
        rows = [
            dict(zip(columns or layout.columns, each, strict=True)) for each in rows(self, None, literals)
        ]
        for row in rows:
            key, standing = yield from self.add(table, row)
            if standing and otherwise:
                self.put(table, key, standing | otherwise(self, standing, literals))
            elif standing:
                raise Conflict() if table == "indoubt_inbox" else Refused("duplicate key")
        if returning:
            return Result(len(rows), [returning], [[row[returning]] for row in rows])
        return Result(len(rows), serial=0 if self._postgres else rows[0].get(layout.serial, 0))

    def update(self, literals, table, where, changes):
        """With no `changes`, it deletes."""
        self._unless_read_only()
        found = yield from self.locked(literals, table, where)
        for key, row in found.items():
            self.put(table, key, changes and row | changes(self, row, literals))
        return Result(len(found))

    def call(self, literals, function, rows, skipped):
        answers = []
        for arguments in rows(self, None, literals):
            answers.append((yield from FUNCTIONS[function](self, *arguments[skipped:])))
        return Result(len(answers), (), answers)

"""From the statements on a system's connections to its transactions, and the events that time them.

A transaction belongs to each operation whose id is in one of its requests. A prepared branch keeps its
operations under its xid, so a commit is still tied to them on another connection, or after a restart.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from coordinators.marks import Mark
from coordinators.points import HALF_DONE, Points, Subject
from harness.engines.wire import WORK, Kind, Reply, Statement, Wire, as_text
from harness.runfolder.rows import Verb
from harness.scenario.wire_points import boundary_name
from workloads.model import Workload
from workloads.schedule import Draw
from workloads.sql_tables import tables_read

_VERBS: Mapping[Kind, Verb] = {
    Kind.PREPARE: "prepare",
    Kind.COMMIT: "commit",
    Kind.END: "commit",
    Kind.COMMIT_PREPARED: "commit",
    Kind.ROLLBACK: "rollback",
    Kind.ROLLBACK_PREPARED: "rollback",
}
_SENT = {"prepare": Mark.PREPARE_SENT, "commit": Mark.COMMIT_SENT, "rollback": Mark.ROLLBACK_SENT}
_DONE = {"prepare": Mark.PREPARED, "commit": Mark.COMMITTED, "rollback": Mark.ROLLED_BACK}


@dataclass(eq=False)
class Transaction:
    store: str
    begun: bool = False  # by a statement, so the server will not commit it unasked
    xid: str = ""
    op_ids: dict[str, None] = field(default_factory=dict)
    writes: bool = False
    may_show: bool = False  # it has asked to change a table that the workload's steps change
    shows: bool = False  # and has
    savepoints: dict[frozenset[str], bool] = field(default_factory=dict)  # `shows` at each
    locked_ns: int = 0
    statements: list[Statement] = field(default_factory=list)  # only if the traffic keeps them
    opened_ns: int = field(default_factory=time.monotonic_ns)
    changing: int = 0  # its statements that may have changed a row, in any table


@dataclass(eq=False)
class Boundary:
    """A request to prepare, commit or roll back."""

    verb: Verb
    transaction: Transaction
    statement: Statement
    of_branch: bool
    names: dict[str, str]  # by operation, as "commit:ledger"; none if the transaction wrote nothing
    halves: str = ""  # the operation that it would leave half done
    unchanged: bool = False  # a commit that changes none of the workload's tables
    first: bool = False  # a prepare of an xid that the system has not used before
    sent_ns: int = 0

    def subject(self, op_id: str) -> Subject:
        return Subject(op_id, self.transaction.store, attempt=self.transaction.xid * self.of_branch)


class Traffic:
    """What all the connections of one trial share. It outlives the processes that make them."""

    def __init__(
        self,
        workload: Workload,
        seed: int,
        prefix: str,
        wires: Mapping[str, Wire],
        points: Points,
        claim: Callable[[str, str, bool], object],
    ) -> None:
        """`wires` are by store.

        `claim` hears a store, an xid and True before a prepare is sent, and False if that is refused.
        """
        self.wires = wires
        self.points = points
        self.claim = claim
        self.branches: dict[tuple[str, str], Transaction] = {}  # by server and xid
        self.counts = Counter[tuple[str, str, str]]()  # by operation, verb and store
        self.carried = Counter[str]()  # by store, the commits that may have changed a row
        self.sessions: set[Session] = set()  # those that have sent something, and are still connected
        self.showing: set[str] = set()  # the operations that have asked for such a commit
        self.keeps_statements = False
        self._draw = Draw(workload, seed, prefix) if workload.kinds else None
        stem = prefix.rstrip("0")
        self._id = re.compile(rf"{re.escape(stem)}[0-9]{{{len(prefix) - len(stem)}}}")
        self.tables: dict[str, set[str]] = {store: set() for store in wires}
        self._stores: list[set[str]] = []  # by kind, those that it changes
        for kind in workload.kinds:
            self._stores.append({step.store for step in kind.transaction.steps if step.store not in wires})
            for step in (
                step for step in kind.transaction.steps if step.store in wires and not kind.bystander
            ):
                actions = filter(None, (step.do, step.undo, step.confirm))
                sql = ";\n".join("NULL".join(each.texts) for action in actions for each in action.statements)
                for meaning in wires[step.store].meanings(sql):
                    self.tables[step.store] |= meaning.names
                    if meaning.kind in (Kind.WRITE, Kind.CALL):
                        self._stores[-1].add(step.store)
                if step in kind.steps_without_do:
                    engine = workload.stores[step.store].engine
                    for (index, _), query in kind.evidence.items():
                        if index == step.index:
                            self.tables[step.store] |= tables_read(query, engine).all
                    self._stores[-1].add(step.store)

    def left_open(self, for_s: float) -> list[Transaction]:
        """Those that have written or locked something, and were begun at least this long ago."""
        before_ns = time.monotonic_ns() - for_s * 1e9
        held = filter(None, (session.holding for session in self.sessions))
        return [transaction for transaction in held if transaction.opened_ns <= before_ns]

    def ids_in(self, statement: Statement) -> list[str]:
        return self._id.findall(f"{statement.meaning.sql} {as_text(statement.values)}") if self._draw else []

    def owners(self, op_ids: Iterable[str]) -> dict[str, None]:
        """Without those that are only another's parameter, as a refund names its payment."""
        named = {
            value for op_id in op_ids for key, value in self._operation(op_id)[1].items() if key != "op_id"
        }
        return {op_id: None for op_id in op_ids if op_id not in named}

    def spans_stores(self, op_id: str) -> bool:
        return len(self._stores[self._operation(op_id)[0]]) > 1

    def _operation(self, op_id: str) -> tuple[int, Mapping[str, object]]:
        assert self._draw
        return self._draw.at(int(op_id.rpartition("-")[2]))


class Session:
    """One connection. It follows the requests, since a pipeline does not wait for answers."""

    def __init__(self, traffic: Traffic, store: str, server: str) -> None:
        self._traffic = traffic
        self._store = store
        self._server = server
        self._open: Transaction | None = None
        self._waiting: dict[Statement, Transaction | Boundary] = {}

    @property
    def undecided(self) -> bool:
        """Whether the server has a boundary that it has not answered."""
        return any(isinstance(each, Boundary) and each.sent_ns for each in self._waiting.values())

    @property
    def holding(self) -> Transaction | None:
        """Its open transaction, if that has written, or has locked rows of the workload."""
        return self._open if self._open and (self._open.writes or self._open.locked_ns) else None

    def awaits(self, boundary: Boundary) -> bool:
        """False if the server skipped it, after an error earlier in its pipeline."""
        return boundary.statement in self._waiting

    def asked(self, statements: Iterable[Statement]) -> list[Boundary]:
        self._traffic.sessions.add(self)
        found = []
        for statement in statements:
            if follows := self._follow(statement):
                self._waiting[statement] = follows
                found += [follows] if isinstance(follows, Boundary) else []
        return found

    def _follow(self, statement: Statement) -> Transaction | Boundary | None:
        meaning, current = statement.meaning, self._open
        kind = meaning.kind
        if kind in (Kind.COMMIT_PREPARED, Kind.ROLLBACK_PREPARED) and not (
            current and current.xid == meaning.xid
        ):
            branch = self._traffic.branches.get((self._server, meaning.xid))
            return branch and self._boundary(statement, branch, of_branch=True)
        if current and current.xid and kind in (Kind.BEGIN, Kind.COMMIT, Kind.ROLLBACK):
            return None  # MySQL refuses these inside a branch, which goes on
        if kind is Kind.END and (not current or current.begun):
            return None
        if not current or (kind is Kind.BEGIN and not current.writes):
            current = self._open = Transaction(self._store)
        current.op_ids.update(dict.fromkeys(self._traffic.ids_in(statement)))
        if kind in WORK and self._traffic.keeps_statements:
            current.statements.append(statement)
        if meaning.may_write:
            current.changing += 1
        if kind is Kind.BEGIN:
            current.begun, current.xid = True, meaning.xid
        elif kind in (Kind.WRITE, Kind.CALL):
            ours = self._is_the_workloads(statement)
            current.writes |= kind is Kind.WRITE or ours or bool(current.op_ids)
            current.may_show |= ours
        if kind not in _VERBS:
            return current
        self._open = None
        if len(current.op_ids) > 1:
            current.op_ids = self._traffic.owners(current.op_ids)
        # MySQL prepares only the xid that the session has started, which may be another's if that failed.
        prepares = kind is Kind.PREPARE and (
            self._traffic.wires[self._store].lists_one_database or current.xid == meaning.xid
        )
        current.xid = meaning.xid
        return self._boundary(statement, current, of_branch=prepares)

    def _boundary(self, statement: Statement, transaction: Transaction, *, of_branch: bool) -> Boundary:
        traffic, verb, store = self._traffic, _VERBS[statement.meaning.kind], transaction.store
        op_ids = list(transaction.op_ids)[: 1 if of_branch else None] or [""]
        names = {
            op_id: boundary_name(verb, store, traffic.counts[op_id, verb, store] + 1 if op_id else None)
            for op_id in op_ids * (transaction.writes or of_branch)
        }
        boundary = Boundary(verb, transaction, statement, of_branch, names)
        changes = transaction.shows or self._goes_with_its_write(transaction)
        boundary.unchanged = verb == "commit" and not changes
        if verb == "commit" and changes:
            fresh = (op_id for op_id in op_ids if op_id and op_id not in traffic.showing)
            boundary.halves = next(filter(traffic.spans_stores, fresh), "")
            traffic.showing.update(op_ids)
        return boundary

    def sent(self, boundary: Boundary) -> None:
        traffic, transaction = self._traffic, boundary.transaction
        boundary.sent_ns = time.monotonic_ns()
        if self._goes_with_its_write(transaction):
            transaction.locked_ns = transaction.locked_ns or boundary.sent_ns
        if boundary.of_branch and boundary.verb == "prepare":
            boundary.first = (self._server, transaction.xid) not in traffic.branches
            if boundary.first:
                self._claim(transaction)
        for op_id, name in boundary.names.items():
            traffic.counts[op_id, boundary.verb, transaction.store] += 1
            mark = _SENT[boundary.verb] if boundary.of_branch else Mark.NONE
            traffic.points.note(f"before-{name}", boundary.subject(op_id), mark)

    def answered(self, reply: Reply) -> list[Boundary]:
        ended = []
        for statement in reply.answered:
            match self._waiting.pop(statement, None):
                case Transaction() as transaction:
                    self._ran(statement, transaction)
                case Boundary() as boundary:
                    self._ended(boundary)
                    ended.append(boundary)
        if reply.in_transaction is not None and not self._waiting:  # the server knows best
            if reply.in_transaction:
                self._open = self._open or Transaction(self._store, begun=True)
            elif self._open:
                self._held(self._open)
                self._open = None
        return ended

    def closed(self) -> None:
        """A commit that was never answered took effect by now, if at all."""
        for boundary in (each for each in self._waiting.values() if isinstance(each, Boundary)):
            transaction = boundary.transaction
            if boundary.sent_ns and boundary.verb == "commit":
                self._carried(transaction)
                if transaction.may_show:
                    self._shown(boundary, unsure_s=(time.monotonic_ns() - boundary.sent_ns) / 1e9)
            self._held(transaction, transaction.xid * (boundary.of_branch and boundary.sent_ns > 0))
        if self._open:
            self._held(self._open)
        self._open, self._waiting = None, {}
        self._traffic.sessions.discard(self)

    def _ran(self, statement: Statement, transaction: Transaction) -> None:
        kind = statement.meaning.kind
        # The count of a WITH says nothing of the statements inside it.
        if kind is Kind.WRITE and statement.rows == 0 and statement.meaning.sql[:4].upper() != "WITH":
            transaction.changing -= 1
        if kind is Kind.BEGIN and not statement.ok and self._open is transaction:
            self._open = None
        elif statement.ok and kind is Kind.SAVEPOINT:
            transaction.savepoints[statement.meaning.names] = transaction.shows
        elif statement.ok and kind is Kind.ROLLBACK_TO:
            transaction.shows = transaction.savepoints.get(statement.meaning.names, transaction.shows)
        elif (
            statement.ok and self._is_the_workloads(statement) and (statement.rows != 0 or kind is Kind.CALL)
        ):
            transaction.locked_ns = transaction.locked_ns or time.monotonic_ns()
            transaction.shows |= kind is not Kind.LOCK

    def _ended(self, boundary: Boundary) -> None:
        transaction, statement, points = boundary.transaction, boundary.statement, self._traffic.points
        if boundary.verb == "prepare" and statement.ok and not boundary.first:
            self._claim(transaction)
        elif boundary.first and not statement.ok:  # the xid may be someone else's
            del self._traffic.branches[self._server, transaction.xid]
            self._traffic.claim(transaction.store, transaction.xid, False)
        for op_id, name in boundary.names.items():
            if statement.ok:
                mark = _DONE[boundary.verb] if boundary.of_branch else Mark.NONE
                points.note(f"after-{name}", boundary.subject(op_id), mark)
            elif statement.gone and boundary.of_branch:
                points.note("gone", boundary.subject(op_id), Mark.GONE)
        if boundary.verb == "commit" and not statement.gone:  # one that ends in an error may still stand
            self._carried(transaction)
        if statement.ok and boundary.verb == "commit" and transaction.shows:
            self._shown(boundary)
            if boundary.halves:
                points.note(HALF_DONE, Subject(boundary.halves))
        else:
            boundary.halves = ""
        self._held(transaction, transaction.xid * (boundary.of_branch and statement.ok))

    def _carried(self, transaction: Transaction) -> None:
        if transaction.changing:
            self._traffic.carried[self._store] += 1

    def _claim(self, transaction: Transaction) -> None:
        self._traffic.branches[self._server, transaction.xid] = transaction
        self._traffic.claim(transaction.store, transaction.xid, True)

    def _shown(self, boundary: Boundary, unsure_s: float = 0) -> None:
        for op_id in boundary.transaction.op_ids or [""]:
            subject = Subject(op_id, boundary.transaction.store)
            self._traffic.points.note("shown", subject, Mark.SHOWN, value=unsure_s)

    def _held(self, transaction: Transaction, xid: str = "") -> None:
        """With an xid, the locks outlive the session."""
        if transaction.locked_ns:
            held_s, transaction.locked_ns = (time.monotonic_ns() - transaction.locked_ns) / 1e9, 0
            for op_id in list(transaction.op_ids)[: 1 if xid else None]:
                subject = Subject(op_id, transaction.store, attempt=xid)
                self._traffic.points.note("held", subject, Mark.HELD, value=held_s)

    def _goes_with_its_write(self, transaction: Transaction) -> bool:
        """Whether a change to the workload's tables is still to be answered."""
        unanswered = (statement for statement, each in self._waiting.items() if each is transaction)
        return transaction.may_show and any(map(self._is_the_workloads, unanswered))

    def _is_the_workloads(self, statement: Statement) -> bool:
        """Its tables, and not the system's own, such as an outbox."""
        return not statement.meaning.names.isdisjoint(self._traffic.tables[self._store])

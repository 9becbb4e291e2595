"""The `dbos` peer: one workflow for each operation, which undoes its steps if one says no.

DBOS checkpoints the workflow and each step in its system database, and a restart replays it from
there. A PostgreSQL step runs in a datasource, which commits a checkpoint with the step's own changes.
MySQL has no datasource, so a step there may run twice, and an inbox row makes the second run harmless.
"""

import asyncio
import random
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, SetWorkflowID, SQLAlchemyDatasource
from dbos import error as dbos_error

from coordinators.marks import Mark
from coordinators.model import (
    Address,
    Failed,
    Isolation,
    Operation,
    Outcome,
    Params,
    Refused,
    Reply,
    SerializationFailure,
    Step,
    Transaction,
    Tuning,
    Verb,
    now_ms,
)
from coordinators.peers import probes
from coordinators.peers.actions import DATABASE_ERRORS, meaning, regain_session, run_action
from coordinators.peers.engines import log_engine, store_engines
from coordinators.peers.timeouts import within
from coordinators.points import HALF_DONE, Points, Subject
from coordinators.retry import FIRST_PAUSE_S, LONGEST_PAUSE_S, Expired, deadline_ms, delaying, expiry_ms
from coordinators.runtime.spec import Site
from coordinators.stores import codec
from coordinators.stores.action import naming, note_failure
from coordinators.stores.inbox import Status

_ENTER = (
    "INSERT INTO indoubt_inbox (op_id, step, verb, born_ms, status, reason, trace, letter)"
    " VALUES (%s, %s, %s, %s, %s, %s, '', '')"
)
_KEY = "WHERE op_id = %s AND step = %s AND verb = %s"
_LEVELS: Mapping[Isolation, Any] = {level: level.upper() for level in Isolation}
_COMMITTING = "committing"  # in a connection's notes: the action that its next commit applies
_RUNNING = "running"  # and the action that its next rollback ends


class _Late(Exception):
    """`Expired`, in a form that DBOS can store and raise again."""


@dataclass(frozen=True)
class _Order:
    operation: Operation  # as the step sees it
    step: Step
    verb: Verb
    expires_ms: int | None

    @property
    def subject(self) -> Subject:
        return Subject(self.operation.id, self.step.store, self.step.index, self.verb)

    @property
    def changes_store(self) -> bool:
        steps, index = self.operation.transaction.steps, self.step.index
        return self.verb is Verb.DO and 0 < index < len(steps) and self.step.store != steps[index - 1].store

    @property
    def key(self) -> tuple[str, int, str]:
        return self.operation.id, self.step.index, self.verb.value


class Workflows:
    """DBOS is a singleton, so a process has one of these. `name` must be the same after a restart."""

    def __init__(
        self,
        name: str,
        transactions: Sequence[Transaction],
        stores: Mapping[str, Site],
        log: Address,
        tuning: Tuning,
        points: Points,
    ) -> None:
        self._transactions = transactions
        self._tuning = tuning
        self._points = points
        self._loop = loop = asyncio.get_running_loop()
        self._probe = probes.Probe(points, lambda work: asyncio.run_coroutine_threadsafe(work, loop).result())
        # Threads beyond the pool would only contend, unless they spend their time in a step's delay.
        delays = any(step.delay_s for each in transactions for step in each.steps)
        self._threads = ThreadPoolExecutor(tuning.max_in_flight if delays else tuning.pool_size)
        self._engines = store_engines(stores, transactions, tuning, threads=True)
        self._log = log_engine(log, tuning)
        for site, engine in (("log", self._log), *((stores[s].server, e) for s, e in self._engines.items())):
            probes.count(engine, points)
            probes.wrap(engine, "do_commit", partial(self._commit, site))
            probes.wrap(engine, "do_rollback", self._roll_back)
        for engine in self._engines.values():
            sa.event.listen(engine, "handle_error", self._note_serialization_failure)
        # The process is ready once DBOS is, or at once if a server is away.
        tried = threading.Event()
        self._launched = loop.run_in_executor(self._threads, self._launch, name, tried)
        tried.wait()

    async def execute(self, operation: Operation) -> Reply:
        deadline = deadline_ms(operation.transaction, self._tuning)
        await asyncio.shield(self._launched)
        return await self._loop.run_in_executor(self._threads, self._call, operation, deadline)

    def _launch(self, name: str, tried: threading.Event) -> None:
        while True:
            try:
                DBOS(
                    config={
                        "name": "indoubt",
                        "application_version": "1",
                        "executor_id": name,
                        "system_database_url": "postgresql://indoubt@log/indoubt",  # the engine is used
                        "system_database_engine": self._log,
                        "use_listen_notify": False,  # no workflow waits for a message
                        "enable_otlp": False,
                        "log_level": "WARNING",
                    }
                )
                self._datasources = {
                    store: SQLAlchemyDatasource.create(str(engine.url), engine=engine)
                    for store, engine in self._engines.items()
                    if engine.dialect.name == "postgresql"
                }
                self._register()
                return DBOS.launch()
            except DATABASE_ERRORS as error:
                if not isinstance(meaning(error), Failed):
                    raise
                DBOS.destroy(destroy_registry=True)
                time.sleep(LONGEST_PAUSE_S)
            finally:
                tried.set()

    def _register(self) -> None:
        @DBOS.workflow(name="operation")
        def saga(packed: list[Any], deadline: int) -> Reply:
            return self._saga(Operation.unpack(packed, self._transactions), deadline)

        @DBOS.workflow(name="follow-up")
        def follow_up(packed: list[Any], index: int) -> None:
            operation = Operation.unpack(packed, self._transactions)
            self._must(operation, operation.transaction.all_steps[index], Verb.DO, ())

        self._workflow, self._follow_up = saga, follow_up

    def _call(self, operation: Operation, deadline: int) -> Reply:
        """A repeated request has the same workflow id, and so gets the first one's answer."""
        try:
            with self._probe.serve(operation.id), SetWorkflowID(operation.id):
                return self._workflow(operation.pack(), deadline)
        except (dbos_error.DBOSException, sa.exc.SQLAlchemyError) as error:
            return Reply(Outcome.UNKNOWN, str(error))

    def _saga(self, operation: Operation, deadline: int) -> Reply:
        transaction, returned = operation.transaction, list[Params]()
        reply, rest = Reply(Outcome.COMMITTED), transaction.path[transaction.pivot + 1 :]
        try:
            for step in transaction.steps[: transaction.pivot + 1]:
                returned.append(self._perform(operation, step, Verb.DO, returned, expiry_ms(step, deadline)))
        except (Refused, _Late) as no:
            reply = Reply(Outcome.REJECTED if isinstance(no, Refused) else Outcome.ABORTED, str(no))
            rest = tuple((step, Verb.UNDO) for step in reversed(transaction.steps[: len(returned)]))
        for step, verb in rest:
            columns = self._must(operation, step, verb, returned)
            if isinstance(columns, Refused):
                return Reply(Outcome.UNKNOWN, f"parked: {columns}")
            if verb is Verb.DO:
                returned.append(columns)
        if reply.outcome is Outcome.COMMITTED:
            for step in transaction.follow_ups:
                DBOS.start_workflow(self._follow_up, operation.at(step, returned).pack(), step.index)
        return reply

    def _must(
        self, operation: Operation, step: Step, verb: Verb, returned: Sequence[Params]
    ) -> Params | Refused:
        """An action with no way back. A refusal parks the operation, in the store's inbox."""
        try:
            return self._perform(operation, step, verb, returned, None)
        except Refused as refusal:
            DBOS.run_step({"name": "park"}, self._park, _Order(operation, step, verb, None), str(refusal))
            return refusal

    def _perform(
        self, operation: Operation, step: Step, verb: Verb, returned: Sequence[Params], expires_ms: int | None
    ) -> Params:
        order = _Order(operation.at(step, returned), step, verb, expires_ms)
        if verb is Verb.DO and step.delay_s:
            delay_s = operation.delay_s(step)
            left_s = delay_s if expires_ms is None else (expires_ms - now_ms()) / 1000
            # A replay must meet the same steps, and DBOS skips a sleep of no length.
            with delaying(self._points, operation.id, step):
                DBOS.sleep(max(min(delay_s, left_s + 0.001), 0.001))
        name, datasource = f"{step.name}: {verb}", self._datasources.get(step.store)
        with naming(step, order.subject, self._points):
            if datasource is None:
                return DBOS.run_step({"name": name}, self._retry, order, partial(self._through_inbox, order))
            # DBOS retries lost connections and deadlocks. A lock timeout it records, so we take a new step.
            return self._retry(
                order,
                lambda: datasource.run_tx_step(
                    {"name": name, "isolation_level": _LEVELS[step.isolation]},
                    lambda: self._apply(datasource.sql_session().connection(), order),
                ),
            )

    def _retry(self, order: _Order, work: probes.Call) -> Params:
        pause_s, failure = FIRST_PAUSE_S, None
        while True:
            try:
                columns: Params = work()
            except _Late as late:
                raise _Late(f"{late}: {failure}" if failure else str(late)) from None
            except DATABASE_ERRORS as error:
                if not isinstance(failure := meaning(error), Failed):
                    raise failure from None
                self._points.note("retry", order.subject, Mark.RETRY, str(failure))
                time.sleep(pause_s * random.uniform(0.5, 1))
                pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
            else:
                return columns

    def _through_inbox(self, order: _Order) -> Params:
        """The row goes in first, so time and rules are judged only once no earlier try can commit."""
        with self._engines[order.step.store].begin() as connection:
            try:
                connection.exec_driver_sql(_ENTER, (*order.key, order.operation.created_ms, "done", ""))
            except sa.exc.IntegrityError:
                self._points.note("duplicate", order.subject, Mark.DUPLICATE)
                first = connection.exec_driver_sql(f"SELECT returned FROM indoubt_inbox {_KEY}", order.key)
                return dict(codec.loads(first.scalar_one() or "{}"))
            if columns := self._apply(connection, order):
                update = f"UPDATE indoubt_inbox SET returned = _utf8mb4 X%s {_KEY}"
                connection.exec_driver_sql(update, (codec.dumps(columns).encode().hex(), *order.key))
            return columns

    def _apply(self, connection: sa.Connection, order: _Order) -> Params:
        if order.changes_store:  # here, since a replay passes through the workflow but not through its steps
            self._probe.pass_by(HALF_DONE, order.subject)
        if order.expires_ms is not None and now_ms() >= order.expires_ms:
            raise _Late(str(Expired(order.step)))
        action = order.step.action(order.verb)
        assert action
        subject = connection.info[_RUNNING] = order.subject
        self._probe.note(subject, Mark.STARTED, probes.open_for_s(connection))
        try:
            with within(order.step, order.expires_ms, connection, self._loop):
                columns = run_action(
                    connection, action, order.operation.params, partial(self._probe.note, subject)
                )
            regain_session(connection, action, last=True)
        except Expired as expired:
            note_failure(expired, subject, self._points)
            raise _Late(str(expired)) from None
        except DATABASE_ERRORS as error:
            if isinstance(failure := meaning(error), Failed):
                note_failure(failure, subject, self._points)
            raise
        connection.info[_COMMITTING] = subject
        return columns

    def _park(self, order: _Order, reason: str) -> None:
        def enter() -> None:
            row = *order.key, order.operation.created_ms, Status.PARKED.value, reason
            with suppress(sa.exc.IntegrityError), self._engines[order.step.store].begin() as connection:
                connection.exec_driver_sql(_ENTER, row)

        self._retry(order, enter)

    def _note_serialization_failure(self, context: sa.engine.ExceptionContext) -> None:
        """DBOS retries those of a datasource by itself, so only the engine sees them all."""
        error, operation = context.sqlalchemy_exception, probes.serving.get()
        if error and isinstance(meaning(error), SerializationFailure):
            subject = Subject(operation.op_id if operation else "")
            began = context.connection and probes.open_for_s(context.connection.connection)
            self._probe.note(subject, Mark.NOT_SERIALIZED, began or 0)

    def _commit(self, site: str, send: probes.Call, pooled: Any) -> None:
        subject = pooled.info.pop(_COMMITTING, None)
        pooled.info.pop(_RUNNING, None)
        began_s, wrote = pooled.info.get(probes.BEGAN), probes.WROTE in pooled.info
        if subject:
            self._probe.reach(f"before-{subject.verb}-commit", subject, Mark.APPLY_SENT)
            self._probe.sending(site, subject.op_id, pooled.driver_connection)
        elif site == "log" and self._points.losses and wrote:
            self._probe.sending(site, DBOS.workflow_id or "", pooled.driver_connection)
        send(pooled)
        if subject:
            self._probe.reach(f"after-{subject.verb}-commit", subject, Mark.APPLIED)
        else:
            probes.note_bookkeeping(self._points, began_s, wrote)

    def _roll_back(self, send: probes.Call, pooled: Any) -> None:
        notes = probes.notes(pooled)
        notes.pop(_COMMITTING, None)
        subject, began_s = notes.pop(_RUNNING, None), notes.get(probes.BEGAN)
        send(pooled)
        if subject:
            self._probe.note(subject, Mark.RELEASED)
        else:
            probes.note_bookkeeping(self._points, began_s, wrote=False)

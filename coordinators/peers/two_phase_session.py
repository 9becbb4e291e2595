"""The `sqlalchemy` peer: one `Session(twophase=True)` for each attempt.

The session prepares every branch and then commits every branch. It writes its decision nowhere, so
a crash after the first prepare leaves branches that nobody will finish.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session
from sqlalchemy.util import await_

from coordinators.marks import Mark
from coordinators.messaging import follow_ups
from coordinators.model import (
    Failed,
    Invalid,
    Operation,
    Outcome,
    Params,
    Refused,
    Reply,
    Transaction,
    Tuning,
    Verb,
)
from coordinators.peers import probes
from coordinators.peers.actions import DATABASE_ERRORS, meaning, regain_session, run_action
from coordinators.peers.engines import store_engines
from coordinators.peers.timeouts import within
from coordinators.points import HALF_DONE, HALF_PREPARED, Points, Subject
from coordinators.retry import Backoff, Clock, Expired
from coordinators.runtime.spec import Site
from coordinators.stores.action import naming
from coordinators.stores.message import Dispatch, new_id
from coordinators.unable import Unable

_OUTBOX = "INSERT INTO indoubt_outbox (op_id, born_ms, relay, body) VALUES (%s, %s, %s, %s)"
_PHASES = {
    "prepare": (Mark.PREPARE_SENT, Mark.PREPARED, HALF_PREPARED),
    "commit": (Mark.COMMIT_SENT, Mark.COMMITTED, HALF_DONE),
    "rollback": (Mark.ROLLBACK_SENT, Mark.ROLLED_BACK, ""),
}


@dataclass
class _Attempt:
    op_id: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    connections: dict[str, sa.Connection] = field(default_factory=dict)
    store: str = ""  # the last that was asked to prepare
    phases: set[str] = field(default_factory=set)  # those that some branch has begun


_attempt = ContextVar[_Attempt]("attempt")


class TwoPhaseSession:
    def __init__(
        self,
        stores: Mapping[str, Site],
        transactions: Sequence[Transaction],
        xids: Mapping[str, Callable[[str], str]],
        dispatches: Mapping[str, Dispatch],
        tuning: Tuning,
        points: Points,
    ) -> None:
        self._dispatches = dispatches
        self._tuning = tuning
        self._points = points
        self._loop = asyncio.get_running_loop()
        self._probe = probes.Probe(points, await_)
        self._engines = store_engines(stores, transactions, tuning, threads=False)
        # No more attempts than one store has connections, so two never wait for each other's.
        self._turns = asyncio.Semaphore(tuning.pool_size)
        for name, engine in self._engines.items():
            probes.count(engine, points)
            # SQLAlchemy's own ids are random: nobody could tell this trial's branches from a stranger's.
            probes.wrap(engine, "create_xid", partial(_xid, xids[name]))
            for phase in _PHASES:
                probes.wrap(engine, f"do_{phase}_twophase", _retire_on_failure)
                probes.wrap(
                    engine, f"do_{phase}_twophase", partial(self._mark, name, stores[name].server, phase)
                )

    async def execute(self, operation: Operation) -> Reply:
        with self._probe.serve(operation.id):
            return await self._try_until_decided(operation)

    async def _try_until_decided(self, operation: Operation) -> Reply:
        clock = Clock(operation, self._tuning, self._points)
        backoff = Backoff(self._points, Subject(operation.id))
        while True:
            _attempt.set(_Attempt(operation.id))
            try:
                async with self._turns:
                    return await AsyncSession(twophase=True).run_sync(self._transact, operation, clock)
            except Failed as failure:
                clock.failed(failure)
                await backoff.after(failure)
            except Refused as refusal:
                return Reply(Outcome.REJECTED, str(refusal))
            except Expired:
                return Reply(Outcome.ABORTED, clock.reason())

    def _transact(self, session: Session, operation: Operation, clock: Clock) -> Reply:
        attempt = _attempt.get()
        try:
            with session, session.begin():
                self._run_steps(session, operation, clock)
        except sa.exc.SQLAlchemyError as error:
            for connection in attempt.connections.values():
                if not connection.closed:  # the session's own clean-up failed before it came to this one
                    connection.invalidate()
                    connection.close()
            if "commit" in attempt.phases:
                return Reply(Outcome.UNKNOWN, f"the commit failed: {meaning(_first(error))}")
            cause = meaning(_first(error))
            if isinstance(cause, Invalid) and "prepare" in attempt.phases:
                raise Unable(
                    f'store "{attempt.store}" cannot prepare: {cause}.'
                    " Take that out of the steps and their triggers, or leave out this protocol"
                ) from None
            if isinstance(cause, Failed) and attempt.store:
                raise type(cause)(f"{attempt.store} did not prepare: {cause}") from None
            raise cause from None
        if operation.transaction.follow_ups:
            self._dispatches[operation.transaction.path[-1][0].store].committed(())
        return Reply(Outcome.COMMITTED)

    def _run_steps(self, session: Session, operation: Operation, clock: Clock) -> None:
        attempt, returned = _attempt.get(), list[Params]()
        lasts = {step.store: (step, verb) for step, verb in operation.transaction.path}
        for step, verb in operation.transaction.path:
            subject = Subject(operation.id, step.store, step.index, verb, attempt.id)
            action = step.action(verb)
            assert action
            expires_ms = await_(clock.begin(step, verb))
            with naming(step, subject, self._points):
                try:
                    began_s = time.monotonic()
                    connection = session.connection({"bind": self._engines[step.store]})
                    attempt.connections[step.store] = connection
                    self._probe.reach("before-step", subject, Mark.STARTED, time.monotonic() - began_s)
                    with within(step, expires_ms, connection, self._loop):
                        columns = run_action(
                            connection,
                            action,
                            operation.at(step, returned).params,
                            partial(self._probe.note, subject),
                        )
                    regain_session(connection, action, last=lasts[step.store] == (step, verb))
                except DATABASE_ERRORS as error:
                    raise meaning(error) from None
            self._probe.pass_by("after-step", subject)
            clock.end(step)
            if verb is Verb.DO:
                returned.append(columns)
        if messages := follow_ups.messages(operation, returned, new_id()):
            for relay, message in await_(self._dispatches[step.store].stage(messages)):
                connection.exec_driver_sql(_OUTBOX, (message.key, message.born_ms, relay, message.encode()))

    def _mark(
        self, store: str, site: str, phase: str, send: probes.Call, connection: sa.Connection, *rest: Any
    ) -> None:
        attempt, (sent, answered, halfway) = _attempt.get(), _PHASES[phase]
        subject = Subject(attempt.op_id, store, attempt=attempt.id)
        if phase == "rollback" and not rest[-1]:  # it was never prepared
            try:
                send(connection, *rest)
            finally:
                self._probe.note(subject, Mark.RELEASED)
            return
        if halfway and phase in attempt.phases:
            self._probe.pass_by(halfway, subject)
        attempt.phases.add(phase)
        if phase == "prepare":
            attempt.store = store
        self._probe.reach(f"before-{phase}", subject, sent)
        self._probe.sending(site, attempt.op_id, connection.connection.driver_connection)
        self._points.counts["commits"] += 1
        send(connection, *rest)
        self._probe.reach(f"after-{phase}", subject, answered)


def _xid(of_attempt: Callable[[str], str], _: probes.Call) -> str:
    return of_attempt(_attempt.get().id)


def _retire_on_failure(send: probes.Call, connection: sa.Connection, *rest: Any) -> None:
    """The connection may still be inside its branch, as a MySQL deadlock's victim is."""
    pooled = connection.connection
    try:
        send(connection, *rest)
    except Exception:
        if pooled.is_valid:
            pooled.invalidate(soft=True)
        raise


def _first(error: BaseException) -> BaseException:
    """A rollback that fails hides the error that it followed."""
    first, earlier = error, error.__context__
    while earlier:
        if isinstance(earlier, (*DATABASE_ERRORS, Failed, Refused, Expired, Invalid)):
            first = earlier
        earlier = None if earlier.__suppress_context__ and not earlier.__cause__ else earlier.__context__
    return first

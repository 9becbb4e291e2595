"""The process of an API store: another company's service, which commits each call at once.

A call's key, its effect and its witness commit in one local transaction, and so does a refusal with its
key. So a key gets one answer for ever, through kills and however calls overlap. The effect comes half way
through the call's latency, so a caller that hears nothing cannot tell whether it came.

A key is saved with a digest of the values that its action used, so it cannot answer for other ones.
"""

import asyncio
import hashlib
import random
import re
import time
from collections import OrderedDict
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple
from urllib.parse import unquote

from aiohttp import web

from coordinators.marks import Mark
from coordinators.messaging.assembly import NoMessages
from coordinators.model import (
    Action,
    Failed,
    Invalid,
    Operation,
    Params,
    Refused,
    Step,
    Unknown,
    Verb,
    now_ms,
)
from coordinators.points import Points, Subject
from coordinators.retry import Backoff
from coordinators.runtime.spec import Spec
from coordinators.stores import codec
from coordinators.stores.api.client import KEY_REUSED, TOO_MANY_REQUESTS
from coordinators.stores.database import Database
from coordinators.stores.inbox import Duplicate, Entry, Status, Store, Write
from coordinators.stores.items import items
from coordinators.stores.local import SqlStore
from coordinators.stores.message import new_id
from workloads.model import Api

MAX_KEY_LENGTH = 255
COUNTED_ACTIONS = 100_000  # the latest; the calls of an older one are counted from zero again
PATIENCE = 10  # it waits this many times as long for its database as a caller waits for it
OTHER_VALUES = "this Idempotency-Key was first sent with other values"
_OP_ID = re.compile(r"[!-~]{1,64}")


@dataclass(frozen=True, kw_only=True)
class ProviderSpec(Spec):
    api: Api
    seed: int


class Luck(NamedTuple):
    latency_s: float
    lost: bool
    error: int | None = None  # the status that it is answered with
    happens: bool = True  # whether it is carried out


def luck(api: Api, seed: int, action: Subject, earlier_calls: int) -> Luck:
    """The same for every protocol, since an operation's id ends in its number whatever the trial."""
    number = action.op_id.rpartition("-")[2].lstrip("0") or "0"
    dice = random.Random(f"call {seed} {number} {action.step} {action.verb} {earlier_calls}")
    latency_s, lost = api.latency.at(dice.random()), dice.random() < api.lost_replies
    drawn = dice.random()
    for status, share in api.errors:
        if (drawn := drawn - share) < 0:
            return Luck(latency_s, False, status, status != TOO_MANY_REQUESTS and dice.random() < 0.5)
    return Luck(latency_s, lost)


class _KeyReused(Exception):
    """The call's key was first sent with other values."""


class Provider:
    def __init__(self, spec: ProviderSpec, points: Points, tasks: asyncio.TaskGroup) -> None:
        self._spec = spec
        self._points = points
        self._tasks = tasks
        # Its local transactions are no protocol's: no fault waits at their points, and no measure reads them.
        engine, address, server = spec.stores[spec.store]
        tuning = replace(spec.tuning, call_timeout_s=PATIENCE * spec.tuning.call_timeout_s)
        self._database = Database(
            engine, address, tuning, Points(), site=server, synchronous=server in spec.synchronous
        )
        self._store = SqlStore(self._database, NoMessages())
        self._calls = OrderedDict[Subject, int]()
        self.in_flight: set[asyncio.Task[web.Response | None]] = set()

    def close(self) -> None:
        self._database.close()

    async def handle(self, request: web.BaseRequest) -> web.Response:
        """It is cancelled when its caller hangs up. The call goes on."""
        try:
            write = self._read(request, await request.content.read())
        except (ValueError, Invalid, ConnectionError) as error:
            return _answer(400, {"reason": f"not a call that {self._spec.store} takes: {error}"})
        task = self._tasks.create_task(self._serve(write))
        self.in_flight.add(task)
        task.add_done_callback(self.in_flight.remove)
        answer = await asyncio.shield(task)
        return await asyncio.Future[web.Response]() if answer is None else answer

    def _read(self, request: web.BaseRequest, body: bytes) -> Write:
        name, _, word = request.raw_path.removeprefix("/").rpartition("/")
        verb, params, kind = Verb(word), _params(body), request.headers.get("Indoubt-Transaction")
        # Where keys are ignored, one of our own still keeps this call's retries from applying it twice.
        key = (self._spec.api.idempotent and request.headers.get("Idempotency-Key")) or new_id()
        if len(key) > MAX_KEY_LENGTH:
            raise ValueError(f"an Idempotency-Key has at most {MAX_KEY_LENGTH} characters")
        wanted = self._spec.store, unquote(name)
        for transaction in self._spec.transactions:
            for step in (
                transaction.all_steps if kind in (None, str(transaction.index), transaction.name) else ()
            ):
                if (
                    request.method == "POST"
                    and (step.store, step.name) == wanted
                    and (action := step.action(verb))
                ):
                    operation = Operation(key, transaction, params, now_ms())
                    entry = Entry(Status.DONE, trace=_digest(step, action, params))
                    return Write(verb, operation, step, verb, action, entry)
        raise ValueError(f"no step answers {request.method} {request.path}")

    async def _serve(self, write: Write) -> web.Response | None:
        """None if the answer is lost."""
        subject = write.subject._replace(op_id=str(write.operation.params["op_id"]))
        drawn = luck(self._spec.api, self._spec.seed, subject, self._count(subject))
        due_s = time.monotonic() + drawn.latency_s
        self._points.note("called", subject, Mark.CALLED)
        await asyncio.sleep(drawn.latency_s / 2)
        try:
            entry = await self._decide(write, subject) if drawn.happens else None
        except Invalid as mistake:  # the caller names the step
            return _answer(
                400, {"reason": str(mistake).removeprefix(f'step "{write.step.name}", {write.verb}: ')}
            )
        except _KeyReused:
            self._points.note("mismatched", subject, Mark.MISMATCHED)
            return _answer(400, {"error": KEY_REUSED, "reason": OTHER_VALUES})
        except Failed as failure:
            return self._error(subject, 503, str(failure))
        if drawn.lost:
            self._points.note("withheld", subject, Mark.WITHHELD)
            return None
        await asyncio.sleep(due_s - time.monotonic())
        if drawn.error:
            return self._error(subject, drawn.error, "one of api.errors")
        assert entry
        if entry.status is Status.DONE:
            return _answer(200, entry.returned)
        return _answer(422, {"reason": entry.reason})

    def _error(self, subject: Subject, status: int, reason: str) -> web.Response:
        self._points.note("erred", subject, Mark.ERRED, reason, status)
        return _answer(status, {"reason": reason})

    def _count(self, action: Subject) -> int:
        """How many calls of it came before this one."""
        earlier = self._calls.pop(action, 0)
        self._calls[action] = earlier + 1
        if len(self._calls) > COUNTED_ACTIONS:
            self._calls.popitem(last=False)
        return earlier

    async def _decide(self, write: Write, subject: Subject) -> Entry:
        """The key's one answer. Raises Failed if the database stays away for the whole retry budget."""
        backoff, until_s = Backoff(Points()), time.monotonic() + self._spec.tuning.retry_budget_s
        unsure = False  # whether a commit of this call's own went unanswered
        while True:
            try:
                return await self._commit(write, subject)
            except Duplicate as duplicate:
                if write.entry and duplicate.entry.trace != write.entry.trace:
                    raise _KeyReused from None
                if not unsure:
                    self._points.note("repeated", subject, Mark.REPEATED)
                return duplicate.entry
            except Failed as failure:
                if time.monotonic() > until_s:
                    raise
                unsure |= isinstance(failure, Unknown)
                await backoff.after(failure)

    async def _commit(self, write: Write, subject: Subject) -> Entry:
        entry = await commit_call(self._store, write)
        if entry.status is Status.DONE:
            self._points.note("served", subject, Mark.SERVED)
        else:
            self._points.note("refused", subject, detail=entry.reason)
        return entry


async def commit_call(store: Store, write: Write) -> Entry:
    """Commit a call's key with its effect, or else with its refusal. Raises Duplicate for a known key."""
    assert write.entry
    try:
        return Entry(Status.DONE, await store.apply(write))
    except Refused as refusal:
        reason = str(refusal).removeprefix(f"{write.step.name}: ")
        entry = replace(write.entry, status=Status.REFUSED, reason=reason)
        await store.apply(replace(write, action=None, entry=entry))
        return entry


def digest_of_call(step: Step, action: Action, params: Params) -> str:
    """What the provider would save with the key of a call that had these parameters."""
    return _digest(step, action, _params(codec.dumps(params).encode()))


def _digest(step: Step, action: Action, params: Params) -> str:
    """Of the values that the action uses. 5 and 5.0 are one value."""
    names = {name for statement in (action.witness, *action.statements) for name in statement.names}
    used = []
    for item in items(action, params):
        values = ({**params, **item}.get(name) for name in sorted(names))
        used += [Decimal(str(v)).normalize() if type(v) in (int, float, Decimal) else v for v in values]
    return hashlib.sha256(codec.dumps([step.name, used]).encode()).hexdigest()


def _params(body: bytes) -> Params:
    try:
        params = codec.loads(body.decode())
    except (LookupError, ArithmeticError, TypeError):
        raise ValueError('a value that has a "$" needs a "text" of that type') from None
    if isinstance(params, dict):  # a list binds as JSON text
        params = {
            name: codec.dumps(value) if isinstance(value, list) else value for name, value in params.items()
        }
    if not isinstance(params, dict) or any(isinstance(value, dict) for value in params.values()):
        raise ValueError("the body must be a JSON object, with a single value or a list for each parameter")
    if not isinstance(op_id := params.get("op_id"), str) or not _OP_ID.fullmatch(op_id):
        raise ValueError("the body needs an op_id of 1 to 64 ASCII characters, with no space")
    return params


def _answer(status: int, body: Params) -> web.Response:
    return web.Response(status=status, body=codec.dumps(body).encode(), content_type="application/json")

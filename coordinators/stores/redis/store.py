"""A Redis store's writes: inbox check, watermark, fence, effect, witness and messages in one script.

A script is atomic against other clients and, through the append-only file, against a crash. It is not
atomic against its own errors, so one that fails after a write is recorded and reported as a mistake in
the workload. A function's queued writes run inside the same script, between MULTI and EXEC.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redis.exceptions import ResponseError

from coordinators.marks import Mark
from coordinators.model import Failed, Invalid, Params, Program, Refused, Typed, Value
from coordinators.retry import within
from coordinators.stores import codec
from coordinators.stores.action import naming
from coordinators.stores.inbox import TOKEN, Duplicate, Entry, Fenced, Stale, Status, Write
from coordinators.stores.message import Dispatch, Message
from coordinators.stores.redis.connection import TRANSIENT, Argument, Command, Keyspace, Link
from coordinators.stores.redis.functions import FunctionCalls, call_function
from coordinators.stores.redis.scripts import readable, wrapped

EXACT_IN_LUA = 2**53

# Each queued command is in ARGV as its length and then its words.
_RUN_QUEUED = """local at = 3
while ARGV[at] do redis.call(unpack(ARGV, at + 1, at + ARGV[at])); at = at + ARGV[at] + 1 end"""


class RedisStore:
    def __init__(self, keyspace: Keyspace, dispatch: Dispatch) -> None:
        self._keyspace = keyspace
        self._dispatch = dispatch
        self._points = keyspace.points

    async def apply(self, write: Write) -> Params:
        subject, program = write.subject, write.action and write.action.program
        async with self._keyspace.session() as link:
            link.round_trips = 0
            try:
                with naming(write.step, subject, self._points):
                    begun = Mark.STARTED if write.action else Mark.OPENED
                    self._points.note(begun, subject, begun)
                    run = self._run_function if program and program.function else self._run_script
                    returned = await run(link, write, program or Program(""))
            except Exception as error:
                self._points.note("released", subject, Mark.RELEASED, value=link.round_trips)
                if isinstance(error, Duplicate):
                    self._dispatch.committed(())  # perhaps by our own earlier try, whose answer was lost
                raise
            round_trips = link.round_trips
        applied = Mark.APPLIED if write.action else Mark.RECORDED
        await self._points.reach(f"after-{write.name}-commit", subject, applied, value=round_trips)
        self._dispatch.committed([message._replace(returned=returned) for message in write.messages])
        return returned

    async def send(self, messages: Sequence[Message]) -> None:
        if staged := await self._dispatch.stage(messages):
            async with self._keyspace.session() as link:
                await link.write(await self._command(link, "", {"messages": _rows(staged)}))
        self._dispatch.committed(messages)

    async def _run_script(self, link: Link, write: Write, program: Program) -> Params:
        params = {name: _for_lua(value) for name, value in write.operation.params.items() if program.source}
        request = await self._request(write, {})
        request["params"] = [(name, kind) for name, (kind, _) in params.items()]
        command = await self._command(link, program.source, request, *(text for _, text in params.values()))
        return _result(await self._commit(link, write, command))

    async def _run_function(self, link: Link, write: Write, program: Program) -> Params:
        if write.fence:  # an earlier holder must be shut out before the function reads
            _result(await link.write(await self._command(link, "", {**_checks(write), "checks_only": True})))
        session = FunctionCalls(link, self._keyspace.prefix)
        try:
            async with within(write.step, write.expires_ms):
                columns = await call_function(program, session, write.operation.params)
            request = await self._request(write, columns)
            words = (word for queued in session.queued for word in (len(queued), *queued))
            command = await self._command(link, _RUN_QUEUED, request, *words)
        except Exception:
            if session.watching:
                with suppress(Failed):
                    await link.call(["UNWATCH"])
            raise
        answers = await self._commit(link, write, ["MULTI"], command, ["EXEC"])
        if answers is None:
            raise Failed("a watched key changed")
        if isinstance(answers[0], ResponseError):
            raise link.failure(answers[0])
        return _result(answers[0])

    async def _request(self, write: Write, columns: dict[str, Value]) -> dict[str, Any]:
        staged = await self._dispatch.stage(
            [message._replace(returned=columns) for message in write.messages]
        )
        request = _checks(write)
        request["messages"] = _rows([(relay, message._replace(returned={})) for relay, message in staged])
        if write.action:
            request["witness"] = write.operation.id.join(write.action.witness.texts)
            request["op_id"] = write.operation.id
        if write.fence:
            columns = {**columns, TOKEN: write.fence.token}
        if columns:
            request["columns"] = codec.dumps(columns)[1:-1]
        return request

    async def _command(self, link: Link, script: str, request: dict[str, Any], *values: Argument) -> Command:
        source = wrapped(script, "serial", "apply")
        try:
            return await link.script(source, self._keyspace.prefix, json.dumps(request), *values)
        except Invalid as mistake:
            raise Invalid(readable(mistake)) from None

    async def _commit(self, link: Link, write: Write, *commands: Command) -> Any:
        sent = Mark.APPLY_SENT if write.action else Mark.NONE
        await self._points.reach(f"before-{write.name}-commit", write.subject, sent)
        return await link.write(*commands, op_ids=(write.operation.id,))


def _checks(write: Write) -> dict[str, Any]:
    checks: dict[str, Any] = {}
    if entry := write.entry:
        checks["entry"] = {
            "key": f"{write.step.index} {write.verb} {write.operation.id}",
            "born_ms": str(write.operation.created_ms),
            "watermark": "closed_ms" if write.admits else "pruned_ms",
            "text": json.dumps([entry.status, entry.reason, entry.trace, write.letter]),
            "parked": entry.status is Status.PARKED,
        }
    if write.fence:
        checks["fence"] = {"lock": write.fence.lock, "token": str(write.fence.token)}
    return checks


def _rows(staged: Sequence[tuple[str, Message]]) -> list[tuple[str, str, str]]:
    return [(relay, str(message.born_ms), message.encode()) for relay, message in staged]


def _for_lua(value: Value) -> tuple[str, Argument]:
    """A Lua type and the value's text. What a double cannot hold exactly stays a string."""
    match value:
        case None:
            return "nil", ""
        case bool():
            return "boolean", int(value)
        case int() if abs(value) <= EXACT_IN_LUA:
            return "number", value
        case float():
            return "number", value
        case bytes():
            return "string", value
        case Typed(text):
            return "string", text
    return "string", str(value)


def _result(answer: list[bytes]) -> Params:
    status, text, *code = (part.decode(errors="replace") for part in answer)
    match status:
        case "done":
            returned: Params = codec.loads(text)
            return returned
        case "duplicate":
            raise Duplicate(_entry(text))
        case "stale":
            raise Stale
        case "fenced":
            raise Fenced
        case "refused":
            raise Refused(text)
    raise Failed(text) if code[0] in TRANSIENT else Invalid(readable(text))


def _entry(text: str) -> Entry:
    """An inbox entry. Raises Invalid for the mark that a script left when it failed halfway."""
    head, _, returned = text.partition("\n")
    status, reason, detail, *_ = json.loads(head)
    if status == "halfway":
        writes = "1 write" if detail == 1 else f"{detail} writes"
        raise Invalid(
            f"failed halfway, after {writes} that Redis cannot roll back: {readable(reason)}."
            " Check and refuse first, then write"
        )
    return Entry(Status(status), codec.loads(returned), reason, detail)

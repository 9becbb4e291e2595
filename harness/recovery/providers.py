"""Asking an API store again once its process is gone.

The call is applied straight to the provider's database, under the key that it always had. So it gets the
first answer if there was one, and waits for a commit that is still on its way. As with the live provider,
a key that was first sent with other values gets no answer.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from coordinators.messaging.assembly import NoMessages
from coordinators.model import (
    Invalid,
    Operation,
    Outcome,
    Params,
    Refused,
    Reply,
    Step,
    Unknown,
    Verb,
    now_ms,
)
from coordinators.runtime.resources import Resources
from coordinators.stores.api.client import idempotency_key, refusal_parks
from coordinators.stores.inbox import Duplicate, Entry, Status, Store, Write
from coordinators.twophase.intents import Request
from coordinators.twophase.last_resource import ask, intended_step
from harness.engines.direct import direct_resources
from harness.engines.engine import StoreDatabase
from harness.engines.reading import PAGE
from harness.systems.log_database import LogDatabase
from harness.systems.provider import OTHER_VALUES, commit_call, digest_of_call
from workloads.model import Workload


@dataclass(frozen=True)
class StoppedProvider:
    database: StoreDatabase
    store: Store
    idempotent: bool

    async def call(self, operation: Operation, step: Step, verb: Verb, attempt: str = "") -> Params:
        if not self.idempotent and await self.served(operation, step, verb):  # it kept no key
            return {}
        keyed = replace(operation, id=idempotency_key(operation, step, verb), created_ms=now_ms())
        action = step.action(verb)
        digest = digest_of_call(step, action, operation.params) if action else ""
        write = Write(verb, keyed, step, verb, action, Entry(Status.DONE, trace=digest))
        try:
            entry = await commit_call(self.store, write)
        except Duplicate as duplicate:
            entry = duplicate.entry
            if entry.trace not in ("", digest):  # format 1 saved none
                error = Refused if refusal_parks(operation, step, verb) else Unknown
                raise error(f"{step.name}: {OTHER_VALUES}") from None
        if entry.status is not Status.DONE:
            raise Refused(f"{step.name}: {entry.reason}")
        return entry.returned

    async def served(self, operation: Operation, step: Step, verb: Verb) -> bool:
        rows = await self.database.witnesses(op_ids=[operation.id], limit=PAGE)
        return any((row.step, row.verb) == (step.index, verb) for row in rows)


def stopped_providers(
    workload: Workload, databases: Mapping[str, StoreDatabase], resources: Resources
) -> dict[str, StoppedProvider]:
    return {
        name: StoppedProvider(databases[name], resources.store(name, NoMessages()), store.api.idempotent)
        for name, store in workload.stores.items()
        if store.api
    }


async def answer_intent(
    log: LogDatabase, attempt: str, workload: Workload, databases: Mapping[str, StoreDatabase]
) -> Outcome:
    """Make the call that the attempt's intent holds, and log the answer. Returns what then stands."""
    body = await log.intent(attempt)
    if body is None:
        return await log.settle(attempt)
    request = Request.decode(body, [kind.transaction for kind in workload.kinds])
    step = intended_step(request)
    with direct_resources(workload, databases) as resources:
        provider = stopped_providers(workload, databases, resources)[step.store]
        try:
            reply = await ask(request, provider.call)
        except Invalid as mistake:  # it would come again, so all that counts is whether the step ran
            served = await provider.served(request.operation, step, Verb.DO)
            reply = request.commit() if served else Reply(Outcome.ABORTED, str(mistake))
    return await log.answer(attempt, request.operation.id, reply)

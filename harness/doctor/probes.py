"""Checks that do the real thing once: prepare a branch, and follow a log."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import AsyncExitStack, closing

from coordinators.model import (
    Address,
    Engine,
    Failed,
    Operation,
    Params,
    Refused,
    SerializationFailure,
    Verb,
    now_ms,
)
from coordinators.points import Points
from coordinators.runtime.resources import Resources
from coordinators.stores.branches import Branch
from coordinators.stores.database import Database
from coordinators.stores.tail import tail
from harness.engines.checks import PATIENCE_S
from harness.engines.engine import Server, StoreDatabase
from harness.engines.findings import Finding, Level
from harness.engines.model import PATIENT
from workloads.model import Kind


async def prepares(
    resources: Resources, stores: Mapping[str, StoreDatabase], kind: Kind, params: Params
) -> bool:
    """Run an operation as two-phase commit does, see each branch listed, and roll it back.

    False if it was refused, or not serialized. Raises Invalid if it cannot be prepared.
    """
    operation = Operation(str(params["op_id"]), kind.transaction, params, now_ms())
    attempt, returned = f"doctor-{operation.created_ms:x}-{secrets.token_hex(2)}", list[Params]()
    branches: dict[str, Branch] = {}
    try:
        async with AsyncExitStack() as sessions:
            for name in kind.transaction.stores:
                store = resources.branches()[name]
                branches[name] = await sessions.enter_async_context(store.branch(operation.id, attempt))
            for step, verb in kind.transaction.path:
                action = step.action(verb)
                assert action
                seen = operation.at(step, returned).params
                columns = await branches[step.store].run(step, verb, action, seen)
                if verb is Verb.DO:
                    returned.append(columns)
            for name, branch in branches.items():
                if not stores[name].place.store.api:  # that one is only rolled back
                    await branch.prepare()
    except (Refused, SerializationFailure):
        return False
    finally:
        found = [
            await stores[name].finish(attempt, False) for name, b in branches.items() if b.may_be_prepared
        ]
    if not all(found):
        raise Failed("a prepared branch could not be finished from another connection")
    return True


async def follows_log(server: Server, engine: Engine, address: Address) -> Finding:
    started = asyncio.Event()
    points = Points(lambda event: started.set() if b"\ttailing\t" in event else None)
    with closing(Database(engine, address, PATIENT, points, site=str(server))) as database:
        following = asyncio.create_task(tail(database, lambda rows: None, lambda: None))
        waiting = asyncio.create_task(started.wait())
        try:
            await asyncio.wait([following, waiting], timeout=PATIENCE_S, return_when=asyncio.FIRST_COMPLETED)
        finally:
            following.cancel()
            waiting.cancel()
            ended, _ = await asyncio.gather(following, waiting, return_exceptions=True)
    otherwise = 'or leave saga.relay at "poll"'
    if isinstance(ended, Exception):
        return Finding(
            Level.UNFIT, str(ended), f"{server.storage.fix_to_follow.format(user=address.user)} {otherwise}"
        )
    if not started.is_set():
        text = f'saga.relay = "log": {server} did not start its stream in {PATIENCE_S:g} s'
        fix = "logical decoding needs a free slot, and waits for every open or prepared transaction"
        return Finding(Level.UNFIT, text, f"{fix}: end those, {otherwise}")
    return Finding(Level.OK, f"{server.name}: a relay can follow the log")

"""Checks that do the real thing once: prepare a branch, follow a log, pass a message."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import AsyncExitStack, closing, suppress

import aiomqtt
import psycopg

from coordinators.messaging.bus import mqtt_client
from coordinators.model import Address, Engine, Failed, Invalid, Operation, Params, Refused, Verb, now_ms
from coordinators.points import Points
from coordinators.stores.branches import Branch, Branches
from coordinators.stores.connection import Lost
from coordinators.stores.database import Database
from coordinators.stores.postgres.driver import connect
from coordinators.stores.tail import tail
from harness.doctor.findings import Finding, Level
from harness.engines import Server
from harness.engines.databases import QueryError, query
from harness.engines.inspection import StoreDatabase
from harness.engines.sql_database import PATIENT
from harness.systems.parts import Parts
from workloads.model import Kind

PATIENCE_S = 15.0
_TO_FOLLOW = {
    "postgres": "ALTER SYSTEM SET wal_level = logical; restart the server; ALTER ROLE {user} REPLICATION;",
    "mysql": "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user};"
    " SET PERSIST binlog_format = ROW, binlog_row_metadata = FULL;",
}


async def pooler(server: Server) -> Finding | None:
    """Every connection asks for its lock timeout as it opens. A pooler refuses that, or silently drops it."""
    if server.local or server.kind.name != "postgres":
        return None
    asked = "1234ms"  # odd, so that no setting of the server's or the role's passes for it
    try:
        async with (
            asyncio.timeout(PATIENCE_S),
            await connect(server.address, str(server), {"lock_timeout": asked}) as connection,
        ):
            [(got,)] = await (await connection.execute("SHOW lock_timeout", prepare=False)).fetchall()
    except (Lost, psycopg.Error, TimeoutError) as error:
        if "startup parameter" not in str(error):
            text = f"could not read a setting back from {server}: {str(error) or 'no answer'}"
            return Finding(Level.UNFIT, text, "see the server's log, and try again")
        effect = "refuses a connection's settings"
    else:
        if got == asked:
            return None
        effect = f"drops a connection's settings (lock_timeout was set to {asked}, and reads {got})"
    return Finding(
        Level.UNFIT,
        f"{server} is a connection pooler, such as PgBouncer: it {effect}, so no lock timeout would hold",
        f"give --{server.role} the host and port of PostgreSQL itself; indoubt keeps pools of its own",
    )


async def lists_branches(store: StoreDatabase) -> Finding:
    server = store.place.server
    try:
        await store.prepared()
    except Invalid as refusal:
        fix = f"GRANT XA_RECOVER_ADMIN ON *.* TO {server.address.user};"
        return Finding(Level.UNFIT, f"{server} will not list prepared branches: {refusal}", fix)
    if server.settings.get("log_bin") == "ON" and not server.local and server.can("kill"):
        # In crash recovery, MySQL can drop a prepared branch if its log file has xids of two formats.
        with suppress(QueryError):  # it takes the RELOAD privilege
            await query(server.address, "mysql", "FLUSH BINARY LOGS")
        if any(form != 1 for form, *_ in await query(server.address, "mysql", "XA RECOVER CONVERT XID")):
            return Finding(
                Level.WARNING,
                f"another transaction manager uses {server}. After a kill, MySQL itself can then lose"
                " a prepared branch, and two-phase commit would be blamed",
                "kill only a MySQL server that no other transaction manager uses",
            )
    return Finding(Level.OK, f"{server.role}: recovery can list prepared branches")


async def prepares(parts: Parts, stores: Mapping[str, StoreDatabase], kind: Kind, params: Params) -> bool:
    """Run an operation as two-phase commit does, see each branch listed, and roll it back.

    False if a rule refused it. Raises Invalid if it cannot be prepared.
    """
    operation = Operation(str(params["op_id"]), kind.transaction, params, now_ms())
    attempt, returned = f"doctor-{operation.created_ms:x}-{secrets.token_hex(2)}", list[Params]()
    branches: dict[str, Branch] = {}
    try:
        async with AsyncExitStack() as sessions:
            for name in kind.transaction.stores:
                place = stores[name].place
                store = Branches(name, place.number, parts.database(name), place.namespace)
                branches[name] = await sessions.enter_async_context(store.branch(operation.id, attempt))
            for step, verb in kind.transaction.path:
                action = step.action(verb)
                assert action
                seen = operation.at(step, returned).params
                columns = await branches[step.store].run(step, verb, action, seen)
                if verb is Verb.DO:
                    returned.append(columns)
            for branch in branches.values():
                await branch.prepare()
    except Refused:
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
        return Finding(Level.UNFIT, str(ended), f"{_TO_FOLLOW[engine].format(user=address.user)} {otherwise}")
    if not started.is_set():
        text = f'saga.relay = "log": {server} did not start its stream in {PATIENCE_S:g} s'
        fix = "logical decoding needs a free slot, and waits for every open or prepared transaction"
        return Finding(Level.UNFIT, text, f"{fix}: end those, {otherwise}")
    return Finding(Level.OK, f"{server.role}: a relay can follow the log")


async def passes_messages(server: Server) -> Finding:
    """A broker drops what its access rules forbid, and tells nobody."""
    topic = f"indoubt_{secrets.token_hex(4)}/doctor"
    try:
        async with asyncio.timeout(PATIENCE_S / 3), mqtt_client(server.address, PATIENCE_S) as client:
            await client.subscribe(topic, qos=1)
            await client.publish(topic, qos=1)
            await anext(client.messages)
    except (aiomqtt.MqttError, TimeoutError):
        fix = "let this account publish and subscribe to topics whose first level starts with indoubt_"
        return Finding(Level.UNFIT, f"{server} did not deliver a message on {topic}", fix)
    return Finding(Level.OK, "broker: a message makes the round trip")

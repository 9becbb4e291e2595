"""The pools, logs, bus and relays of one process. Each is made once, when a protocol first asks for it."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from coordinators.locks.lock import KINDS, Lock
from coordinators.locks.saga import LockedParticipant, LockedSaga
from coordinators.messaging.bus import Bus
from coordinators.messaging.consumer import Consumer
from coordinators.messaging.limit import MQTT_MOST, PacketLimit
from coordinators.messaging.relay import Relay
from coordinators.messaging.sharing import OutboxDispatch, RelaySharing
from coordinators.model import Coordinator
from coordinators.points import Points
from coordinators.runtime.lease import Lease
from coordinators.runtime.pruning import Memory, inbox_memory
from coordinators.runtime.spec import LOG, Spec
from coordinators.saga.participant import Participant
from coordinators.stores.database import Database
from coordinators.stores.group import GroupCommit
from coordinators.stores.inbox import Store
from coordinators.stores.local import SqlStore
from coordinators.stores.message import Dispatch, Outbox
from coordinators.stores.outbox import SqlOutbox
from coordinators.stores.redis.connection import Keyspace
from coordinators.stores.redis.outbox import RedisMemory, RedisOutbox
from coordinators.stores.redis.store import RedisStore
from coordinators.stores.tail import tail


class Parts:
    def __init__(self, spec: Spec, points: Points, tasks: asyncio.TaskGroup) -> None:
        self.spec = spec
        self.tuning = spec.tuning
        self.points = points
        self.tasks = tasks
        self.chores: list[Callable[[], Coroutine[Any, Any, None]]] = []  # run for ever, once all is wired
        self._databases: dict[str, Database] = {}
        self._keyspaces = {
            name: Keyspace(site.address, spec.tuning, points)
            for name, site in spec.stores.items()
            if site.engine == "redis"
        }

    def start(self) -> None:
        for chore in self.chores:
            self.tasks.create_task(chore())

    def close(self) -> None:
        for database in self._databases.values():
            database.close()
        for keyspace in self._keyspaces.values():
            keyspace.close()

    def database(self, store: str) -> Database:
        if store not in self._databases:
            longest_s = max(sum(step.delay_s for step in each.steps) for each in self.spec.transactions)
            self._databases[store] = Database(
                *self.spec.stores[store], self.tuning, self.points, longest_delay_s=longest_s
            )
        return self._databases[store]

    def store(self, name: str, dispatch: Dispatch) -> Store:
        if keyspace := self._keyspaces.get(name):
            return RedisStore(keyspace, dispatch)
        return SqlStore(self.database(name), dispatch)

    def participant(self, store: Store) -> Participant:
        return (
            LockedParticipant(store, self.points, self.lock) if self.lock else Participant(store, self.points)
        )

    def locked(self, saga: Coordinator) -> Coordinator:
        return LockedSaga(saga, self.lock) if self.lock else saga

    @cached_property
    def lock(self) -> Lock | None:
        if self.spec.lock is None or self.spec.lock[0].kind == "none":
            return None
        locking, address = self.spec.lock
        keyspace = self._keyspaces[""] = Keyspace(address, self.tuning, self.points)
        lock = KINDS[locking.kind](keyspace, locking)
        self.chores.append(lock.run)
        return lock

    def outbox(self, store: str) -> Outbox:
        if keyspace := self._keyspaces.get(store):
            return RedisOutbox(f"store-{store}", keyspace)
        return SqlOutbox(f"store-{store}", self.database(store))

    def inboxes(self) -> list[Memory]:
        return [
            RedisMemory(self._keyspaces[store])
            if store in self._keyspaces
            else inbox_memory(self.database(store))
            for store in self.spec.stores
        ]

    @cached_property
    def log(self) -> Database:
        assert self.spec.log
        log = self._databases[""] = Database("postgres", self.spec.log, self.tuning, self.points, site=LOG)
        return log

    @cached_property
    def group(self) -> GroupCommit:
        group = GroupCommit(self.log)
        self.chores.append(group.run)
        return group

    @cached_property
    def lease(self) -> Lease:
        lease = Lease(self.spec.name, self.log, self.tuning)
        self.chores.append(lease.run)
        return lease

    @cached_property
    def bus(self) -> Bus:
        spec = self.spec
        assert spec.broker
        store = spec.store if spec.role == "service" else ""
        limit = PacketLimit(spec.packet_limit or MQTT_MOST, spec.transactions, store)
        bus = Bus(spec.broker, spec.namespace, spec.name, self.tuning, self.points, limit)
        self.chores.append(bus.run)
        return bus

    @cached_property
    def consumer(self) -> Consumer:
        return Consumer(self.bus, self.spec.role, self.points, self.tasks)

    def store_dispatch(self, store: str) -> Dispatch:
        """The way out for a store's messages. Its service, and each extra relay, also sends them."""
        if not self.spec.broker:
            return NoMessages()
        owner = f"service:{store}"
        database = None if store in self._keyspaces else self.database(store)
        return self._dispatch(self.outbox(store), database, owner, [owner], "service")

    def log_dispatch(self) -> Dispatch:
        """The way out for the orchestrators' commands."""
        return self._dispatch(SqlOutbox(LOG, self.log), self.log, self.spec.name, self.spec.coordinators, LOG)

    def _dispatch(
        self, outbox: Outbox, database: Database | None, first: str, owners: Sequence[str], role: str
    ) -> Dispatch:
        """With no `database`, there is no transaction log to tail, so the outbox is polled."""
        name, tails = self.spec.name, self.spec.relay == "log" and database is not None
        members = [*owners, *self.spec.extra_relays]
        sharing = [first] if tails else [first, *self.spec.extra_relays]
        relay = None
        if name in members:
            relays = RelaySharing(outbox.name, name, members, self.bus, self.tuning)
            # A relay that tails the log polls only to find the rows of one that has died.
            tuning = replace(self.tuning, poll_interval_s=self.tuning.lease_s) if tails else self.tuning
            relay = Relay(outbox, relays.served, self.bus, role, tuning, self.points, self.tasks)
            self.chores += relay.run, partial(relays.run, relay)
            if tails and database:
                self.chores.append(partial(tail, database, relay.follow, relay.wake))
        return OutboxDispatch(outbox.name, sharing, self.bus, self.tasks, relay, sharing == [name], not tails)


class NoMessages:
    """The `Dispatch` of a part that never sends a message."""

    async def stage(self, messages: Sequence[Any]) -> list[Any]:
        assert not messages
        return []

    def committed(self, messages: Sequence[Any]) -> None:
        """There is no relay to wake."""

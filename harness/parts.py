"""The pools, logs, bus and relays of one process. Each is made once, when a protocol first asks for it."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from coordinators.inbox import Store
from coordinators.lease import Lease
from coordinators.messaging.bus import Bus
from coordinators.messaging.consumer import Consumer
from coordinators.messaging.crew import Crew, OutboxPost
from coordinators.messaging.message import Outbox, Post, Row
from coordinators.messaging.relay import Relay
from coordinators.points import Points
from coordinators.pruning import Memory, inbox_memory
from coordinators.stores.database import Database
from coordinators.stores.group import GroupCommit
from coordinators.stores.local import SqlStore
from coordinators.stores.outbox import SqlOutbox
from coordinators.stores.tail import tail
from harness.spec import LOG, Spec


class Parts:
    def __init__(self, spec: Spec, points: Points, tasks: asyncio.TaskGroup) -> None:
        self.spec = spec
        self.tuning = spec.tuning
        self.points = points
        self.tasks = tasks
        self.chores: list[Callable[[], Coroutine[Any, Any, None]]] = []  # run for ever, once all is wired
        self._databases: dict[str, Database] = {}

    def start(self) -> None:
        for chore in self.chores:
            self.tasks.create_task(chore())

    def close(self) -> None:
        for database in self._databases.values():
            database.close()

    def database(self, store: str) -> Database:
        if store not in self._databases:
            longest_s = max(sum(step.delay_s for step in each.steps) for each in self.spec.transactions)
            self._databases[store] = Database(
                *self.spec.stores[store], self.tuning, self.points, longest_delay_s=longest_s
            )
        return self._databases[store]

    def store(self, name: str, post: Post) -> Store:
        return SqlStore(self.database(name), post)

    def inboxes(self) -> list[Memory]:
        return [inbox_memory(self.database(store)) for store in self.spec.stores]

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
        assert self.spec.broker
        bus = Bus(self.spec.broker, self.spec.namespace, self.spec.name, self.tuning, self.points)
        self.chores.append(bus.run)
        return bus

    @cached_property
    def consumer(self) -> Consumer:
        return Consumer(self.bus, self.spec.role, self.points, self.tasks)

    def store_post(self, store: str) -> Post:
        """The way out for a store's messages. Its service, and each extra relay, also sends them."""
        if not self.spec.broker:
            return NoMessages()
        owner = f"service:{store}"
        database = self.database(store)
        return self._post(SqlOutbox(f"store-{store}", database), database, owner, [owner], "service")

    def log_post(self) -> Post:
        """The way out for the orchestrators' commands."""
        return self._post(SqlOutbox(LOG, self.log), self.log, self.spec.name, self.spec.coordinators, LOG)

    def _post(self, outbox: Outbox, database: Database, first: str, owners: Sequence[str], role: str) -> Post:
        name, tails = self.spec.name, self.spec.relay == "log"
        members = [*owners, *self.spec.extra_relays]
        sharing = [first] if tails else [first, *self.spec.extra_relays]
        relay = None
        if name in members:
            crew = Crew(outbox.name, name, members, self.bus, self.tuning)
            # A relay that tails the log polls only to find the rows of one that has died.
            tuning = replace(self.tuning, poll_interval_s=self.tuning.lease_s) if tails else self.tuning
            relay = Relay(outbox, crew.served, self.bus, role, tuning, self.points, self.tasks)
            self.chores += relay.run, partial(crew.run, relay)
            if tails:
                self.chores.append(partial(tail, database, partial(_offer, relay, crew), relay.wake))
        return OutboxPost(outbox.name, sharing, self.bus, self.tasks, relay, sharing == [name], not tails)


def _offer(relay: Relay, crew: Crew, rows: Sequence[Row]) -> None:
    served = crew.served()
    relay.offer(row for row in rows if row.relay in served)


class NoMessages:
    """The `Post` of a part that never sends a message."""

    async def stage(self, messages: Sequence[Any]) -> list[Any]:
        assert not messages
        return []

    def committed(self, messages: Sequence[Any]) -> None:
        """There is no relay to wake."""

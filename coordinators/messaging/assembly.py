"""The bus and relays of one process. Each is made once, when a protocol first asks for it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from coordinators.messaging.bus import Bus
from coordinators.messaging.consumer import Consumer
from coordinators.messaging.limit import MQTT_MOST, PacketLimit
from coordinators.messaging.relay import Relay
from coordinators.messaging.sharing import OutboxDispatch, RelaySharing
from coordinators.runtime.resources import Resources
from coordinators.runtime.spec import LOG
from coordinators.stores.database import Database
from coordinators.stores.inbox import Store
from coordinators.stores.message import Dispatch, Outbox
from coordinators.stores.outbox import SqlOutbox
from coordinators.stores.tail import tail


class Messaging:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    @cached_property
    def bus(self) -> Bus:
        own, spec = self.resources, self.resources.spec
        assert spec.broker
        served = (spec.store, *spec.apis) if spec.role == "service" else ()
        limit = PacketLimit(spec.packet_limit or MQTT_MOST, spec.transactions, served)
        bus = Bus(spec.broker, spec.namespace, spec.name, own.tuning, own.points, limit)
        own.chores.append(bus.run)
        return bus

    @cached_property
    def consumer(self) -> Consumer:
        own = self.resources
        return Consumer(self.bus, own.spec.role, own.tuning, own.points, own.tasks)

    def stores(self) -> dict[str, Store]:
        own = self.resources
        stores = {name: own.store(name, self.store_dispatch(name)) for name in own.spec.stores}
        return own.with_apis(stores, own.apis)

    def store_dispatch(self, store: str) -> Dispatch:
        """The way out for a store's messages. Its service, and each extra relay, also sends them."""
        own, owner = self.resources, f"service:{store}"
        if not own.spec.broker:
            return NoMessages()
        database = None if store in own.keyspaces else own.database(store)
        return self._dispatch(own.outbox(store), database, owner, [owner], "service")

    def log_dispatch(self) -> Dispatch:
        """The way out for the orchestrators' commands."""
        log, spec = self.resources.log, self.resources.spec
        outbox = SqlOutbox(LOG, log, renumbers=spec.lag_s > 0)
        return self._dispatch(outbox, log, spec.name, spec.coordinators, LOG)

    def extra_relay(self, *, of_log: bool) -> None:
        """One process is the Nth relay of every outbox."""
        for name in self.resources.spec.stores:
            self.store_dispatch(name)
        if of_log:
            self.log_dispatch()

    def _dispatch(
        self, outbox: Outbox, database: Database | None, first: str, owners: Sequence[str], role: str
    ) -> Dispatch:
        """With no `database`, there is no transaction log to tail, so the outbox is polled."""
        own = self.resources
        name, tails = own.spec.name, own.spec.relay == "log" and database is not None
        members = [*owners, *own.spec.extra_relays]
        sharing = [first] if tails else [first, *own.spec.extra_relays]
        relay = None
        if name in members:
            relays = RelaySharing(outbox.name, name, members, self.bus, own.tuning)
            # A relay that tails the log polls only to find the rows of one that has died.
            tuning = replace(own.tuning, poll_interval_s=own.tuning.lease_s) if tails else own.tuning
            relay = Relay(outbox, relays.served, self.bus, role, tuning, own.points, own.tasks)
            own.chores += relay.run, partial(relays.run, relay)
            if tails and database:
                own.chores.append(partial(tail, database, relay.follow, relay.wake))
        return OutboxDispatch(outbox.name, sharing, self.bus, own.tasks, relay, sharing == [name], not tails)


class NoMessages:
    """The `Dispatch` of a part that never sends a message."""

    async def stage(self, messages: Sequence[Any]) -> list[Any]:
        assert not messages
        return []

    def committed(self, messages: Sequence[Any], rows: Sequence[Any] = ()) -> None:
        """There is no relay to wake."""

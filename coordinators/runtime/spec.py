"""All that one process of a protocol is told when it starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from coordinators.model import Address, Engine, Locking, Transaction, Tuning

BYSTANDER = "bystander"
LOG = "log"
LOCKS = "locks"  # the site of the lock server, which is the Redis server


class Site(NamedTuple):
    engine: Engine
    address: Address  # as this process reaches it: perhaps through a proxy
    server: str  # its name, for faults and errors


@dataclass(frozen=True)
class Spec:
    name: str  # coordinator, coordinator:2, service:STORE, relay:N or bystander
    protocol: str
    namespace: str  # begins every database name, transaction id and topic of the trial
    transactions: tuple[Transaction, ...]
    stores: Mapping[str, Site]  # in the workload's order
    log: Address | None
    broker: Address | None
    coordinators: tuple[str, ...]
    apis: Mapping[str, Address] = field(default_factory=dict)  # by store: where each API store takes calls
    outside: Mapping[str, tuple[str, Address]] = field(default_factory=dict)  # by store, with its engine
    bystanders: frozenset[int] = frozenset()  # the transactions that no coordinator is sent
    synchronous: frozenset[str] = frozenset()  # the servers whose commits wait for a standby
    forgetful: frozenset[str] = frozenset()  # those whose failover may lose a write that was answered
    lag_s: float = 0.0  # the most that a failover of any server can take back
    extra_relays: tuple[str, ...] = ()
    relay: Literal["poll", "log"] = "poll"
    tuning: Tuning = field(default_factory=Tuning)
    lock: tuple[Locking, Address] | None = None
    packet_limit: int | None = None  # the most bytes that the broker takes at once, if it has a limit
    patience_s: float | None = None  # how long a client waits, unless each waits before it sends more
    listen: Address | None = None  # where it takes requests; the password is the clients' token
    events: Path | None = None
    output: Path | None = None

    @property
    def role(self) -> str:
        return self.name.partition(":")[0]

    @property
    def store(self) -> str:
        """The store of a service."""
        return self.name.partition(":")[2]

"""What the harness needs of a store, whatever its engine."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from coordinators.model import Address
from harness.engines import Server
from workloads.model import StoreSpec


class Witness(NamedTuple):
    id: int  # rises, but may become visible out of order
    op_id: str
    kind: int
    step: int
    verb: str


class Letter(NamedTuple):
    """A parked inbox entry."""

    op_id: str
    step: int
    verb: str
    reason: str
    letter: str  # the message that asked for it, if one did


class Work(NamedTuple):
    """What a store still has to do, read at about one moment."""

    prepared: Sequence[str]  # attempts
    unfinished: Collection[str]  # operations
    progress: int  # changes whenever an action commits


@dataclass(frozen=True)
class Place:
    """Where one store of one trial lives."""

    store: StoreSpec
    number: int
    namespace: str
    database: str
    server: Server


class StoreDatabase(Protocol):
    """Reads raise `Failed` while the server is away."""

    place: Place
    address: Address

    async def create(
        self, source: str, *, inbox: bool, outbox: bool, tailed: bool, fenced: bool = False
    ) -> None: ...

    async def drop(self) -> None: ...

    def close(self) -> None: ...

    async def witnesses(
        self, *, after: int | None = None, ids: Collection[int] = (), op_ids: Collection[str] = (), limit: int
    ) -> list[Witness]:
        """In one snapshot, by rising id: those above `after`, and those with these ids or operations."""

    async def prepared(self) -> list[str]: ...

    async def finish(self, attempt: str, commit: bool) -> bool:
        """Commit or roll back a prepared branch. False if the server has no such branch."""

    async def work(self) -> Work: ...

    async def parked(self) -> dict[str, str]:
        """Operation to reason."""

    async def letters(self) -> list[Letter]: ...

    async def unpark(self, letter: Letter) -> None:
        """Forget a parked entry, so that its action can be tried again."""

    async def query(self, text: str) -> Sequence[Sequence[Any]]:
        """Run one of the user's invariant queries. Raises `Invalid` if it is wrong."""

"""A message, and the two things that a sender needs to know of the way out."""

import itertools
import secrets
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from coordinators.model import Operation, Params, now_ms
from coordinators.stores import codec

_serial = itertools.count()


def new_id() -> str:
    return f"{secrets.token_hex(6)}{next(_serial):x}"


class Message(NamedTuple):
    id: str
    type: str
    topic: str
    key: str  # the operation's id
    trace: str  # the client request that caused it
    born_ms: int  # when its operation was created; pruning waits for it
    created_ms: int
    not_before_ms: int
    expires_ms: int | None
    payload: Mapping[str, Any]
    # It waits until its key's last such message to this topic is acknowledged. A command, a reply or an
    # event need not: it exists only because the one before it was handled.
    ordered: bool = True
    # Columns from the transaction that wrote it. They come last, where a Redis script fills them in.
    returned: Params = {}  # noqa: RUF012

    @classmethod
    def about(
        cls,
        operation: Operation,
        type: str,
        topic: str,
        trace: str,
        payload: Mapping[str, Any],
        expires_ms: int | None = None,
        wait_s: float = 0,
        ordered: bool = False,
    ) -> "Message":
        now = now_ms()
        due = now + round(1000 * wait_s)
        return cls(
            new_id(),
            type,
            topic,
            operation.id,
            trace,
            operation.created_ms,
            now,
            due,
            expires_ms,
            payload,
            ordered,
        )

    def encode(self) -> str:
        return codec.dumps(self._asdict())

    @classmethod
    def decode(cls, body: str) -> "Message":
        return cls(**codec.loads(body))


class Row(NamedTuple):
    """A message in an outbox."""

    seq: int
    relay: str  # the process whose relay sends it, while that one lives
    body: str


class Outbox(Protocol):
    name: str

    async def read(self, relays: Collection[str], skip: Collection[int], limit: int) -> list[Row]:
        """The oldest committed rows of these relays. There is no cursor: a low seq may commit late."""

    async def remove(self, rows: Collection[Row]) -> None:
        """Delete exactly these rows."""


class Dispatch(Protocol):
    """How a transaction's messages leave. The real one is the outbox; the controls swap it."""

    async def stage(self, messages: Sequence[Message]) -> list[tuple[str, Message]]:
        """Called just before the commit. Returns the outbox rows to write: a relay and a message each."""

    def committed(self, messages: Sequence[Message], rows: Sequence[Row] = ()) -> None:
        """Called after the commit. With all of its `rows`, no relay has to look for them."""

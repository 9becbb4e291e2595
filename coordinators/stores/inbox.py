"""What a store is asked to do in one local transaction, and what its inbox remembers of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol

from coordinators.model import Action, Operation, Params, Step, Verb
from coordinators.points import Subject
from coordinators.stores.message import Message


class Status(StrEnum):
    DONE = "done"
    REFUSED = "refused"  # a rule said no while the operation could still turn back
    CANCELLED = "cancelled"  # its cancel or undo came first
    EXPIRED = "expired"  # a dead letter: it came too late to run
    PARKED = "parked"  # refused where there is no way back


@dataclass(frozen=True, slots=True)
class Entry:
    """The one result of a step's `do`, `undo` or `confirm`. Once committed it never changes."""

    status: Status
    returned: Params = field(default_factory=dict)
    reason: str = ""
    trace: str = ""  # of the request that wrote it


TOKEN = "#token"  # among an operation's params; no workload can use this name


class Fence(NamedTuple):
    """A store remembers the highest token that it has seen for a lock, and refuses any lower one.

    The token joins the action's returned columns, so the saga's next step runs under the same one
    even if a client's second request has since been given another.
    """

    lock: str
    token: int


@dataclass(frozen=True, slots=True)
class Write:
    """All of this commits, or none: the inbox entry, the action with its witness, and the messages."""

    name: str  # its points are before-NAME-commit and after-NAME-commit
    operation: Operation
    step: Step
    verb: Verb
    action: Action | None
    entry: Entry | None = None  # None: no inbox
    messages: Sequence[Message] = ()  # each is given the columns that the action returns
    admits: bool = False  # no log has vouched for the operation, so this write decides if it is too old
    letter: str = ""  # the command, kept beside an expired or parked entry for a person
    fence: Fence | None = None
    expires_ms: int | None = None  # if the step has a `timeout`, its action is stopped then
    request: Message | None = None  # the one that it admits
    returned: Params = field(default_factory=dict)  # with no action: the columns that an API store gave

    @property
    def subject(self) -> Subject:
        return Subject(self.operation.id, self.step.store, self.step.index, self.verb)


class Duplicate(Exception):
    """The inbox already has an entry. Nothing was changed."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry


class Called(Exception):
    """Too late to bar the step: its API store may have been called, and only the answer can end it."""


class Stale(Exception):
    """The operation is older than the watermark: it may have run and been forgotten."""

    def __init__(self) -> None:
        super().__init__("older than the retention: its outcome may have been pruned")


class Fenced(Exception):
    """The store has seen a later holder of the lock. Nothing was changed."""


class Store(Protocol):
    async def apply(self, write: Write) -> Params:
        """Return the columns that the action returned, or raise. Only after Unknown may it have committed."""

    async def send(self, messages: Sequence[Message]) -> None:
        """Put messages in the outbox, with no other change."""

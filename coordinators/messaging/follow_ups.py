"""after_commit steps. Every protocol writes their events with its last action, in that store's outbox."""

from collections.abc import Sequence
from urllib.parse import quote

from coordinators.model import Operation, Params
from coordinators.stores.message import Message

TYPE = "follow-up"


def topic(store: str) -> str:
    return f"follow-up/{quote(store, safe='')}"


def messages(
    operation: Operation, returned: Sequence[Params], trace: str, more: bool = False
) -> list[Message]:
    """These events never expire.

    `returned` has the columns of each step that has run; with `more`, the message's own are the last step's.
    """
    return [
        Message.about(
            operation,
            TYPE,
            topic(step.store),
            trace,
            {"operation": operation.at(step, returned).pack(), "step": step.index, "more": more},
            wait_s=operation.delay_s(step),
            ordered=True,
        )
        for step in operation.transaction.follow_ups
    ]

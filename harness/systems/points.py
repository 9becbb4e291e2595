"""The points that the systems with messages have in common."""

from collections.abc import Iterable, Mapping

from coordinators.points import Need, Point, around


def relayed(process: str, outbox: str, types: Mapping[str, Need]) -> Iterable[Point]:
    """A process that sends these types of message from an outbox, and acknowledges what it is sent."""
    for name, needs in types.items():
        yield from around(f"publish-{name}", process, needs)
    yield from around(f"{process}-ack", process, min(types.values(), key=bool))
    yield from around(f"{outbox}-clear", process, min(types.values(), key=bool), chore=True)


FOLLOW_UP = {"follow-up": Need.FOLLOW_UP}
FOLLOW_UP_COMMIT = around("follow-up-commit", "service", Need.FOLLOW_UP)
FOLLOW_UP_SERVICE = (*relayed("service", "service", FOLLOW_UP), *FOLLOW_UP_COMMIT)
ONLY_FOLLOW_UPS = (*FOLLOW_UP_SERVICE, *around("refusal-commit", "service", Need.PARKED_FOLLOW_UP))

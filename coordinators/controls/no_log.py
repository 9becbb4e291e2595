"""`2pc-no-log`: two-phase commit that remembers no decision."""

from collections.abc import Collection

from coordinators.controls.no_intent import NoCallLog, NoIntent
from coordinators.marks import Mark
from coordinators.model import (
    Coordinator,
    Reply,
)
from coordinators.points import Subject
from coordinators.runtime.resources import Resources
from coordinators.twophase.assembly import two_phase
from coordinators.twophase.log import Attempt, Decision


class NoLog:
    """Every proposal stands, so recovery rolls back whatever it finds."""

    mark = Mark.NONE

    async def decide(self, attempt: Attempt, op_id: str | None, reply: Reply) -> Decision:
        return Decision(attempt.id, reply, final=op_id is not None)

    async def read(self, attempts: Collection[Attempt]) -> dict[Attempt, bool]:
        return {}

    async def record_mixed(self, branch: Subject) -> bool:
        return False


def without_log(resources: Resources) -> Coordinator:
    return two_phase(resources, NoLog(), NoIntent, NoCallLog())

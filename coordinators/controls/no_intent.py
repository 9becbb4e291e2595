"""`2pc-no-intent`: it calls an API store, and only then writes to the log."""

from coordinators.marks import Mark
from coordinators.model import Coordinator, Reply
from coordinators.runtime.resources import Resources
from coordinators.twophase.assembly import two_phase
from coordinators.twophase.call_log import Calls, Phase
from coordinators.twophase.intents import Request
from coordinators.twophase.last_resource import LastResource
from coordinators.twophase.log import UNANSWERED, Attempt, Decision


class NoIntent(LastResource):
    """After a crash between the call and the log, recovery finds no row, and aborts what was paid for."""

    async def intend(self, attempt: Attempt, request: Request) -> Decision:
        return Decision(attempt.id, UNANSWERED, final=True)

    async def _record(self, attempt: Attempt, op_id: str, reply: Reply) -> Decision:
        return await self.log.decide(attempt, op_id, reply)


class NoCallLog:
    """After a crash, nobody confirms or undoes a call."""

    mark = Mark.NONE

    async def intend(self, attempt: Attempt, request: Request, called: int) -> bool:
        return True

    async def advance(self, op_id: str, phase: Phase, reason: str = "") -> Calls | None:
        return None

    async def standing(self) -> dict[Attempt, Request]:
        return {}

    async def is_mixed(self, op_id: str) -> bool:
        return False


def without_intent(resources: Resources) -> Coordinator:
    return two_phase(resources, last_resource=NoIntent, calls=NoCallLog())

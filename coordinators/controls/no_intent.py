"""`2pc-no-intent`: a plain last-resource commit. It calls first, and only then writes to the log."""

from coordinators.model import Coordinator, Reply
from coordinators.runtime.resources import Resources
from coordinators.twophase.assembly import two_phase
from coordinators.twophase.intents import Request
from coordinators.twophase.last_resource import LastResource
from coordinators.twophase.log import UNANSWERED, Attempt, Decision


class NoIntent(LastResource):
    """After a crash between the call and the log, recovery finds no row, and aborts what was paid for."""

    async def intend(self, attempt: Attempt, request: Request) -> Decision:
        return Decision(attempt.id, UNANSWERED, final=True)

    async def _record(self, attempt: Attempt, op_id: str, reply: Reply) -> Decision:
        return await self.log.decide(attempt, op_id, reply)


def without_intent(resources: Resources) -> Coordinator:
    return two_phase(resources, last_resource=NoIntent)

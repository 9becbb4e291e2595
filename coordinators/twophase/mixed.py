"""A mixed outcome: a branch has ended against its attempt's decision.

An operator finished it by hand, or a failover lost the branch or the decision. Nothing can take that back,
so it is recorded for a person, and its client is not told that the outcome is in effect.
"""

from collections.abc import Collection
from dataclasses import dataclass

from coordinators.marks import Mark
from coordinators.model import Outcome, Reply
from coordinators.points import Points, Subject
from coordinators.stores.branches import MARKERS
from coordinators.stores.census import Census
from coordinators.stores.database import Database
from coordinators.stores.inbox import Stale
from coordinators.twophase.log import Log

MIXED = Reply(Outcome.UNKNOWN, "mixed outcome: a branch has ended against the logged decision")


async def record_mixed(log: Log, points: Points, branches: Collection[Subject], *, commit: bool) -> Reply:
    """`commit` is what was decided. Returns what a client may be told."""
    for branch in branches:
        if not await log.record_mixed(branch):
            return Reply(Outcome.UNKNOWN, str(Stale()))  # its markers may have been pruned
        points.note("mixed", branch, Mark.MIXED if commit else Mark.DEFIED)
    stores = " and ".join(branch.store for branch in branches)
    decided, ended = ("commit", "is lost") if commit else ("abort", "has committed")
    return Reply(
        Outcome.UNKNOWN, f"mixed outcome: the log says {decided}, but the branch in {stores} {ended}"
    )


@dataclass
class Markers:
    """One store's, for the pruner. They go a round after their decisions: a failover may restore those."""

    database: Database
    due_ms: int = 0

    async def raise_watermark(self, part: str, to_ms: int) -> None:
        """The log's watermark is the one that admits."""

    async def census(self, cutoff_ms: int) -> Census:
        return Census(cutoff_ms, 0, 0)

    async def forget(self, before_ms: int) -> None:
        await self.database.write(f"DELETE FROM {MARKERS} WHERE born_ms < {self.due_ms}")
        self.due_ms = before_ms

"""Which coordinators are alive, by the log server's clock.

A lease only says when to take over. Safety never rests on it: a coordinator that was wrongly
given up for dead loses the atomic write in the log. It also says how much its holder
lets be pruned.
"""

import secrets
from collections.abc import Callable

from coordinators.model import Tuning
from coordinators.points import around
from coordinators.retry import every
from coordinators.stores.database import Database

SCHEMA = (
    "CREATE TABLE indoubt_lease"
    " (name text PRIMARY KEY, owner text NOT NULL, until timestamptz NOT NULL, cutoff_ms bigint)",
)
POINTS = around("lease", chore=True)


class Lease:
    def __init__(self, name: str, log: Database, tuning: Tuning) -> None:
        self.name = name
        self.owner = secrets.token_hex(4)  # new at each start, so a restart ends the old lease at once
        self.cutoff_ms: Callable[[], int | None] = lambda: None  # we need nothing created before this
        self._log = log
        self._lease_s = tuning.lease_s

    async def run(self) -> None:
        await every(self._lease_s / 4, self.renew, self._log.points)

    async def renew(self) -> None:
        await self._log.points.pass_by("before-lease")
        async with self._log.session(chore=True) as connection:
            name, owner = connection.literal(self.name), connection.literal(self.owner)
            until, cutoff = f"now() + {self._lease_s} * interval '1s'", connection.literal(self.cutoff_ms())
            await connection.write(
                f"INSERT INTO indoubt_lease VALUES ({name}, {owner}, {until}, {cutoff}) ON CONFLICT (name)"
                f" DO UPDATE SET owner = {owner}, until = {until}, cutoff_ms = {cutoff}"
            )
        await self._log.points.pass_by("after-lease")

    async def others(self) -> dict[str, str]:
        """The other coordinators that are alive: name to owner."""
        rows = await self._log.rows("SELECT name, owner FROM indoubt_lease WHERE until > now()")
        return {name: owner for name, owner in rows if name != self.name}

    async def cutoffs_ms(self) -> list[int]:
        """Those of the other coordinators that are alive."""
        rows = await self._log.rows("SELECT name, cutoff_ms FROM indoubt_lease WHERE until > now()")
        return [cutoff_ms for name, cutoff_ms in rows if name != self.name and cutoff_ms is not None]

"""Which coordinators are alive, by the log server's clock.

A lease only says when to take over. Safety never rests on it: a coordinator that was wrongly
given up for dead loses the atomic write in the log.
"""

import secrets

from coordinators.model import Tuning
from coordinators.points import around
from coordinators.retry import every
from coordinators.stores.database import Database

SCHEMA = (
    "CREATE TABLE indoubt_lease (name text PRIMARY KEY, owner text NOT NULL, until timestamptz NOT NULL)",
)
POINTS = around("lease")


class Lease:
    def __init__(self, name: str, log: Database, tuning: Tuning) -> None:
        self.name = name
        self.owner = secrets.token_hex(4)  # new at each start, so a restart ends the old lease at once
        self._log = log
        self._lease_s = tuning.lease_s

    async def run(self) -> None:
        await every(self._lease_s / 4, self.renew, self._log.points)

    async def renew(self) -> None:
        await self._log.points.pass_by("before-lease")
        async with self._log.session(chore=True) as connection:
            name, owner = connection.literal(self.name), connection.literal(self.owner)
            await connection.write(
                f"INSERT INTO indoubt_lease VALUES ({name}, {owner}, now() + {self._lease_s} * interval '1s')"
                " ON CONFLICT (name) DO UPDATE SET owner = excluded.owner, until = excluded.until"
            )
        await self._log.points.pass_by("after-lease")

    async def others(self) -> dict[str, str]:
        """The other coordinators that are alive: name to owner."""
        rows = await self._log.rows("SELECT name, owner FROM indoubt_lease WHERE until > now()")
        return {name: owner for name, owner in rows if name != self.name}

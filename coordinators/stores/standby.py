"""What a synchronous standby asks of whoever reads its primary.

A write that was answered is on the standby. One that was only read may not be: a commit shows when its
wait is cancelled or the primary restarts, and in the transaction log before that. So before acting on what
we read, we make a write of our own, which reaches the standby behind all that came before it. It must use a
connection that was open at the time of the read, since any later one may lead to the promoted standby.
"""

from collections.abc import Iterable

from coordinators.stores.connection import Connection

SCHEMA = ("CREATE TABLE indoubt_barrier (session bigint PRIMARY KEY, writes bigint NOT NULL)",)
_MOST_KNOWN = 20_000


class Standby:
    """With no synchronous one, all of this does nothing."""

    def __init__(self, synchronous: bool) -> None:
        self.synchronous = synchronous
        self._known: set[int] = set()  # hashes of outbox messages

    def barrier(self, connection: Connection) -> tuple[str, ...]:
        """A transaction with these statements waits for the standby, even if it changes nothing else."""
        if not self.synchronous:
            return ()
        again = f"{connection.dialect.on_duplicate.format('session')} writes = indoubt_barrier.writes + 1"
        return (f"INSERT INTO indoubt_barrier VALUES ({connection.session_id}, 0) {again}",)

    async def catch_up(self, connection: Connection) -> None:
        if self.synchronous:
            await connection.write(*self.barrier(connection))

    def received(self, bodies: Iterable[str]) -> None:
        """Our own commit of these messages was answered, so a relay in this process need not wait again."""
        if self.synchronous:
            if len(self._known) > _MOST_KNOWN:
                self._known.clear()
            self._known.update(map(hash, bodies))

    def has(self, bodies: Iterable[str]) -> bool:
        return not self.synchronous or self._known.issuperset(map(hash, bodies))

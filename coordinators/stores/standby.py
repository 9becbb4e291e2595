"""What a synchronous standby asks of whoever reads its primary.

A write that was answered is on the standby. One that was only read may not be: a commit shows when its
wait is cancelled or the primary restarts, and in the transaction log before that. So before acting on what
we read, we make a write of our own, which reaches the standby behind all that came before it. It must use a
connection that was open at the time of the read, since any later one may lead to the promoted standby.
"""

from coordinators.stores.connection import Connection

SCHEMA = ("CREATE TABLE indoubt_barrier (session bigint PRIMARY KEY, writes bigint NOT NULL)",)


class Standby:
    """With no synchronous one, all of this does nothing."""

    def __init__(self, synchronous: bool) -> None:
        self.synchronous = synchronous

    def barrier(self, connection: Connection) -> tuple[str, ...]:
        """A transaction with these statements waits for the standby, even if it changes nothing else."""
        if not self.synchronous:
            return ()
        again = f"{connection.dialect.on_duplicate.format('session')} writes = indoubt_barrier.writes + 1"
        return (f"INSERT INTO indoubt_barrier VALUES ({connection.session_id}, 0) {again}",)

    async def catch_up(self, connection: Connection) -> None:
        if self.synchronous:
            await connection.write(*self.barrier(connection))

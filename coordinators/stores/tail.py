"""Follows an outbox in the server's transaction log.

The log only brings rows sooner; the table stays the source of truth. So no position is kept: each
stream starts at the log's end, and whatever came before it is found by reading the table.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple

from coordinators.model import Engine, Failed, Invalid
from coordinators.points import Subject
from coordinators.retry import Backoff
from coordinators.stores.database import Database
from coordinators.stores.message import Row
from coordinators.stores.mysql import binlog
from coordinators.stores.postgres import decoding
from coordinators.unable import Unable

SAFETY_POLL_S = 5.0


class _Log(NamedTuple):
    schema: tuple[str, ...]
    # Yields each committed transaction's rows; None when it starts, and when it may have missed some.
    follow: Callable[[Database], AsyncGenerator[Sequence[Row] | None, None]]


_LOGS: Mapping[Engine, _Log] = {
    "postgres": _Log(decoding.SCHEMA, decoding.follow),
    "mysql": _Log((), binlog.follow),
}


def schema(engine: Engine) -> tuple[str, ...]:
    """To be run after the outbox's own."""
    return _LOGS[engine].schema


async def tail(
    database: Database, offer: Callable[[Sequence[Row]], None], catch_up: Callable[[], None]
) -> None:
    """Offer the rows of every relay for ever. Raises Unable if the server will not let us."""
    loop, subject = asyncio.get_running_loop(), Subject(store=database.site)
    backoff = Backoff(database.points, subject)
    timer: asyncio.TimerHandle | None = None
    streaming = False

    def poll() -> None:
        nonlocal timer
        if timer:
            timer.cancel()
        timer = loop.call_later(SAFETY_POLL_S if streaming else database.tuning.poll_interval_s, poll)
        catch_up()

    poll()
    try:
        while True:
            try:
                async with aclosing(_LOGS[database.engine].follow(database)) as transactions:
                    async for rows in transactions:
                        if not streaming:
                            streaming, backoff = True, Backoff(database.points, subject)
                            database.points.note("tailing", subject)
                        if rows is None:
                            poll()
                        else:
                            offer(rows)
            except Failed as failure:
                if streaming:
                    streaming = False
                    poll()
                await backoff.after(failure)
    except Invalid as unfit:
        raise Unable(f'saga.relay = "log" cannot follow the log of {database.site}: {unfit}') from None
    finally:
        if timer:
            timer.cancel()

"""Follows an outbox in the server's transaction log.

The log only brings rows sooner; the table stays the source of truth. So no position is kept: each
stream starts at the log's end, and whatever came before it is found by reading the table.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, closing, suppress
from typing import NamedTuple

from coordinators.model import Engine, Failed, Invalid
from coordinators.points import Subject
from coordinators.retry import Backoff
from coordinators.stores.database import ENGINES, Database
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


async def _follow_standby(database: Database) -> AsyncGenerator[Sequence[Row] | None, None]:
    """The log shows a commit before the standby has it. All that came meanwhile share the next wait."""
    waiting: list[Sequence[Row] | None] = []
    arrived = asyncio.Event()

    async def read() -> None:
        try:
            async with aclosing(_LOGS[database.engine].follow(database)) as transactions:
                async for rows in transactions:
                    waiting.append(rows)
                    arrived.set()
        finally:
            arrived.set()

    # Opened first, so that for as long as it lasts it leads to the server whose log we follow.
    with closing(await database.connect(ENGINES[database.engine])) as connection:
        reader = asyncio.create_task(read())
        try:
            while not reader.done():
                with suppress(TimeoutError):  # the server ends a connection that stays idle
                    await asyncio.wait_for(arrived.wait(), min(connection.reusable_s, SAFETY_POLL_S) / 2)
                arrived.clear()
                batch, waiting[:] = waiting[:], []
                await (database.standby.catch_up(connection) if any(batch) else connection.call("SELECT 1"))
                for rows in batch:
                    yield rows
            reader.result()
        finally:
            reader.cancel()
            await asyncio.gather(reader, return_exceptions=True)


async def tail(
    database: Database, offer: Callable[[Sequence[Row]], None], catch_up: Callable[[], None]
) -> None:
    """Offer the rows of every relay for ever. Raises Unable if the server will not let us."""
    loop, subject = asyncio.get_running_loop(), Subject(store=database.site)
    backoff = Backoff(database.points, subject)
    follow = _follow_standby if database.standby.synchronous else _LOGS[database.engine].follow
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
                async with aclosing(follow(database)) as transactions:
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

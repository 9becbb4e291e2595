"""A step's `timeout`, which neither library has. As in our stores, a late step loses its connection."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from coordinators.model import Step, now_ms
from coordinators.peers.actions import DATABASE_ERRORS
from coordinators.peers.probes import socket_of
from coordinators.retry import Expired
from coordinators.stores.mysql.driver import MysqlConnection
from coordinators.stores.postgres.driver import PostgresConnection

_CUT = "cut"  # among a connection's notes
_DIALECTS = {"postgresql": PostgresConnection.dialect, "mysql": MysqlConnection.dialect}


@contextmanager
def within(
    step: Step, expires_ms: int | None, connection: sa.Connection, loop: asyncio.AbstractEventLoop
) -> Iterator[None]:
    """Stop the statements of a step that has a `timeout` when that runs out. No commit may be sent inside."""
    if expires_ms is None or step.timeout_s is None:
        yield
        return
    driver: Any = connection.connection.driver_connection
    session_id = driver.pgconn.backend_pid if hasattr(driver, "pgconn") else driver.thread_id()
    link, notes, lock = socket_of(driver), connection.info, threading.Lock()
    cut = threading.Event()

    def cut_off() -> None:
        with lock, suppress(OSError):
            if link.fileno() >= 0:
                notes[_CUT] = True
                cut.set()
                link.shutdown(socket.SHUT_RDWR)

    loop.call_soon_threadsafe(loop.call_later, (expires_ms - now_ms()) / 1000, cut_off)
    try:
        yield
    except DATABASE_ERRORS:
        if not cut.is_set():
            raise
    finally:
        with lock:
            link.close()
    if cut.is_set():
        connection.invalidate()
        _end_session(connection.engine, session_id)
    if cut.is_set() or now_ms() >= expires_ms:
        raise Expired(step)


def spare_the_pool(context: sa.engine.ExceptionContext) -> None:
    """A connection that we cut says nothing about the others, which SQLAlchemy would all replace."""
    if (connection := context.connection) and not connection.invalidated and _CUT in connection.info:
        context.invalidate_pool_on_disconnect = False


def _end_session(engine: sa.Engine, id: int) -> None:
    """A server runs a statement to its end, with its locks, though the connection has closed."""
    with suppress(*DATABASE_ERRORS), engine.connect() as other:
        for statement in _DIALECTS[engine.dialect.name].end_session:
            result = other.exec_driver_sql(statement.format(id))
            if not (result.returns_rows and result.all()):
                break

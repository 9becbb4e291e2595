"""SQLAlchemy engines with our pool size, lock timeout, isolation level and TLS setting."""

import math
from typing import Any

import psycopg
import sqlalchemy as sa
import sqlalchemy.dialects.mysql
import sqlalchemy.dialects.postgresql
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from pymysql import converters
from pymysql.constants import CLIENT
from sqlalchemy.ext.asyncio import create_async_engine

from coordinators.model import Address, Engine, Tuning, Value
from coordinators.peers.actions import skip_witness
from coordinators.peers.probes import wrap
from coordinators.peers.timeouts import spare_the_pool
from coordinators.stores.mysql.options import mysql_options
from coordinators.stores.mysql.values import READERS
from coordinators.stores.postgres.options import postgres_options
from coordinators.stores.postgres.values import READERS_BY_OID

LOG_POOL_WAIT_S = 30  # DBOS's default. After a timeout it backs off for seconds, perhaps with rows locked.


def store_engine(engine: Engine, address: Address, tuning: Tuning, *, threads: bool) -> sa.Engine:
    """Without `threads`, it works only inside `AsyncSession.run_sync`."""
    if engine == "mysql":
        url = "mysql+pymysql://" if threads else "mysql+aiomysql://"
        made = _create(url, _mysql(address, tuning, threads), tuning, threads)
        sa.event.listen(made, "handle_error", _as_disconnect)
    else:
        options = _postgres(address, tuning)
        made = _create("postgresql+psycopg://", options, tuning, threads, use_native_hstore=False)
        sa.event.listen(made, "connect", _read_as_values)
    sa.event.listen(made, "handle_error", spare_the_pool)
    wrap(made, "do_execute", skip_witness)
    return made


def log_engine(address: Address, tuning: Tuning) -> sa.Engine:
    """Only the library's own statements run here, so they have no lock timeout."""
    options = _postgres(address, tuning) | {"options": ""}
    return _create("postgresql+psycopg://", options, tuning, True, pool_timeout=LOG_POOL_WAIT_S)


def _create(url: str, options: dict[str, Any], tuning: Tuning, threads: bool, **more: Any) -> sa.Engine:
    """The URL names only the driver, so nothing that prints it can show a password."""
    more.setdefault("pool_timeout", tuning.call_timeout_s)
    more.update(
        connect_args=options | {"autocommit": False, "connect_timeout": math.ceil(tuning.call_timeout_s)},
        pool_size=tuning.pool_size,
        max_overflow=0,
        pool_use_lifo=True,
        pool_reset_on_return=None,  # every transaction is ended, so one more ROLLBACK would only cost time
    )
    return sa.create_engine(url, **more) if threads else create_async_engine(url, **more).sync_engine


def _postgres(address: Address, tuning: Tuning) -> dict[str, Any]:
    settings = (
        rf"-c lock_timeout={round(1000 * tuning.lock_timeout_s)} -c DateStyle=ISO -c bytea_output=hex"
        r" -c default_transaction_isolation=read\ committed -c extra_float_digits=3"
    )
    return postgres_options(address) | {"options": settings}


def _mysql(address: Address, tuning: Tuning, threads: bool) -> dict[str, Any]:
    wait_s = math.ceil(tuning.lock_timeout_s)
    options = mysql_options(address)
    options["client_flag"] = CLIENT.FOUND_ROWS | CLIENT.MULTI_STATEMENTS
    options["conv"] = {**converters.encoders, **READERS}
    options["init_command"] = (
        f"SET innodb_lock_wait_timeout = {wait_s}, lock_wait_timeout = {wait_s},"
        " transaction_isolation = 'READ-COMMITTED'"
    )
    if threads:  # PyMySQL would otherwise choose TLS by itself
        options.update(database=options.pop("db"), ssl_disabled=address.tls is None)
    return options


def _as_disconnect(context: sa.engine.ExceptionContext) -> None:
    """aiomysql lets the event loop's own error through when a connection has just been reset."""
    if isinstance(error := context.original_exception, OSError | EOFError | RuntimeError):
        context.is_disconnect = True
        spare_the_pool(context)
        raise sa.exc.OperationalError(None, None, error, connection_invalidated=True)


class _ValueLoader(Loader):
    def load(self, data: Buffer) -> Value:
        return READERS_BY_OID.get(self.oid, bytes.decode)(bytes(data))


def _read_as_values(_: object, record: Any) -> None:
    """A returned column must be able to go to either engine unchanged."""
    adapters = record.driver_connection.adapters
    for kind in psycopg.postgres.types:
        if kind.name not in ("bool", "int2", "int4", "int8", "text", "varchar"):
            adapters.register_loader(kind.oid, _ValueLoader)
        if kind.array_oid:
            adapters.register_loader(kind.array_oid, _ValueLoader)

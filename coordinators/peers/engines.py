"""SQLAlchemy engines with our pool size, lock timeout, isolation level and TLS setting."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
import sqlalchemy as sa
import sqlalchemy.dialects.mysql
import sqlalchemy.dialects.postgresql
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from pymysql import converters, err
from pymysql.constants import CLIENT, CR
from sqlalchemy.ext.asyncio import create_async_engine

from coordinators.model import Address, Engine, Isolation, ReadOnly, Transaction, Tuning, Value
from coordinators.peers.actions import meaning, skip_witness
from coordinators.peers.probes import wrap
from coordinators.peers.timeouts import spare_the_pool
from coordinators.runtime.spec import Site
from coordinators.stores.mysql.options import IS_READ_ONLY, mysql_options, session_settings
from coordinators.stores.mysql.values import READERS
from coordinators.stores.postgres.options import WRITABLE, postgres_options
from coordinators.stores.postgres.values import READERS_BY_OID

LOG_POOL_WAIT_S = 30  # DBOS's default. After a timeout it backs off for seconds, perhaps with rows locked.


def store_engine(
    engine: Engine,
    address: Address,
    tuning: Tuning,
    *,
    threads: bool,
    isolation: Isolation = Isolation.READ_COMMITTED,
) -> sa.Engine:
    """Without `threads`, it works only inside `AsyncSession.run_sync`."""
    if engine == "mysql":
        url = "mysql+pymysql://" if threads else "mysql+aiomysql://"
        made = _create(url, _mysql(address, tuning, threads, isolation), tuning, threads)
        sa.event.listen(made, "handle_error", _as_disconnect)
        sa.event.listen(made, "connect", _refuse_replica)
    else:
        options = _postgres(address, tuning, isolation)
        made = _create("postgresql+psycopg://", options, tuning, threads, use_native_hstore=False)
        sa.event.listen(made, "connect", _read_as_values)
    sa.event.listen(made, "handle_error", _leave_standby)
    sa.event.listen(made, "handle_error", spare_the_pool)
    wrap(made, "do_execute", skip_witness)
    return made


def store_engines(
    stores: Mapping[str, Site], transactions: Sequence[Transaction], tuning: Tuning, *, threads: bool
) -> dict[str, sa.Engine]:
    levels = {step.store: step.isolation for each in transactions for step in each.all_steps}
    return {
        name: store_engine(
            site.engine,
            site.address,
            tuning,
            threads=threads,
            isolation=levels.get(name, Isolation.READ_COMMITTED),
        )
        for name, site in stores.items()
    }


def log_engine(address: Address, tuning: Tuning) -> sa.Engine:
    """Only the library's own statements run here, so they have no lock timeout."""
    options = postgres_options(address) | WRITABLE
    made = _create("postgresql+psycopg://", options, tuning, True, pool_timeout=LOG_POOL_WAIT_S)
    sa.event.listen(made, "handle_error", _leave_standby)
    return made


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


def _postgres(address: Address, tuning: Tuning, isolation: Isolation) -> dict[str, Any]:
    level = isolation.replace(" ", r"\ ")
    settings = (
        f"-c lock_timeout={round(1000 * tuning.lock_timeout_s)} -c DateStyle=ISO -c bytea_output=hex"
        f" -c default_transaction_isolation={level} -c extra_float_digits=3"
    )
    return postgres_options(address) | WRITABLE | {"options": settings}


def _mysql(address: Address, tuning: Tuning, threads: bool, isolation: Isolation) -> dict[str, Any]:
    options = mysql_options(address)
    options["client_flag"] = CLIENT.FOUND_ROWS | CLIENT.MULTI_STATEMENTS
    options["conv"] = {**converters.encoders, **READERS}
    options["init_command"] = session_settings(tuning, isolation)
    if threads:  # PyMySQL would otherwise choose TLS by itself
        options.update(database=options.pop("db"), ssl_disabled=address.tls is None)
    return options


def _as_disconnect(context: sa.engine.ExceptionContext) -> None:
    """aiomysql lets the event loop's own error through when a connection has just been reset."""
    if isinstance(error := context.original_exception, OSError | EOFError | RuntimeError):
        context.is_disconnect = True
        spare_the_pool(context)
        raise sa.exc.OperationalError(None, None, error, connection_invalidated=True)


def _leave_standby(context: sa.engine.ExceptionContext) -> None:
    if context.sqlalchemy_exception and isinstance(meaning(context.sqlalchemy_exception), ReadOnly):
        context.is_disconnect = True


def _refuse_replica(connection: Any, _: object) -> None:
    cursor = connection.cursor()
    cursor.execute(IS_READ_ONLY)
    if cursor.fetchone()[0]:
        raise err.OperationalError(CR.CR_CONN_HOST_ERROR, "the server is read-only")
    cursor.close()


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

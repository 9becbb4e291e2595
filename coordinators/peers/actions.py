"""Runs a workload's action on a SQLAlchemy connection, and reads its errors as our stores do."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.types.numeric import Int4
from sqlalchemy.util import await_

from coordinators.marks import Mark
from coordinators.model import Action, Failed, Invalid, Params, Refused, Statement, Typed, Value
from coordinators.stores.connection import SEPARATOR
from coordinators.stores.items import handed_on, items
from coordinators.stores.mysql import errors as mysql
from coordinators.stores.mysql import values as mysql_values
from coordinators.stores.mysql.internals import last_result
from coordinators.stores.postgres import errors as postgres
from coordinators.stores.postgres.driver import PostgresConnection

DATABASE_ERRORS = (sa.exc.DBAPIError, sa.exc.TimeoutError)

_BATCHED = "indoubt_batched"  # among a statement's execution options
_ESCAPED = re.compile(r"""[\\'"\n\r\0\x1a]""")
_SETS = re.compile(r"^\s*SET\b|\bSET_CONFIG\b", re.IGNORECASE)
_PREPARABLE = re.compile(r"\s*(SELECT|INSERT|UPDATE|DELETE|WITH)\b", re.IGNORECASE)


def run_action(
    connection: sa.Connection,
    action: Action,
    params: Params,
    answered: Callable[[Mark], None] = lambda mark: None,
) -> Params:
    """Send the witness with the first statement. Returns the columns that the action returned."""
    runs = items(action, params)
    returned: list[dict[str, Value]] = [{} for _ in runs]
    unsent = [action.witness]
    if not runs or not action.statements:  # an empty list, or `undo = []`
        _execute(connection, params, *unsent)
        answered(Mark.READ)
    for item, columns in zip(runs, returned, strict=True):
        for index, statement in enumerate(action.statements):
            result = _execute(connection, {**params, **item, **columns}, *unsent, statement)
            unsent = []
            rows = _rows(connection, result) if result.returns_rows else None
            if index == 0 and action.rows is not None:
                matched = _changed(connection, result, statement) if rows is None else len(rows)
                if matched != action.rows:
                    raise Refused(f"matched {matched} rows, not {action.rows}")
            answered(Mark.WROTE if statement.locks else Mark.READ)
            for place, name in enumerate(() if rows is None else result.keys()):
                if name.isidentifier() and name.lower() != "op_id":
                    columns[name.lower()] = rows[0][place] if rows else None
    return handed_on(action, returned)


def regain_session(connection: sa.Connection, action: Action, *, last: bool) -> None:
    """Give back the role and path that the action may have set. It costs a round trip only if it did."""
    dialect = PostgresConnection.dialect
    texts = (text for statement in action.statements for text in statement.texts)
    if connection.dialect.name == "postgresql" and any(map(_SETS.search, texts)):
        connection.exec_driver_sql(SEPARATOR.join(dialect.after_steps if last else dialect.regain))


def meaning(error: BaseException) -> BaseException:
    """A database's error as Refused, Failed or Invalid. Any other error stays as it is."""
    if isinstance(error, sa.exc.TimeoutError):
        return Failed("no free connection")
    if not isinstance(error, sa.exc.DBAPIError):
        return error
    cause: Any = error.orig
    state = getattr(cause, "sqlstate", None) or ""
    connecting = error.statement is None and isinstance(error, sa.exc.OperationalError)
    if error.connection_invalidated or connecting:
        return Failed(str(cause))
    if hasattr(cause, "diag"):
        text = cause.diag.message_primary or str(cause)
        if not state and isinstance(error, sa.exc.OperationalError):
            return Failed(text)
        return postgres.by_sqlstate(state, text, cause.diag.source_function)
    code, text = cause.args if len(cause.args) == 2 else (0, str(cause))
    return mysql.by_sqlstate(code, state, text) or mysql.by_number(code, text)


def skip_witness(send: Callable[..., None], cursor: Any, sql: str, values: Any, context: Any = None) -> None:
    """Around the dialect's `do_execute`: SQLAlchemy is to see the result of the workload's statement.

    This is the one use of SQLAlchemy's private parts.
    """
    send(cursor, sql, values, context)
    if not (context and _BATCHED in context.execution_options):
        return
    if not isinstance(inner := getattr(cursor, "_cursor", None), psycopg.AsyncCursor):
        cursor.nextset()
    elif inner.nextset() and inner.description:  # SQLAlchemy would await it, and psycopg's is no coroutine
        cursor._rows.extend(await_(inner.fetchall()))


def _execute(connection: sa.Connection, params: Params, *batch: Statement) -> sa.CursorResult[Any]:
    """The SQL is already in the server's dialect, so it takes the short way, past SQLAlchemy's compiler."""
    in_mysql = connection.dialect.name == "mysql"
    values: dict[str, Value] = {}
    sql = SEPARATOR.join(_bind(statement, params, values, in_mysql) for statement in batch)
    options = {_BATCHED: True} if len(batch) > 1 else None
    whole_numbers = all(isinstance(value, int) for value in values.values())
    if in_mysql or (not options and whole_numbers and _PREPARABLE.match(sql)):
        return connection.exec_driver_sql(sql, values or (), options)
    # PostgreSQL cannot prepare a batch or tell every type, as in concat(:op_id). The driver binds these.
    driver: Any = connection.connection.driver_connection
    usual = driver.cursor_factory
    driver.cursor_factory = psycopg.AsyncClientCursor if connection.dialect.is_async else psycopg.ClientCursor
    try:
        return connection.exec_driver_sql(sql, values or (), options)
    finally:
        driver.cursor_factory = usual


def _bind(statement: Statement, params: Params, values: dict[str, Value], in_mysql: bool) -> str:
    """The statement with the driver's placeholders. What they stand for is added to `values`."""
    pieces = [statement.texts[0].replace("%", "%%")]
    for name, text in zip(statement.names, statement.texts[1:], strict=True):
        if name not in params:
            raise Invalid(f"no parameter or returned column is named :{name}")
        placeholder, values[name] = (_in_mysql if in_mysql else _in_postgres)(params[name])
        pieces += placeholder.replace("%s", f"%({name})s"), text.replace("%", "%%")
    return "".join(pieces)


def _in_postgres(value: Value) -> tuple[str, Value]:
    if isinstance(value, Typed):
        return f"(%s::{value.type})", value.text
    if isinstance(value, Decimal):
        return "(%s::numeric)", value  # one with no point would divide as an integer
    if type(value) is int and abs(value) < 2**31:
        value = Int4(value)  # as a literal is; psycopg would send a smallint, and a product could overflow
    return ("%s" if isinstance(value, str) else "(%s)"), value  # a cast binds tighter than a minus sign


def _in_mysql(value: Value) -> tuple[str, Value]:
    match value := mysql_values.for_mysql(value):
        case bytes():
            return "UNHEX(%s)", value.hex()  # aiomysql cannot bind bytes
        case Typed(text, "json" | "jsonb"):
            return "CAST(_utf8mb4 X%s AS JSON)", text.encode().hex()
        case Typed(text):
            return "%s", text
        case str() if _ESCAPED.search(value):  # a procedure can leave the driver wrong about how to
            return "_utf8mb4 X%s", value.encode().hex()
    return "%s", value


def _rows(connection: sa.Connection, result: sa.CursorResult[Any]) -> list[list[Value]]:
    description = result.cursor.description if connection.dialect.name == "mysql" else ()
    return [mysql_values.with_bits_read(description, row) for row in result.all()]


def _changed(connection: sa.Connection, result: sa.CursorResult[Any], statement: Statement) -> int:
    if connection.dialect.name == "mysql":
        driver: Any = connection.connection.driver_connection
        return mysql_values.matched(last_result(driver), statement.texts[0])
    return result.rowcount

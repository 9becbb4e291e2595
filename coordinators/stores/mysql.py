"""MySQL, through aiomysql.

A failed statement leaves a MySQL transaction or XA branch alive and able to commit, so every error
here ends in a rollback by the caller.
"""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, Self

import aiomysql
from pymysql import err
from pymysql.constants import CLIENT, FIELD_TYPE

from coordinators.model import Address, Failed, Invalid, Refused, Tuning, Typed, Value
from coordinators.points import Points
from coordinators.stores.connect import mysql_options
from coordinators.stores.connection import Conflict, Connection, Dialect, Lost, NoSuchBranch, Result

# Any other type stays text, or bytes if the column is binary.
_READERS: dict[int, Callable[[str], Value]] = {
    **dict.fromkeys((FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.YEAR), int),
    **dict.fromkeys((FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG), int),
    **dict.fromkeys((FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE), float),
    **dict.fromkeys((FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL), Decimal),
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), lambda text: Typed(text, "timestamp")),
    FIELD_TYPE.DATE: lambda text: Typed(text, "date"),
    FIELD_TYPE.JSON: lambda text: Typed(text, "jsonb"),
}

# NOT NULL, unique, foreign keys, CHECK, a view's check, SIGNAL, out of range.
_REFUSED = {1048, 1062, 1586, 1216, 1217, 1451, 1452, 3819, 1369, 1644, 1264, 1690}
# Lock waits and deadlocks, XA states, a server that is stopping, full or read-only for now.
_TRANSIENT = {
    1205,
    1213,
    3024,
    3572,
    1399,
    1401,
    1402,
    1440,
    1613,
    1614,
    1040,
    1053,
    1317,
    1180,
    1290,
    1114,
    1021,
}
_CLOSED = {1152, 1158, 1159, 1160, 1161, 1927, 4031}
_DUPLICATE_KEY = 1062
_NO_SUCH_BRANCH = 1397


class MysqlConnection(Connection):
    dialect = Dialect(
        begin=("XA START {}",),
        prepare=("XA END {}", "XA PREPARE {}"),
        abandon=("XA END {}", "XA ROLLBACK {}"),
        commit="XA COMMIT {}",
        rollback="XA ROLLBACK {}",
        prepared="XA RECOVER",
        key="varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin",
        text="longtext CHARACTER SET utf8mb4",
        serial="bigint AUTO_INCREMENT",
    )

    def __init__(self, driver: Any, site: str, tuning: Tuning, points: Points) -> None:
        super().__init__(site, driver._writer.get_extra_info("sockname")[1], tuning, points)
        self._driver = driver

    @classmethod
    async def open(cls, address: Address, site: str, tuning: Tuning, idle_s: int, points: Points) -> Self:
        wait_s = math.ceil(tuning.lock_timeout_s)
        # REPEATABLE READ's gap locks deadlock two inbox inserts, and hide new outbox rows.
        settings = (
            f"SET innodb_lock_wait_timeout = {wait_s}, lock_wait_timeout = {wait_s}, wait_timeout = {idle_s},"
            " transaction_isolation = 'READ-COMMITTED', xa_detach_on_prepare = ON"
        )
        try:
            driver = await aiomysql.connect(
                **mysql_options(address), client_flag=CLIENT.FOUND_ROWS, conv=_READERS, init_command=settings
            )
        except (err.MySQLError, OSError, EOFError) as error:
            raise Lost(f"cannot connect to {site}") from error
        connection = cls(driver, site, tuning, points)
        connection.reusable_s = idle_s - 1  # wait_timeout also ends sessions that are in no transaction
        return connection

    @property
    def closed(self) -> bool:
        reader = self._driver._reader
        return reader is None or reader.at_eof() or reader.exception() is not None

    def close(self) -> None:
        self._driver.close()

    def literal(self, value: Value) -> str:
        match value:
            case str():
                return f"'{self._driver.escape_string(value)}'"
            case None:
                return "NULL"
            case int():
                return f"({value})" if value < 0 else str(value)
            case float() | Decimal() if not Decimal(value).is_finite():
                raise Invalid(f"MySQL has no number {value}")
            case float():
                return f"({value!r})" if "e" in repr(value) else f"({value!r}e0)"
            case Decimal():
                return f"({value:f})"
            case bytes():
                return f"_binary X'{value.hex()}'"
            case Typed(text, "timestamptz"):
                return self.literal(re.sub(r"([+-]\d\d)$", r"\1:00", text))  # MySQL wants the zone's minutes
            case Typed(text):
                return self.literal(text)

    async def _exchange(self, statements: Sequence[str]) -> list[Result]:
        results: list[Result] = []
        try:
            await self._driver.query(";".join(statements))
            while True:
                # A later statement's error shows only when its result is read.
                answer = self._driver._result
                columns = [column[0] for column in answer.description or ()]
                results.append(Result(answer.affected_rows, columns, answer.rows or ()))
                if not answer.has_next:
                    return results
                await self._driver.next_result()
        except (err.MySQLError, OSError, EOFError) as error:
            self._driver._result = None  # the batch has stopped: there is no next result to drain
            raise self._error(error, statements[min(len(results), len(statements) - 1)]) from None

    def _error(self, error: Exception, statement: str) -> Exception:
        code, text = error.args if isinstance(error, err.MySQLError) and len(error.args) == 2 else (0, "")
        if code < 1000 or 2000 <= code < 3000 or code in _CLOSED:
            return Lost(f"lost the connection to {self._site}")
        if code == _DUPLICATE_KEY and statement.startswith("INSERT INTO indoubt_inbox"):
            return Conflict()
        if code == _NO_SUCH_BRANCH:
            return NoSuchBranch(text)
        # A trigger's SIGNAL may choose its own number, but keeps the SQLSTATE for user errors.
        if code in _REFUSED or getattr(error, "sqlstate", None) == "45000":
            return Refused(text)
        return Failed(text) if code in _TRANSIENT else Invalid(f"{text} (error {code})")

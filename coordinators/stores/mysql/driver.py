"""MySQL, through aiomysql.

A failed statement leaves a MySQL transaction or XA branch alive and able to commit, so every error
here ends in a rollback by the caller.
"""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Self

import aiomysql
from pymysql import err
from pymysql.constants import CLIENT, FIELD_TYPE, SERVER_STATUS

from coordinators.model import Address, Failed, Invalid, Refused, Tuning, Typed, Value
from coordinators.points import Points
from coordinators.stores.connection import (
    ENDS_TRANSACTION,
    SEPARATOR,
    Conflict,
    Connection,
    Dialect,
    Lost,
    NoSuchBranch,
    Result,
    Unmet,
)
from coordinators.stores.mysql import internals
from coordinators.stores.mysql.errors import DRIVER_ERRORS, by_number, by_sqlstate, is_lost
from coordinators.stores.mysql.options import mysql_options
from coordinators.stores.mysql.values import READERS, for_mysql, matched, with_bits_read

_DUPLICATE_KEY = 1062
_NO_SUCH_SAVEPOINT = 1305
_NO_SUCH_BRANCH = 1397
_WRONG_XA_STATE = 1399
_XA_ERROR = 1401
_OUT_OF_RANGE = 1690
# Outside a stored program nothing can raise an error on a condition, but the largest number plus 1 is one.
_REQUIRE = "SELECT /* indoubt */ ~0 + "
_CHECK = "SELECT /* indoubt */ IF(~0 + (ROW_COUNT() <> "
_UPSERT = re.compile(r"\b(REPLACE|DUPLICATE)\b", re.IGNORECASE)
_SAVEPOINT = "SAVEPOINT indoubt_call"
_CALL = re.compile(r"\s*(?:/\*!\d*\s*)?(CALL|EXECUTE)\b", re.IGNORECASE)


class MysqlConnection(Connection):
    dialect = Dialect(
        begin=("XA START {}",),
        prepare=("XA END {}", "XA PREPARE {}"),
        abandon=("XA END {}", "XA ROLLBACK {}"),
        commit="XA COMMIT {}",
        rollback="XA ROLLBACK {}",
        prepared="XA RECOVER CONVERT XID",  # another manager's xid may be any bytes
        require=f"{_REQUIRE}(NOT ({{}})) INTO @indoubt_met",
        clock="SELECT @@timestamp",
        keeps_read_locks=False,
        on_duplicate="ON DUPLICATE KEY UPDATE",
        end_session=(
            "SELECT 1 FROM information_schema.processlist WHERE id = {} AND db = DATABASE()",
            "KILL {}",
        ),
        key="varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin",
        text="longtext CHARACTER SET utf8mb4",
        serial="bigint AUTO_INCREMENT",
    )

    def __init__(self, driver: Any, site: str, tuning: Tuning, points: Points) -> None:
        self._driver = driver
        self.session_id = driver.thread_id()
        self._transport = internals.transport(driver)
        # A transport that has just been reset no longer knows its port.
        super().__init__(site, (self._transport.get_extra_info("sockname") or ("", 0))[1], tuning, points)

    @classmethod
    async def open(cls, address: Address, site: str, tuning: Tuning, idle_s: int, points: Points) -> Self:
        wait_s = math.ceil(tuning.lock_timeout_s)
        # REPEATABLE READ's gap locks deadlock two inbox inserts, and hide new outbox rows.
        settings = (
            f"SET innodb_lock_wait_timeout = {wait_s}, lock_wait_timeout = {wait_s}, wait_timeout = {idle_s},"
            " transaction_isolation = 'READ-COMMITTED'"
        )
        try:
            driver = await aiomysql.connect(
                **mysql_options(address), client_flag=CLIENT.FOUND_ROWS, conv=READERS, init_command=settings
            )
        except DRIVER_ERRORS as error:
            raise Lost(f"cannot connect to {site}: {error}") from error
        connection = cls(driver, site, tuning, points)
        connection.reusable_s = idle_s - 1  # wait_timeout also ends sessions that are in no transaction
        return connection

    @property
    def closed(self) -> bool:
        return internals.has_ended(self._driver)

    @property
    def in_transaction(self) -> bool:
        return bool(self._driver.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS)

    def close(self) -> None:
        self._transport.abort()  # closing would wait for unsent bytes, and for the other side of TLS
        self._driver.close()

    def literal(self, value: Value) -> str:
        match value := for_mysql(value):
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
            case Typed(text, "json" | "jsonb"):
                return f"CAST({self.literal(text)} AS JSON)"
            case Typed(text):
                return self.literal(text)

    def checked(self, statement: str, rows: int) -> tuple[str, ...]:
        """ROW_COUNT() counts a row twice if an INSERT updates it or a REPLACE replaces it."""
        return () if _UPSERT.search(statement) else (statement, f"{_CHECK}{rows}), @@timestamp, 0)")

    async def _exchange(self, statements: Sequence[str]) -> list[Result]:
        if self.abandon and _CALL.match(statements[-1]):
            # A procedure may end the transaction and open another. Only the savepoint's loss shows it.
            results = await self._query(
                [*statements[:-1], _SAVEPOINT, statements[-1]], f"RELEASE {_SAVEPOINT}"
            )
            del results[len(statements) - 1], results[-1]
            return results
        results = await self._query(statements)
        if statements[-1] == self.dialect.prepared:
            results[-1] = _plain_xids(results[-1])
        return results

    async def _query(self, statements: Sequence[str], *after: str) -> list[Result]:
        answers: list[Any] = []

        def statement(place: int) -> str:
            """Only a CALL has several results, and it is the last of `statements`."""
            return statements[min(place, len(statements) - 1)]

        try:
            await self._driver.query(SEPARATOR.join((*statements, *after)))
            answers.append(internals.last_result(self._driver))
            while answers[-1].has_next:  # a later statement's error shows only when its result is read
                await self._driver.next_result()
                answers.append(internals.last_result(self._driver))
        except DRIVER_ERRORS as error:
            internals.forget_result(self._driver)  # the batch has stopped: there is no next result to drain
            self.stopped_at, failed = len(answers), statement(len(answers))
            if error.args[:1] == (_OUT_OF_RANGE,) and failed.startswith(_CHECK):
                wanted = failed.removeprefix(_CHECK).partition(")")[0]
                raise Refused(f"matched {answers[-1].affected_rows} rows, not {wanted}") from None
            raise self._error(error, failed) from None
        return [_result(answer, statement(place)) for place, answer in enumerate(answers)]

    def _error(self, error: Exception, statement: str) -> Exception:
        code, text = error.args if isinstance(error, err.MySQLError) and len(error.args) == 2 else (0, "")
        if code == _DUPLICATE_KEY and statement.startswith("INSERT INTO indoubt_inbox"):
            return Conflict()
        if code == _OUT_OF_RANGE and statement.startswith(_REQUIRE):
            return Unmet()
        if meant := by_sqlstate(code, getattr(error, "sqlstate", None) or "", text):
            return meant
        if is_lost(code):
            return Lost(f"lost the connection to {self._site}")
        if code == _NO_SUCH_BRANCH:
            return NoSuchBranch(text)
        if code == _WRONG_XA_STATE and not statement.startswith("XA "):
            return Invalid(ENDS_TRANSACTION)
        if code == _NO_SUCH_SAVEPOINT and _SAVEPOINT in text:
            return Invalid(ENDS_TRANSACTION)
        if code == _XA_ERROR and statement == self.dialect.prepared:
            return Invalid(f"the account on {self._site} needs the XA_RECOVER_ADMIN privilege")
        return Failed(text) if code == _XA_ERROR else by_number(code, text)


def _plain_xids(listed: Result) -> Result:
    """Those with the default format and no branch qualifier, as ours are."""
    rows: Any = listed.rows
    xids = [bytes.fromhex(data[2:]) for form, _, qualifier, data in rows if form == 1 and not qualifier]
    return Result(len(xids), ["xid"], [[xid.decode("latin-1")] for xid in xids])


def _result(answer: Any, statement: str) -> Result:
    description, rows = answer.description or (), answer.rows or ()
    if description and any(column[1] == FIELD_TYPE.BIT for column in description):
        rows = [with_bits_read(description, row, answer.fields) for row in rows]
    return Result(matched(answer, statement), [column[0] for column in description], rows)

"""MySQL, through aiomysql.

A failed statement leaves a MySQL transaction or XA branch alive and able to commit, so every error
here ends in a rollback by the caller.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Self

import aiomysql
from pymysql import err
from pymysql.constants import CLIENT, FIELD_TYPE, SERVER_STATUS

from coordinators.model import (
    Address,
    Failed,
    Invalid,
    Isolation,
    ReadOnly,
    Refused,
    SerializationFailure,
    Tuning,
    Typed,
    Value,
)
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
from coordinators.stores.mysql.options import IS_READ_ONLY, mysql_options, session_settings
from coordinators.stores.mysql.values import (
    READERS,
    UPDATE_IGNORE,
    for_mysql,
    matched,
    quoted,
    with_bits_read,
)

_DUPLICATE_KEY = 1062
_NO_SUCH_SAVEPOINT = 1305
_NO_SUCH_BRANCH = 1397
_WRONG_XA_STATE = 1399
_XA_ERROR = 1401
_OUT_OF_RANGE = 1690
# Outside a stored program nothing can raise an error on a condition, but the largest number plus 1 is one.
_REQUIRE = "SELECT /* indoubt */ ~0 + "
_CHECK = "SELECT /* indoubt */ IF(~0 + (ROW_COUNT() <> "
# A server may be demoted after we connect. It would still take an XA COMMIT or XA ROLLBACK.
_UNLESS_DEMOTED = f"{_REQUIRE}@@global.read_only INTO @indoubt_met"
_UPSERT = re.compile(r"\b(REPLACE|DUPLICATE)\b", re.IGNORECASE)
_SAVEPOINT = "SAVEPOINT indoubt_call"
# What a procedure can end a transaction with. Of those, we send only `_OUR_ENDINGS`.
_ENDINGS = (
    "SHOW SESSION STATUS WHERE variable_name"
    " REGEXP '^Com_(begin$|commit$|rollback$|create_|alter_|drop_|truncate|rename_|analyze|optimize|repair)'"
)
_OUR_ENDINGS = ("BEGIN", "COMMIT", "ROLLBACK")
_CALL = re.compile(r"\s*(?:/\*!\d*\s*)?(CALL|EXECUTE)\b", re.IGNORECASE)


class _SavepointLost(Exception):
    """The transaction ended inside a procedure."""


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
        returning=False,
        isolates_next=True,
    )

    def __init__(self, driver: Any, site: str, tuning: Tuning, points: Points) -> None:
        self._driver = driver
        self.session_id = driver.thread_id()
        self._endings = 0  # how many of `_OUR_ENDINGS` have run
        self._transport = internals.transport(driver)
        # A transport that has just been reset no longer knows its port.
        super().__init__(site, (self._transport.get_extra_info("sockname") or ("", 0))[1], tuning, points)

    @classmethod
    async def open(cls, address: Address, site: str, tuning: Tuning, idle_s: int, points: Points) -> Self:
        try:
            driver = await aiomysql.connect(
                **mysql_options(address), client_flag=CLIENT.FOUND_ROWS, conv=READERS
            )
        except DRIVER_ERRORS as error:
            raise Lost(f"cannot connect to {site}: {error}") from error
        connection = cls(driver, site, tuning, points)
        # REPEATABLE READ's gap locks would hold up our chores, and its snapshots hide new outbox rows.
        settings = f"{session_settings(tuning, Isolation.READ_COMMITTED)}, wait_timeout = {idle_s}"
        try:
            _, read_only = await connection._query([settings, IS_READ_ONLY])
            if read_only.rows[0][0]:
                raise Lost(f"cannot connect to {site}: the server is read-only")
        except BaseException:
            connection.close()
            raise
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
                return quoted(value)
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
        """ROW_COUNT() has the faults that `matched` corrects."""
        if _UPSERT.search(statement) or UPDATE_IGNORE.search(statement):
            return ()
        return statement, f"{_CHECK}{rows}), @@timestamp, 0)"

    async def _exchange(self, statements: Sequence[str]) -> list[Result]:
        if self._driver.get_autocommit() or self.in_transaction:
            return await self._run(statements)
        try:  # `_call_procedure` turned it off, and turning it on any sooner would have committed
            return (await self._run(["SET autocommit = 1", *statements]))[1:]
        finally:
            if self.stopped_at:
                self.stopped_at -= 1

    async def _run(self, statements: Sequence[str]) -> list[Result]:
        if self.abandon and _CALL.match(statements[-1]):
            return await self._call_procedure(statements)
        if statements[0].startswith(("XA COMMIT", "XA ROLLBACK")) and not self.in_transaction:
            return (await self._query([_UNLESS_DEMOTED, *statements]))[1:]
        results = await self._query(statements)
        if statements[-1] == self.dialect.prepared:
            results[-1] = _plain_xids(results[-1])
        return results

    async def _call_procedure(self, statements: Sequence[str]) -> list[Result]:
        """The last statement calls one. It may end our transaction, or hide the deadlock that did.

        Only the savepoint's loss shows that. What it writes afterwards must not commit by itself.
        """
        guards = _SAVEPOINT, "SET autocommit = 0"
        try:
            results = await self._query([*statements[:-1], *guards, statements[-1]], f"RELEASE {_SAVEPOINT}")
        except _SavepointLost:
            (counts,) = await self._query([_ENDINGS])
            if sum(int(str(count)) for _, count in counts.rows) > self._endings:
                raise Invalid(ENDS_TRANSACTION) from None
            raise SerializationFailure("a procedure hid the error that rolled its transaction back") from None
        del results[len(statements) - 1 : len(statements) + 1], results[-1]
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
        finally:
            self._endings += sum(each in _OUR_ENDINGS for each in statements[: len(answers)])
        return [_result(answer, statement(place)) for place, answer in enumerate(answers)]

    def _error(self, error: Exception, statement: str) -> Exception:
        code, text = error.args if isinstance(error, err.MySQLError) and len(error.args) == 2 else (0, "")
        if code == _DUPLICATE_KEY and statement.startswith("INSERT INTO indoubt_inbox"):
            return Conflict()
        if code == _OUT_OF_RANGE and statement == _UNLESS_DEMOTED:
            return ReadOnly(f"{self._site} is read-only")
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
            return _SavepointLost()
        if code == _XA_ERROR and statement == self.dialect.prepared:
            return Invalid(f"the account on {self._site} needs the XA_RECOVER_ADMIN privilege")
        return Failed(text) if code == _XA_ERROR else by_number(code, text)


def _plain_xids(listed: Result) -> Result:
    """Those with the default format and no branch qualifier, as ours are."""
    rows: Any = listed.rows
    xids = [bytes.fromhex(data[2:]) for form, _, qualifier, data in rows if form == 1 and not qualifier]
    return Result(len(xids), ["xid"], [[xid.decode("latin-1")] for xid in xids])


def _result(answer: Any, statement: str) -> Result:
    description, rows = answer.description, answer.rows
    if not description:
        return Result(matched(answer, statement), serial=answer.insert_id)
    if any(column[1] == FIELD_TYPE.BIT for column in description):
        rows = [with_bits_read(description, row, answer.fields) for row in rows]
    return Result(matched(answer, statement), [column[0] for column in description], rows)

"""PostgreSQL, through psycopg's libpq layer.

That layer gives every result of a batch with its command tag, and lets a deadline simply close the
socket: cancelling psycopg's own `execute` waits ten seconds for a frozen server.
"""

import asyncio
import math
import os
import socket
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, Self

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGresult

from coordinators.model import Address, Failed, Invalid, Tuning, Typed, Value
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
from coordinators.stores.postgres.errors import READ_ONLY, by_sqlstate
from coordinators.stores.postgres.options import WRITABLE, postgres_options
from coordinators.stores.postgres.values import READERS_BY_OID

_REQUIRE = "SELECT /* indoubt */ 1 / "
_NOW = "date_part('epoch', clock_timestamp())"
MATCHING = "indoubt_matching"
SCHEMA = (
    f"""CREATE FUNCTION {MATCHING}(statement text, wanted bigint) RETURNS float8 LANGUAGE plpgsql AS $$
    DECLARE matched bigint;
    BEGIN
        EXECUTE statement;
        GET DIAGNOSTICS matched = ROW_COUNT;
        IF matched <> wanted THEN
            RAISE 'matched % rows, not %', matched, wanted;
        END IF;
        RETURN {_NOW};
    END $$""",
)
_CANNOT_PREPARE = (
    ". Fix: PostgreSQL cannot prepare a transaction that used NOTIFY, LISTEN, a temporary table or a"
    " WITH HOLD cursor, even in a trigger or function; remove it, move it to an after_commit step, or"
    " leave two-phase commit out of protocols"
)


async def connect(
    address: Address, site: str, settings: Mapping[str, object], **more: Any
) -> psycopg.AsyncConnection[Any]:
    options = " ".join(f"-c {name}={value}" for name, value in settings.items())
    try:
        return await psycopg.AsyncConnection.connect(
            **postgres_options(address), **WRITABLE, options=options, **more
        )
    except psycopg.OperationalError as error:
        raise Lost(f"cannot connect to {site}: {' '.join(str(error).split())}") from error


class PostgresConnection(Connection):
    dialect = Dialect(
        begin=("BEGIN",),
        prepare=("PREPARE TRANSACTION {}",),
        abandon=("ROLLBACK",),
        commit="COMMIT PREPARED {}",
        rollback="ROLLBACK PREPARED {}",
        prepared="SELECT gid FROM pg_prepared_xacts WHERE database = current_database()",
        require=f"{_REQUIRE}({{}})::int",
        clock=f"SELECT {_NOW}",
        keeps_read_locks=True,
        on_duplicate="ON CONFLICT ({}) DO UPDATE SET",
        end_session=(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE pid = {} AND datname = current_database()",
        ),
        key='text COLLATE "C"',
        text="text",
        serial="bigint GENERATED ALWAYS AS IDENTITY",
        returning=True,
        isolates_next=False,
        schema=SCHEMA,
        before_snapshot=("LOCK TABLE {} IN SHARE MODE",),
        regain=("RESET ROLE", "RESET search_path"),
        run_deferred=("SET CONSTRAINTS ALL IMMEDIATE",),
        become_owner=("SELECT set_config('role', owner::text, false) FROM pg_prepared_xacts WHERE gid = {}",),
    )

    def __init__(
        self, driver: psycopg.AsyncConnection[Any], site: str, tuning: Tuning, points: Points
    ) -> None:
        self._driver = driver  # it owns the libpq connection
        self._pg = driver.pgconn
        self.session_id = self._pg.backend_pid
        # libpq closes its descriptor when it likes; the event loop watches a copy that we control.
        self._socket = socket.socket(fileno=os.dup(self._pg.socket))
        super().__init__(site, self._socket.getsockname()[1], tuning, points)
        self._loop = asyncio.get_running_loop()
        self._progress = asyncio.Event()
        self._unconfirmed = unconfirmed = list[bool]()  # the handler holds no reference to us
        self._pg.notice_handler = lambda notice: unconfirmed.extend([True] * _cancels_wait(notice))
        self._loop.add_reader(self._socket.fileno(), self._read)

    @classmethod
    async def open(cls, address: Address, site: str, tuning: Tuning, idle_s: int, points: Points) -> Self:
        settings = {
            "lock_timeout": round(1000 * tuning.lock_timeout_s),
            "idle_in_transaction_session_timeout": 1000 * idle_s,
            "default_transaction_isolation": r"read\ committed",
            "client_min_messages": "warning",  # the only sign that a wait for a standby was cancelled
            "DateStyle": "ISO",
            "bytea_output": "hex",
            "extra_float_digits": 3,
        }
        return cls(await connect(address, site, settings), site, tuning, points)

    @property
    def closed(self) -> bool:
        return self._socket.fileno() < 0

    @property
    def in_transaction(self) -> bool:
        return self._pg.transaction_status != pq.TransactionStatus.IDLE

    def close(self) -> None:
        if not self.closed:
            self._loop.remove_reader(self._socket.fileno())
            self._loop.remove_writer(self._socket.fileno())
            self._socket.close()
            self._pg.finish()
            self._progress.set()

    def literal(self, value: Value) -> str:
        match value:
            case str():
                if "\0" in value:
                    raise Invalid("PostgreSQL text cannot hold a NUL character")
                quoted = "'" + value.replace("'", "''") + "'"
                # The E form means the same whatever standard_conforming_strings is.
                return "E" + quoted.replace("\\", "\\\\") if "\\" in value else quoted
            case None:
                return "NULL"
            case int():
                return f"({value})" if value < 0 else str(value)
            case float():
                numeric = math.isfinite(value) and repr(value) != "-0.0"
                return f"({value!r})" if numeric else f"('{value}'::float8)"
            case Decimal():
                return f"('{value}'::numeric)"
            case bytes():
                return f"decode('{value.hex()}', 'hex')"
            case Typed(text, kind):
                return f"({self.literal(text)}::{kind})"

    def checked(self, statement: str, rows: int) -> tuple[str, ...]:
        return (f"SELECT {MATCHING}({self.literal(statement)}, {rows})",)

    def _read(self) -> None:
        try:
            self._pg.consume_input()
        except psycopg.OperationalError:
            self.close()
        self._progress.set()

    async def _wait(self) -> None:
        self._progress.clear()
        await self._progress.wait()
        if self.closed:
            raise Lost(f"lost the connection to {self._site}")

    async def _flush(self) -> None:
        while self._pg.flush():
            self._loop.add_writer(self._socket.fileno(), self._progress.set)
            await self._wait()
            self._loop.remove_writer(self._socket.fileno())

    async def _exchange(self, statements: Sequence[str]) -> list[Result]:
        answers: list[PGresult] = []
        try:
            self._pg.send_query(SEPARATOR.join(statements).encode())
            await self._flush()
            while True:
                while self._pg.is_busy():
                    await self._wait()
                if (answer := self._pg.get_result()) is None:
                    break
                if answer.status in (pq.ExecStatus.COPY_IN, pq.ExecStatus.COPY_OUT):
                    self.close()
                    raise Invalid("COPY cannot run in a step")
                if answer.status == pq.ExecStatus.COPY_BOTH:  # replication has started
                    return []
                answers.append(answer)
        except psycopg.OperationalError as error:
            raise Lost(f"lost the connection to {self._site}") from error
        if self._unconfirmed:
            raise Lost(f"{self._site} stopped waiting for its standby")
        for index, answer in enumerate(answers):
            if answer.status == pq.ExecStatus.FATAL_ERROR:
                self.stopped_at = index
                raise self._error(answer, statements[min(index, len(statements) - 1)])
        # In a failed transaction, COMMIT and PREPARE raise nothing: they answer ROLLBACK.
        last = -2 if len(statements) > 1 and statements[-1] == self.dialect.clock else -1
        if statements[last].startswith(("COMMIT", "PREPARE")) and not statements[last].encode().startswith(
            answers[last].command_status or b"?"
        ):
            raise Failed(f"{self._site} rolled the transaction back")
        return [_result(answer) for answer in answers]

    def _error(self, answer: PGresult, statement: str) -> Exception:
        def field(name: pq.DiagnosticField) -> str:
            return (answer.error_field(name) or b"").decode(errors="replace")

        code, text = field(pq.DiagnosticField.SQLSTATE), field(pq.DiagnosticField.MESSAGE_PRIMARY)
        if not code or field(pq.DiagnosticField.SEVERITY_NONLOCALIZED) != "ERROR":
            return Lost(f"lost the connection to {self._site}")
        if code == "23505" and statement.startswith("INSERT INTO indoubt_inbox"):
            return Conflict()
        if code == "22012" and statement.startswith(_REQUIRE):
            return Unmet()
        if statement.startswith(("COMMIT PREPARED", "ROLLBACK PREPARED")) and code != READ_ONLY:
            # 55000 here means that another session is finishing it: not done yet.
            return NoSuchBranch(text) if code == "42704" else Failed(text)
        meant = by_sqlstate(code, text, field(pq.DiagnosticField.SOURCE_FUNCTION))
        if isinstance(meant, Invalid) and code == "2D000":
            return Invalid(ENDS_TRANSACTION)
        if isinstance(meant, Invalid) and code == "0A000" and statement.startswith("PREPARE TRANSACTION"):
            return Invalid(f"{meant}{_CANNOT_PREPARE}")
        return meant


def _cancels_wait(notice: PGresult) -> bool:
    """The command then reports success, though only this server has it."""
    return notice.error_field(pq.DiagnosticField.SOURCE_FUNCTION) == b"SyncRepWaitForLSN"


def _result(answer: PGresult) -> Result:
    if not answer.nfields:
        return Result(answer.command_tuples or 0)
    readers = [READERS_BY_OID.get(answer.ftype(column), bytes.decode) for column in range(answer.nfields)]
    rows = [
        [None if (text := answer.get_value(row, n)) is None else read(text) for n, read in enumerate(readers)]
        for row in range(answer.ntuples)
    ]
    return Result(len(rows), [(answer.fname(n) or b"").decode() for n in range(answer.nfields)], rows)

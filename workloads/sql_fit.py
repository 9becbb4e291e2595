"""Fitting a dump's statement to a server that lacks its roles, or is of another version or make."""

import re
from collections.abc import Callable, Mapping

from workloads.dialects import DIALECTS, Dialect
from workloads.sql_scan import tokens

_SANDBOX_LINE = re.compile(r"/\*!999999\\-[^\n]*?\*/")
_STATISTICS = re.compile(r"SELECT \* FROM PG_CATALOG \. PG_RESTORE_\w+_STATS \(")
_MODE_GONE = re.compile(r",NO_AUTO_CREATE_USER\b|\bNO_AUTO_CREATE_USER\b,?")
_UCA1400 = re.compile(r"(utf8mb[34])_uca1400_(?:nopad_)?(ai_ci|as_ci|as_cs)")


def without_sandbox_line(script: str) -> str:
    """Some MariaDB dumps begin with a command for their own client, in a comment that a server runs."""
    return script[line.end() :] if (line := _SANDBOX_LINE.match(script)) else script


def fit(sql: str, shape: str, dialect: Dialect) -> str:
    """The statement to run, or nothing. `shape` is its outline."""
    if dialect.skipped_in_setup.match(shape):
        return ""
    if dialect.cut_from_setup and shape.startswith(("CREATE ", "ALTER ")) and " DEFINER = " in shape:
        sql = dialect.cut_from_setup.sub("", sql, count=1)
    return _FITTERS[dialect](sql, shape, dialect)


def _postgres(sql: str, shape: str, dialect: Dialect) -> str:
    if _STATISTICS.match(shape):
        return ""
    if shape.startswith(("CREATE POLICY ", "ALTER POLICY ")):
        return _for_current_user(sql, dialect)
    if re.fullmatch(r"CREATE SCHEMA (?:\S+ AUTHORIZATION \S+|PUBLIC) ", shape):
        return f"CREATE SCHEMA IF NOT EXISTS {tokens(sql, dialect)[2].text}"
    return sql


def _for_current_user(sql: str, dialect: Dialect) -> str:
    """The account that runs the steps stands in for every role of a policy."""
    start, end = None, len(sql)
    for token in tokens(sql, dialect):
        if token.keyword in ("USING", "WITH", "RENAME"):
            end = token.start
            break
        if token.keyword == "TO":
            start = token.start
    return sql if start is None else f"{sql[:start]}TO CURRENT_USER {sql[end:]}"


def _mysql(sql: str, shape: str, dialect: Dialect) -> str:
    if shape.startswith("SET ") and "SQL_MODE " in shape:
        sql = _MODE_GONE.sub("", sql)
    if "_UCA1400_" in shape:
        for token in reversed(tokens(sql, dialect)):
            if collation := _UCA1400.fullmatch(token.name):
                sql = (
                    sql[: token.start] + _nearest(*collation.groups()) + sql[token.start + len(token.text) :]
                )
    return sql


def _nearest(charset: str, sensitivity: str) -> str:
    if charset == "utf8mb4":
        return f"utf8mb4_0900_{sensitivity}"
    return "utf8mb3_unicode_520_ci" if sensitivity == "ai_ci" else "utf8mb3_bin"


_FITTERS: Mapping[Dialect, Callable[[str, str, Dialect], str]] = {
    DIALECTS["postgres"]: _postgres,
    DIALECTS["mysql"]: _mysql,
}

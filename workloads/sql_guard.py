"""Refusing SQL that would leave its scratch database, and fitting a dump to run in one.

This guards against accidents, such as a dump that starts with USE. It is no sandbox: SQL that is put
together at run time is not seen.
"""

import re
from functools import lru_cache

from workloads.dialects import Dialect, Rules
from workloads.model import SetupStatement
from workloads.sql_fit import fit, without_sandbox_line
from workloads.sql_scan import SqlError, outline, split

_OURS = re.compile(r"(?<![\w@$])INDOUBT_\w*")
_QUALIFIER = re.compile(r"(?<!\S)(?<!\. )(\w[\w$]*) \. (?=[^\W\d]|\d+[^\W\d]|\*)")
_UNQUALIFIED = re.compile(r"(?<!\S)(?<!\. )(\w[\w$]*) (?!\. )")
_BEFORE_TABLE = re.compile(
    r"(?:^(?:UPDATE|INSERT|REPLACE)|\b(?:IGNORE|LOW_PRIORITY|TABLES?|EXISTS|INTO|JOIN|DELETE FROM|REFERENCES"
    r"|TRUNCATE|CALL|VIEW|TRIGGER|PROCEDURE|FUNCTION|EVENT|RENAME(?: TO| AS)?)) $"
)
_NAMES_NO_COLUMN = re.compile(r"(?:DROP|RENAME|LOCK|CREATE (?:\w+ )?INDEX) [^;]*$")
_NOT_DATABASES = {"NEW", "OLD", "INFORMATION_SCHEMA", "PERFORMANCE_SCHEMA"}
_ROWS_OF_A_DUMP = r"(?i:(?P<head>(?:INSERT|REPLACE)\s[^(]{1,200}?(?:\([^()]*\))?[\w\s]*?\bVALUES))"
_LITERAL = r"[\s(),.+-]++|\d\w*+|(?i:NULL|TRUE|FALSE|DEFAULT|_BINARY|[BEX](?='))"
_SETS_SESSION = re.compile(r"SET |SELECT (?:PG_CATALOG \. )?SET_CONFIG ")


class Refusals(SqlError):
    """Everything that a script is refused for: each cause, with its lines."""

    def __init__(self, lines: dict[str, list[int]]) -> None:
        super().__init__("\n".join(lines), min(each[0] for each in lines.values()))
        self.lines = lines


def check_step(statement: SetupStatement, dialect: Dialect) -> None:
    """Refuse what a step or an invariant must not do."""
    rules = dialect.refused + dialect.refused_in_steps
    if reason := _reason(outline(statement.sql, dialect), dialect, rules):
        raise SqlError(_refusal(statement, reason), statement.line)


@lru_cache(maxsize=64)  # a sweep loads the same script for every setting
def setup_statements(script: str, dialect: Dialect, origin: str = "") -> tuple[SetupStatement, ...]:
    """The script as statements to run in order on one connection, in autocommit."""
    kept = []
    refused: dict[str, list[int]] = {}
    sets_session = False
    # A dump's rows are nearly all of its bytes, and they name nothing: only their head is checked, once.
    rows = re.compile(rf"{_ROWS_OF_A_DUMP}(?:{_LITERAL}|{dialect.string})*+", re.DOTALL)
    judged: dict[str, tuple[str, str | None]] = {}
    try:
        for statement in split(without_sandbox_line(script), dialect):
            checked = match["head"] if (match := rows.fullmatch(statement.sql)) else statement.sql
            if checked not in judged:
                shape = outline(checked, dialect)
                judged[checked] = shape, _reason(shape, dialect, dialect.refused)
            shape, reason = judged[checked]
            if "\0" in statement.sql and dialect.stops_at_nul:
                reason = "holds a NUL character, after which the server would read no more of it"
            if reason:
                refused.setdefault(_refusal(statement, reason, checked), []).append(statement.line)
            elif shape and (sql := fit(statement.sql, shape, dialect)):
                sets_session = sets_session or bool(_SETS_SESSION.match(shape))
                kept.append(SetupStatement(sql, statement.copy_data, statement.line, origin))
    except SqlError as error:  # nothing after it can be read
        refused[str(error)] = [error.line]
    if refused:
        raise Refusals(refused)
    if sets_session and dialect.reset_session:
        kept.append(SetupStatement(dialect.reset_session, line=kept[-1].line, origin=origin))
    return tuple(kept)


def _reason(shape: str, dialect: Dialect, rules: Rules) -> str | None:
    reason = next((reason for pattern, reason in rules if pattern.search(shape)), None)
    if not reason and (ours := _OURS.search(shape)):
        reason = f"uses the name {ours[0].lower()}; names that start with indoubt_ are reserved"
    if not reason and dialect.qualifier_is_database and (database := _other_database(shape)):
        reason = f"names the database {database.lower()}; leave that out, to stay in the scratch database"
    return reason


def _refusal(statement: SetupStatement, reason: str, head: str = "") -> str:
    # Up to the first quote, since what follows may be a password.
    start = re.split(r"""['"$]""", " ".join((head or statement.sql)[:200].split()))[0][:60].strip()
    more = "" if start == statement.sql else " ..."
    return f'"{start}{more}" {reason}'


def _other_database(shape: str) -> str | None:
    """A qualifier that stands where a table is due, or that the statement never gives as a table or alias."""
    if " . " not in shape:
        return None
    declared = set() if _NAMES_NO_COLUMN.match(shape) else set(_UNQUALIFIED.findall(shape))
    for match in _QUALIFIER.finditer(shape):
        at_table = _BEFORE_TABLE.search(shape, max(0, match.start() - 20), match.start())
        if match[1] not in _NOT_DATABASES and (at_table or match[1] not in declared):
            return match[1]
    return None

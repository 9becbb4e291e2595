"""Refusing SQL that would leave its scratch database, and fitting a dump to run in one.

This guards against accidents, such as a dump that starts with USE. It is no sandbox: SQL that is put
together at run time is not seen.
"""

import re
from functools import lru_cache

from workloads.dialects import Dialect, Rules
from workloads.model import SetupStatement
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


def check_step(statement: SetupStatement, dialect: Dialect) -> None:
    """Refuse what a step or an invariant must not do."""
    _check(statement, outline(statement.sql, dialect), dialect, dialect.refused + dialect.refused_in_steps)


@lru_cache(maxsize=32)  # a sweep loads the same script for every setting
def setup_statements(script: str, dialect: Dialect) -> tuple[SetupStatement, ...]:
    """The script as statements to run in order on one connection, in autocommit."""
    kept = []
    sets_session = False
    # A dump's rows are nearly all of its bytes, and they name nothing: only their head is checked, once.
    rows = re.compile(rf"{_ROWS_OF_A_DUMP}(?:{_LITERAL}|{dialect.string})*+", re.DOTALL)
    shapes: dict[str, str] = {}
    for statement in split(script, dialect):
        checked = match["head"] if (match := rows.fullmatch(statement.sql)) else statement.sql
        if checked not in shapes:
            shapes[checked] = outline(checked, dialect)
            _check(statement, shapes[checked], dialect, dialect.refused)
        shape = shapes[checked]
        if not shape or dialect.skipped_in_setup.match(shape):
            continue
        if dialect.cut_from_setup and shape.startswith(("CREATE ", "ALTER ")) and " DEFINER = " in shape:
            sql = dialect.cut_from_setup.sub("", statement.sql, count=1)
            statement = SetupStatement(sql, line=statement.line)
        sets_session = sets_session or bool(_SETS_SESSION.match(shape))
        kept.append(statement)
    if sets_session and dialect.reset_session:
        kept.append(SetupStatement(dialect.reset_session, line=kept[-1].line))
    return tuple(kept)


def _check(statement: SetupStatement, shape: str, dialect: Dialect, rules: Rules) -> None:
    reason = next((reason for pattern, reason in rules if pattern.search(shape)), None)
    if not reason and (ours := _OURS.search(shape)):
        reason = f"uses the name {ours[0].lower()}; names that start with indoubt_ are reserved"
    if not reason and dialect.qualifier_is_database and (database := _other_database(shape)):
        reason = f"names the database {database.lower()}; leave that out, to stay in the scratch database"
    if reason:
        # Up to the first quote, since what follows may be a password.
        start = re.split(r"""['"$]""", " ".join(statement.sql[:200].split()))[0][:60].strip()
        more = "" if start == statement.sql else " ..."
        raise SqlError(f'"{start}{more}" {reason}', statement.line)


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

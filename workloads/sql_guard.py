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
    r"(?:^UPDATE|\b(?:TABLES?|EXISTS|INTO|JOIN|DELETE FROM|REFERENCES|TRUNCATE|CALL|VIEW|TRIGGER)) $"
)
_NOT_DATABASES = {"NEW", "OLD", "INFORMATION_SCHEMA", "PERFORMANCE_SCHEMA"}
_ROWS_OF_A_DUMP = re.compile(r"(?:INSERT INTO|REPLACE INTO) [^(]{1,200}?(?:\([^()]*\))? VALUES(?=\s\()")
_SETS_SESSION = re.compile(r"SET |SELECT (?:PG_CATALOG \. )?SET_CONFIG ")
_MAX_CHECKED_ROWS_LENGTH = 1000


def check_step(statement: SetupStatement, dialect: Dialect) -> None:
    """Refuse what a step or an invariant must not do."""
    _check(statement, outline(statement.sql, dialect), dialect, dialect.refused + dialect.refused_in_steps)


@lru_cache(maxsize=32)  # a sweep loads the same script for every setting
def setup_statements(script: str, dialect: Dialect) -> tuple[SetupStatement, ...]:
    """The script as statements to run in order on one connection, in autocommit."""
    kept = []
    sets_session = False
    for statement in split(script, dialect):
        shape = outline(_checked_part(statement.sql), dialect)
        _check(statement, shape, dialect, dialect.refused)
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


def _checked_part(sql: str) -> str:
    """A dump's rows are nearly all of its bytes, and they name nothing."""
    if len(sql) > _MAX_CHECKED_ROWS_LENGTH and (head := _ROWS_OF_A_DUMP.match(sql)):
        return head[0]
    return sql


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
    declared = set(_UNQUALIFIED.findall(shape))
    for match in _QUALIFIER.finditer(shape):
        at_table = _BEFORE_TABLE.search(shape, max(0, match.start() - 20), match.start())
        if match[1] not in _NOT_DATABASES and (at_table or match[1] not in declared):
            return match[1]
    return None

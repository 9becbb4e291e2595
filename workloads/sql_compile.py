"""Compiling a step's SQL: where its parameters are, and which names it returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coordinators.model import Statement
from workloads.dialects import Dialect
from workloads.reading import unknown
from workloads.sql_effects import WRITING_VERBS, has_locking_clause, may_write, surely_writes
from workloads.sql_guard import check_step
from workloads.sql_scan import SqlError, Token, split, tokens

_SILENT = {"SET", "DO", "LOCK", "NOTIFY", "CREATE", "ALTER", "DROP", "TRUNCATE", "REFRESH"}
_SAVEPOINTS = {"SAVEPOINT", "RELEASE", "ROLLBACK"}
_AFTER_COLUMNS = {
    "FROM",
    "INTO",
    "WHERE",
    "GROUP",
    "HAVING",
    "ORDER",
    "LIMIT",
    "UNION",
    "EXCEPT",
    "INTERSECT",
}


@dataclass(frozen=True)
class Scope:
    """The names that a statement may use."""

    names: frozenset[str] = frozenset()
    anything: bool = False  # an earlier statement returns columns that its text does not name

    def __or__(self, other: "Scope") -> "Scope":
        return Scope(self.names | other.names, self.anything or other.anything)


def compile_sql(script: str, dialect: Dialect, scope: Scope) -> tuple[list[Statement], Scope]:
    """The script's statements, and the scope that they leave for what follows."""
    statements = []
    for piece in split(script, dialect):
        check_step(piece, dialect)
        found = tokens(piece.sql, dialect)
        if not found:
            continue
        texts, names, at = [], [], 0
        for token in _parameters(found):
            name = token.text[1:].lower()
            if name not in scope.names and not scope.anything:
                known = [f":{known}" for known in sorted(scope.names)]
                raise SqlError(unknown("parameter", token.text, known), piece.line)
            texts.append(piece.sql[at : token.start])
            names.append(name)
            at = token.start + len(token.text)
        returned = _returned(found)
        returns, writes = returned is not None, may_write(found)
        locks_by_reading = has_locking_clause(found) or (returns and writes)  # a routine may lock any row
        columns = returned.names if returned and not returned.anything else None
        statements.append(
            Statement((*texts, piece.sql[at:]), tuple(names), returns, writes, locks_by_reading, columns)
        )
        scope |= returned or Scope()
    return statements, scope


def check_savepoints(statements: Sequence[Statement], dialect: Dialect) -> None:
    """Refuse a savepoint that these statements use and have not set.

    Under two-phase commit, going back to an earlier step's would take that step's work away.
    """
    saved = set()
    for statement in statements:
        found = [] if statement.writes or statement.returns else tokens("?".join(statement.texts), dialect)
        if found and found[0].keyword == "SAVEPOINT":
            saved.add(found[-1].name)
        elif found and found[0].keyword in _SAVEPOINTS and found[-1].name not in saved:
            raise SqlError(f"uses the savepoint {found[-1].text}, but has not set it; each sets its own")


def compile_query(script: str, dialect: Dialect, what: str = "an invariant") -> str:
    """An invariant's query, or a step's evidence: one statement that reads, with no parameters."""
    statements, _ = compile_sql(script, dialect, Scope(anything=True))
    if len(statements) != 1 or not statements[0].returns:
        raise SqlError("must be one query")
    if statements[0].names:
        raise SqlError(f"{what} has no parameters, but this uses :{statements[0].names[0]}")
    sql = statements[0].texts[0]
    if surely_writes(tokens(sql, dialect)):
        raise SqlError("must only read")
    return sql


def _parameters(found: list[Token]) -> Iterator[Token]:
    brackets = 0
    for n, token in enumerate(found):
        brackets += (token.text == "[") - (token.text == "]")
        is_slice = brackets > 0 and found[n - 1].kind in ("number", "param")  # as in a[1 :n]
        if token.kind == "param" and not is_slice:
            yield token


def _outermost(found: list[Token]) -> list[Token]:
    """The tokens outside all brackets, and the outermost brackets themselves."""
    outer, depth = [], 0
    for token in found:
        depth -= token.keyword in (")", "]")
        if depth == 0:
            outer.append(token)
        depth += token.keyword in ("(", "[")
    return outer


def _verb(outer: list[Token]) -> str:
    words = [token.keyword for token in outer] or [""]
    if words[0] == "WITH":
        return next((word for word in words if word in WRITING_VERBS or word == "SELECT"), "WITH")
    return words[0]


def _returned(found: list[Token]) -> Scope | None:
    """The names of the columns that a statement may return; None if it surely returns none."""
    outer = _outermost(found)
    words = [token.keyword for token in outer]
    verb = _verb(outer)
    if verb in _SILENT | _SAVEPOINTS or (verb in WRITING_VERBS and "RETURNING" not in words):
        return None
    if verb != "SELECT" and verb not in WRITING_VERBS:
        return Scope(anything=True)
    columns: list[list[Token]] = [[]]
    for n in range(words.index("SELECT" if verb == "SELECT" else "RETURNING") + 1, len(outer)):
        if words[n] in _AFTER_COLUMNS and words[n - 1] not in ("AS", ".", "DISTINCT"):
            break
        if words[n] == ",":
            columns.append([])
        else:
            columns[-1].append(outer[n])
    names = frozenset(name for column in columns if column for name in _column_names(column) if name)
    return Scope(names, any(column[-1].text == "*" for column in columns if column))


def _column_names(column: list[Token]) -> list[str]:
    """What the server may call this column."""
    last = column[-1]
    aliased = len(column) > 1 and column[-2].keyword == "AS"
    if last.kind == "string":
        return [last.text[1:-1].lower()]  # MySQL takes a string as an alias
    if aliased or (last.name and not any(token.keyword in ("::", "FOR") for token in column)):
        return [last.name]
    return [token.name for token in column]  # a cast or a call is named after what is in it

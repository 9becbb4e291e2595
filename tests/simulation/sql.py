"""Just enough SQL for our own statements and the simulated workload's. Any other raises UnknownStatement.

A statement's literals are taken out, and what is left is compiled once: to the name of a `Session` method
and its arguments. An expression becomes a function of the session `s`, a row `r` and the literals `v`.
"""

import re
from functools import cache, lru_cache
from itertools import count
from typing import NamedTuple


class UnknownStatement(Exception):
    pass


class Table(NamedTuple):
    name: str
    columns: tuple[str, ...]
    key: tuple[str, ...]
    serial: str | None


_LITERAL = re.compile(r"('[^']*(?:''[^']*)*'|[0-9](?<!\w.)[0-9.]*)")
_TOKEN = re.compile(
    r"\(SELECT (?:count\(\*\)|min\((?P<least>\w+)\)) FROM (?P<table>\w+) WHERE (?P<where>[^()]*)\)"
    r"|IN \((?P<among>[^()]*)\)|\?(?P<literal>\d+)|now\(\)|interval \?\d+|<>|[<>]="
    r"|(?:\w+\.)?(?P<column>\w+)|\S"
)
_WORDS = {"=": "==", "<>": "!=", "NULL": "None", "TRUE": "True", "now()": "s.clock.now"}
_WORDS |= {word: word.lower() for word in ("AND", "OR", "NOT", "<", ">", "<=", ">=", *"+-*(),")}
_WHERE = r"(?: WHERE (.+?))?"


@lru_cache(maxsize=512)
def parse(text):
    """The method, its arguments and the literals."""
    pieces = _LITERAL.split(text)
    literals = [
        each[1:-1].replace("''", "'") if each[0] == "'" else float(each) if "." in each else int(each)
        for each in pieces[1::2]
    ]
    try:
        return *_compile("?".join(pieces[::2])), literals
    except (UnknownStatement, SyntaxError):
        raise UnknownStatement(text) from None


@cache
def table(text):
    name, body = re.fullmatch(r"CREATE TABLE (\w+) \((.*)\)", text, re.DOTALL).groups()
    parts = _split(body)
    columns = {part.split()[0]: part for part in parts if not part.startswith("PRIMARY KEY")}
    key = [column for column, part in columns.items() if "PRIMARY KEY" in part]
    serial = next((name for name, part in columns.items() if re.search("IDENTITY|AUTO_INC", part)), None)
    return Table(name, tuple(columns), tuple(key or re.findall(r"\w+", parts[-1])[2:]), serial)


@cache
def _compile(shape):
    numbers = count()
    shape = re.sub(r"\?", lambda _: f"?{next(numbers)}", re.sub(r"/\*.*?\*/ ", "", shape))
    return _plan(shape)


def _plan(shape):
    for pattern, plan in _STATEMENTS.items():
        if found := re.fullmatch(pattern, shape):
            return plan(*found.groups()) if callable(plan) else (plan, ())
    raise UnknownStatement


def _split(text):
    """At the commas that are in no brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _python(expression):
    def word(token):
        if token["table"]:
            rows = f"for r in s.beside({token['table']!r}, r) if {_python(token['where'])}"
            return (
                f"min([r[{token['least']!r}] {rows}], default=None)" if token["least"] else f"sum(1 {rows})"
            )
        if token["among"]:
            return f"in [{_python(token['among'])}]"
        if token["literal"]:
            return f"v[{token['literal']}]"
        if token[0].startswith("interval "):
            return "1"
        if token[0] in _WORDS:
            return _WORDS[token[0]]
        if (column := token["column"]) and column.islower() and column.isidentifier():
            return f"r[{column!r}]"
        raise UnknownStatement

    return " ".join(map(word, _TOKEN.finditer(expression)))


def _function(source):
    return eval(f"lambda s, r, v: {source}")


def _condition(where):
    return _function(_python(where or "TRUE"))


def _assignments(text):
    pairs = (part.split(" = ", 1) for part in _split(text))
    return _function("{" + ", ".join(f"{name!r}: {_python(value)}" for name, value in pairs) + "}")


def _lists(text):
    return _function("[" + ", ".join(f"[{_python(row[1:-1])}]" for row in _split(text)) + "]")


def _select(columns, name, where, order, limit, share):
    names = _split(columns)
    values = _function(f"[{', '.join(map(_python, names))}]")
    return "select", (name, _condition(where), names, values, order, limit and int(limit), bool(share))


def _require(condition, name, where, share):
    return "require", _select(condition, name, where, None, None, share)[1]


def _insert(name, columns, rows, otherwise, returning):
    changes = otherwise and _assignments(otherwise)
    return "insert", (name, columns and _split(columns), _lists(rows), changes, returning)


_STATEMENTS = {
    "BEGIN": "begin",
    r"SET CONSTRAINTS ALL IMMEDIATE|RESET \w+": "change_nothing",
    "COMMIT": "commit",
    "ROLLBACK": "rollback",
    r"PREPARE TRANSACTION \?0": "prepare",
    r"(COMMIT|ROLLBACK) PREPARED \?0": lambda verb: ("finish", (verb == "COMMIT",)),
    r"XA START \?0": "xa_start",
    r"XA END \?0": "xa_end",
    r"XA PREPARE \?0": "xa_prepare",
    r"XA (COMMIT|ROLLBACK) \?0": lambda verb: ("xa_finish", (verb == "COMMIT",)),
    "XA RECOVER CONVERT XID": "list_prepared",
    r"SELECT gid FROM pg_prepared_xacts WHERE database = current_database\(\)": "list_prepared",
    r"SELECT pg_terminate_backend\(pid\) FROM pg_stat_activity WHERE pid = \?0 AND .*": "kill",
    r"SELECT \?0 FROM information_schema.processlist WHERE id = \?1 AND .*": "find_session",
    r"KILL \?0": "kill",
    r"SELECT (?:@@timestamp|date_part\(\?0, clock_timestamp\(\)\))": "tell_time",
    r"SELECT indoubt_matching\(\?0, \?1\)": "matching",
    r"SELECT IF\(~\?0 \+ \(ROW_COUNT\(\) <> \?1\), @@timestamp, \?2\)": "check_row_count",
    rf"SELECT \?0 / \((.*)\)::int FROM (\w+){_WHERE}( FOR SHARE)?": _require,
    rf"SELECT ~\?0 \+ \(NOT \((.*)\)\) INTO @\w+ FROM (\w+){_WHERE}( FOR SHARE)?": _require,
    r"SELECT \* FROM (\w+)(\(.*\))": lambda name, row: ("call", (name, _lists(row), 0)),
    r"SELECT answer\.\* FROM \(VALUES (.*)\) AS asked, (\w+)\([\w,]*\) AS answer ORDER BY column1": (
        lambda rows, name: ("call", (name, _lists(rows), 1))
    ),
    rf"SELECT ((?:\([^()]*(?:\([^()]*\)[^()]*)*\)|[^()])+?) FROM (\w+){_WHERE}"
    r"(?: ORDER BY (\w+))?(?: LIMIT \?(\d+))?( FOR SHARE)?": _select,
    r"INSERT INTO (\w+)(?: \((.*?)\))? VALUES (.*?)"
    r"(?: ON (?:CONFLICT \([\w, ]+\) DO UPDATE SET|DUPLICATE KEY UPDATE) (.*))?"
    r"(?: RETURNING (\w+))?": _insert,
    rf"UPDATE (\w+) SET (.+?){_WHERE}": (
        lambda name, changes, where: ("update", (name, _condition(where), _assignments(changes)))
    ),
    rf"DELETE FROM (\w+){_WHERE}": lambda name, where: ("update", (name, _condition(where), None)),
}

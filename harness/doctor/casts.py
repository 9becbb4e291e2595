"""What to write when a value's type does not suit the column that it meets, as between two engines."""

import re
from collections.abc import Iterable
from decimal import Decimal

from coordinators.model import Engine, Params, Statement, Typed, Value
from harness.engines.table import ENGINES
from workloads.model import StoreSpec

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_COMPARED = re.compile(r"(\w+)`?\s*(?:<=>|<>|!=|=|\sIN\s*\()\s*$", re.IGNORECASE)
# Each way in which PostgreSQL names two types that do not go together.
_TWO_TYPES = re.compile(
    r"(?:is of type (.+) but expression is of type (.+)|operator does not exist: (.+) [^\w\s]+ (.+)"
    r"|must be type (.+), not type (.+)|types (.+) and (.+) cannot be matched"
    r"|cannot cast type (.+) to (.+)) \(SQLSTATE"
)
# In PostgreSQL: the value's type, the type that is wanted, and the cast.
_CASTS = (
    ("integer", "boolean", ":{0}::boolean"),
    ("bigint|numeric", "boolean", "(:{0} <> 0)"),
    ("boolean", "smallint|integer|bigint|numeric", ":{0}::int"),
    ("integer|bigint", "bit.*", ":{0}::bit(N), with the column's width as N,"),
    ("bytea", "uuid", "encode(:{0}, 'hex')::uuid"),
    ("bytea", "text|character.*", "convert_from(:{0}, 'UTF8')"),
    ("jsonb", r".*\[\]", "ARRAY(SELECT jsonb_array_elements_text(:{0}))::{1}"),
    ("integer|bigint|numeric", "money", ":{0}::money"),
    ("money", "smallint|integer|bigint|numeric|real|double precision", ":{0}::numeric"),
    (".*", "text|character.*", ":{0}::text"),
)


def fix(engine: Engine, error: str, used: Params) -> str:
    """Nothing, unless one of the values that the action used explains the error."""
    fixes = {name: text for name, value in used.items() if (text := _fix(engine, error, name, value))}
    # The error does not say which value it means, but may name its column. A flag is 0 or 1.
    likely = [name for name in fixes if re.search(rf"""column ["']{name}["']""", error)]
    likely = likely or [name for name in fixes if "boolean" in error and used[name] in (0, 1)]
    return "; or ".join(fixes[name] for name in likely or fixes)


def never_equal(store: StoreSpec, statements: Iterable[Statement], used: Params) -> tuple[str, str] | None:
    """A UUID's text compared with its 16 bytes, and the fix. To MySQL that is no error, and no match."""
    for statement in statements:
        for before, name in zip(statement.texts, statement.names, strict=False):
            column = _UUID.fullmatch(_text(used.get(name))) and _COMPARED.search(before)
            if column and _declared(store, column[1]) in ({"binary(16)"}, {"varbinary(16)"}):
                text = f":{name} is a UUID in text, which never equals the BINARY(16) column {column[1]}"
                return text, f"write UUID_TO_BIN(:{name}) in place of :{name}"
    return None


def _fix(engine: Engine, error: str, name: str, value: Value) -> str:
    if found := _TWO_TYPES.search(error):
        types, own = [each for each in found.groups() if each], _postgres_type(value)
        if own in types:
            wanted = types[types[0] == own]
            for source, target, cast in _CASTS:
                if re.fullmatch(source, own) and re.fullmatch(target, wanted):
                    return f"write {cast.format(name, wanted)} in place of :{name}"
    text = _text(value)
    storage = ENGINES[engine].storage
    for sign, pattern, advice in storage.catalogue.conversions if storage and storage.catalogue else ():
        if sign.format(name, text) in error and re.fullmatch(pattern, text):
            return advice.format(name)
    return ""


def _postgres_type(value: Value) -> str:
    match value:
        case bool():
            return "boolean"
        case int():
            return "integer" if abs(value) < 2**31 else "bigint" if abs(value) < 2**63 else "numeric"
        case float() | Decimal():
            return "numeric"
        case bytes():
            return "bytea"
        case Typed(_, kind):
            return kind
    return ""


def _text(value: Value) -> str:
    return value.text if isinstance(value, Typed) else value if isinstance(value, str) else ""


def _declared(store: StoreSpec, column: str) -> set[str]:
    """The types of the columns of this name, in any table."""
    declaration = re.compile(rf"[(,]\s*`?{column}`?\s+(\w+(?:\(\d+\))?)", re.IGNORECASE)
    tables = (each.sql for each in store.setup if each.sql[:6].upper() == "CREATE")
    return {kind.lower() for sql in tables for kind in declaration.findall(sql)}

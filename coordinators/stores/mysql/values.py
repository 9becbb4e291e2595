"""Values as MySQL sends them, and as it must be sent them."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from pymysql.constants import FIELD_TYPE

from coordinators.model import Invalid, Typed, Value
from coordinators.stores.values import Rounded, single

# Any other type stays text, or bytes if the column is binary.
READERS: dict[int, Callable[[str], Value]] = {
    **dict.fromkeys((FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.YEAR), int),
    **dict.fromkeys((FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG), int),
    FIELD_TYPE.FLOAT: lambda text: Rounded(single(text)),
    FIELD_TYPE.DOUBLE: float,
    **dict.fromkeys((FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL), Decimal),
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), lambda text: Typed(text, "timestamp")),
    FIELD_TYPE.DATE: lambda text: Typed(text, "date"),
    FIELD_TYPE.JSON: lambda text: Typed(text, "jsonb"),
}

_CENTS = re.compile(r"\d[.,]\d\d\D*$")
_DAYS = re.compile(r"(\d+) days?(?: (\d+)(:[\d:.]+))?")
_ZERO_IN_DATE = re.compile(r"\d{4}-(?:00-\d\d|\d\d-00)")

_INSERT = re.compile(r"\s*(INSERT|REPLACE)\b", re.IGNORECASE)
_UPDATE_COUNTS = re.compile(rb": \d+\D+: (\d+)\D+: [1-9]")  # matched, changed, and some warnings
UPDATE_IGNORE = re.compile(r"\bUPDATE(?:\s|/\*[^/]*+/|LOW_PRIORITY)++IGNORE\b", re.IGNORECASE)


def with_bits_read(
    description: Sequence[Sequence[Any]], row: Sequence[Any], fields: Sequence[Any] = ()
) -> list[Value]:
    """A MySQL row with each BIT as the number that it equals. `fields` tell columns from expressions."""
    values = list(row)
    for place, (name, kind, _, width, *_) in enumerate(description):
        if kind == FIELD_TYPE.BIT and (sent := values[place]) is not None:
            # A column comes as its bytes. Some expressions, such as COALESCE, come as decimal digits.
            number = int.from_bytes(sent)
            if sent.isdigit() and (len(sent) != (width + 7) // 8 or number >> width):
                number = int(sent)
            elif sent.isdigit() and fields and not fields[place].org_table:
                raise Invalid(
                    f"MySQL sent the BIT expression {name} in a form that may mean {int(sent)} or {number};"
                    f" select it as CAST(... AS UNSIGNED) AS {name}"
                )
            values[place] = number
    return values


def for_mysql(value: Value) -> Value:
    """The value in a form that MySQL reads rightly. It takes most wrong text for 0, with no error."""
    match value:
        case Typed(text, "timestamptz"):
            return re.sub(r"([+-]\d\d)$", r"\1:00", text)  # MySQL wants the zone's minutes
        case Typed(text, "date" | "timestamp") if _ZERO_IN_DATE.match(text):
            return Decimal(re.sub(r"[- :]", "", text))  # a strict server compares it only as a number
        case Typed(text, "interval") if days := _DAYS.fullmatch(text):
            return f"{24 * int(days[1]) + int(days[2] or 0)}{days[3] or ':00:00'}"
        case Typed(text, "varbit"):
            return int(text or "0", 2)
        case Typed(text, "money"):
            if not _CENTS.search(text):
                raise Invalid(f"MySQL cannot read the money {text}; select that column as COLUMN::numeric")
            sign = "-" if "-" in text or "(" in text else ""
            return Decimal(sign + re.sub(r"\D", "", text) + "e-2")
    return value


def quoted(text: str) -> str:
    """A literal that means the same under every sql_mode. A procedure leaves the driver unsure of that."""
    if "\\" in text or "\0" in text:
        return f"_utf8mb4 X'{text.encode().hex()}'"
    return "'" + text.replace("'", "''") + "'"


def matched(answer: Any, statement: str) -> int:
    """The rows that a statement took effect on.

    MySQL counts a row twice if an INSERT updates it or a REPLACE replaces it, and counts one whose
    change IGNORE has skipped.
    """
    count: int = answer.affected_rows
    if answer.warning_count and UPDATE_IGNORE.search(statement):
        counts = _UPDATE_COUNTS.search(answer.message or b"")
        return int(counts[1]) if counts else 0
    if count > 1 and _INSERT.match(statement):
        records = re.search(rb": (\d+)", answer.message or b"")  # absent for a single row
        return min(count, int(records[1]) if records else 1)
    return count

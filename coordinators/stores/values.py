"""Values whose text does not mean, to the next statement, what the column held."""

import re
import struct
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from pymysql.constants import FIELD_TYPE

from coordinators.model import Invalid, Typed, Value

_CENTS = re.compile(r"\d[.,]\d\d\D*$")
_DAYS = re.compile(r"(\d+) days?(?: (\d+)(:[\d:.]+))?")
_ZERO_IN_DATE = re.compile(r"\d{4}-(?:00-\d\d|\d\d-00)")


class Rounded(float):
    """From a MySQL FLOAT, of which the server sends only six digits."""


def single(text: str | bytes) -> float:
    """A four-byte float, widened as the servers widen it to compare: its 0.1 is not a double's 0.1."""
    widened: float = struct.unpack("f", struct.pack("f", float(text)))[0]
    return widened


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

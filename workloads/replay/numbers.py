"""A column of numbers as a spreadsheet formats them, made fit for a server. No digit is added or lost."""

import re
from decimal import Decimal

from workloads.replay.recording import BadValue, Column

_EXPONENT = r"(?:E[-+]\d\d)?"
_POINT = re.compile(rf"[-+]?(?:[0-9]+|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d+)?{_EXPONENT}")
_COMMA = re.compile(rf"[-+]?(?:[0-9]+|[1-9]\d{{0,2}}(?:[.\s']\d{{3}})+)(?:,\d+)?{_EXPONENT}")
_FIX = "save the column with a decimal point, and with nothing between thousands"


def plain_numbers(values: Column) -> Column:
    """With a decimal point, and no separator or exponent. A column that has anything but numbers is text."""
    formatted = not_point = not_comma = comma = None  # the first row of each sort
    for row, value in enumerate(values):
        if value:
            fits_point, fits_comma = _POINT.fullmatch(value), _COMMA.fullmatch(value)
            if not fits_point and not fits_comma:
                return values
            not_point = row if not_point is None and not fits_point else not_point
            not_comma = row if not_comma is None and not fits_comma else not_comma
            comma = row if comma is None and "," in value else comma
            formatted = formatted or "E" in value
    if comma is None and not formatted:
        return values
    if not_point is not None and not_comma is not None:
        raise BadValue(max(not_point, not_comma), f"has another decimal mark than the rows above; {_FIX}")
    if comma is not None and not_point is None and not_comma is None:
        raise BadValue(comma, f"may have a decimal comma, or one between thousands; {_FIX}")
    return Column(_plain(value, "." if not_point is None else ",") for value in values)


def _plain(value: str, mark: str) -> str:
    plain = re.sub(r"[,]" if mark == "." else r"[.\s']", "", value).replace(",", ".")
    return format(Decimal(plain), "f") if "E" in plain else plain

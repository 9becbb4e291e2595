"""A column of numbers or money as an export formats it, made fit for a server. No digit is added or lost."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from workloads.reading import shown
from workloads.replay.recording import BadValue, Column

_EXPONENT = r"(?:E[-+]\d\d)?"
_THOUSANDS = r"[1-9]\d{{0,2}}(?:[{}\s'\u2019]\d{{3}})+"
_LAKHS = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_POINT = re.compile(rf"(?:[0-9]+|{_THOUSANDS.format(',')}|{_LAKHS})(?:\.\d+)?{_EXPONENT}")
_COMMA = re.compile(rf"(?:[0-9]+|{_THOUSANDS.format('.')})(?:,\d+)?{_EXPONENT}")
_CODES = (
    "AED ARS AUD BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES KRW MXN MYR"
    " NGN NOK NZD PHP PKR PLN RMB RON RUB SAR SEK SGD THB TWD UAH USD VND ZAR"
)
_CURRENCY = (
    rf"[A-Z]{{0,3}}\$|[£¥\u0e3f\u20a0-\u20bf\uffe1\uffe5円元]|{_CODES.replace(' ', '|')}"
    r"|[kK]r\.?|Rs\.?|Rp|RM|Fr\.|zł|Kč|Ft|lei"
)
_SIGN = r"[-+\u2212]"
_AMOUNT = re.compile(
    rf"(?P<lead>(?:{_SIGN}|\(|\s|(?P<before>{_CURRENCY})){{0,6}}?)"
    rf"(?P<digits>\.?\d(?:[\d.,\s'\u2019]*\d)?{_EXPONENT}|-)"
    rf"(?P<tail>(?:-|\)|\s|(?P<after>{_CURRENCY})){{0,6}})"
)
_WRITTEN_WITH_A_POINT = ("$", "US$", "USD", "£", "GBP", "¥", "JPY", "₹", "INR")
_PLAIN = re.compile(r"[-+]?[0-9]*\.?[0-9]*")
_FIX = "save the column with a decimal point, and with nothing between thousands"


class _Amount(NamedTuple):
    sign: str
    digits: str  # with their marks
    currency: str


def plain_numbers(values: Column) -> Column:
    """With a decimal point, and no currency, separator or exponent.

    A column that has anything but numbers is text. If it is mostly money, only its other cells are.
    """
    if all(map(_PLAIN.fullmatch, values)):
        return values
    is_money = _is_money(values)
    not_point = not_comma = marked = None  # the first row of each sort
    formatted, currency = is_money, ""
    for row, value in enumerate(values):
        if not (amount := _amount(value)):
            if value and not is_money:
                return values
            continue
        if amount.currency and amount.currency != (currency := currency or amount.currency):
            cause = f"has another currency than the {shown(currency)} above; save the column as plain numbers"
            raise BadValue(row, cause)
        fits_point, fits_comma = _POINT.fullmatch(amount.digits), _COMMA.fullmatch(amount.digits)
        if not_point is None and not fits_point:
            not_point = row
        if not_comma is None and not fits_comma:
            not_comma = row
        if marked is None and ("," in amount.digits or (amount.currency and "." in amount.digits)):
            marked = row
        formatted = formatted or marked is not None or "E" in value or value != amount.sign + amount.digits
    if not formatted:
        return values
    if not_point is not None and not_comma is not None:
        raise BadValue(max(not_point, not_comma), f"has another decimal mark than the rows above; {_FIX}")
    if marked is not None and not_point is not_comma is None and currency not in _WRITTEN_WITH_A_POINT:
        mark = "comma" if "," in values[marked] else "point"
        raise BadValue(marked, f"may have a decimal {mark}, or one between thousands; {_FIX}")
    return Column(_plain(values, "." if not_point is None else ","))


def first_odd_row(values: Column) -> int | None:
    """In a column that is mostly plain numbers, the first row that has something else."""
    odd = [row for row, value in enumerate(values) if not _PLAIN.fullmatch(value)]
    return odd[0] if 0 < 2 * len(odd) < sum(map(bool, values)) else None


def _is_money(values: Column) -> bool:
    lead = 0  # of the cells that have a currency over those that are no number
    for value in filter(None, values):
        if not (amount := _amount(value)):
            lead -= 1
        elif amount.currency:
            lead += 1
    return lead > 0


def _amount(value: str) -> _Amount | None:
    """None for what is no number. Accountants write a loss as (1.50) or 1.50-, and nothing as $ -."""
    if not (found := _AMOUNT.fullmatch(value)):
        return None
    currency, digits = found["before"] or found["after"] or "", found["digits"]
    if value.isascii() and value.isalnum() and currency:  # a product's code, such as CAD100
        return None
    signs = re.sub(r"[^-+()]", "", f"{found['lead']}|{found['tail']}".replace("\u2212", "-"))
    is_accountants = signs == "()" or "-" in found["tail"] or digits == "-"
    if signs not in ("", "+", "-", "()") or (
        is_accountants and not currency and not re.search("[.,]", digits)
    ):
        return None
    digits = "0" if digits == "-" else re.sub(r"^\.", "0.", digits)
    if not _POINT.fullmatch(digits) and not _COMMA.fullmatch(digits):
        return None
    return _Amount("-" if signs == "()" else signs, digits, currency)


def _plain(values: Column, decimal_mark: str) -> Iterator[str]:
    for value in values:
        if amount := _amount(value):
            digits = re.sub(rf"[^-+\dE{decimal_mark}]", "", amount.digits).replace(",", ".")
            yield amount.sign + (format(Decimal(digits), "f") if "E" in digits else digits)
        else:
            yield value

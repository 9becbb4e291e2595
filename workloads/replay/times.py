"""A column of times, as milliseconds. Only their differences matter.

dateutil reads any spelling, but takes a minute for a million. So minutes and seconds are set aside, and it
reads each hour once.
"""

import re
from array import array
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from dateutil import parser

from workloads.reading import shown
from workloads.replay.recording import BadValue, Column

MAX_LENGTH = 100
MINUTE_MS = 60_000
DAY_MS = 86_400_000

_NUMBER = re.compile(r"\d+(?:[.,]\d+)?|\d\.\d{9,}[eE]\+?\d\d?", re.ASCII)
# Numbers that fall between about 1990 and 2100, with their unit: Unix time, and a spreadsheet's days.
_SCALES = (
    *((6 * 10 ** (8 + n), 42 * 10 ** (8 + n), Decimal(1000) / 10**n) for n in (0, 3, 6, 9)),
    (32_000, 74_000, Decimal(DAY_MS)),
)
_SPREADSHEET_ZERO = datetime(1899, 12, 30)
_DECIMALS_OF_A_SECOND = 5  # in a number of days

# The date, hour, minutes, seconds, fraction and the rest, of 12:00:00.5, 12.00.00.5 and 20260302T120000.5.
_REST = r"((?:[^\d:.,].*|, .*)?)"
_CLOCKS = (
    re.compile(rf"(?:(.*?)[\sT])??(\d\d?):([0-5]\d)(?::([0-5]\d|60)(?:[.,:](\d+))?)?{_REST}"),
    re.compile(rf"([^:]*\d)\s+(\d\d?)\.([0-5]\d)\.([0-5]\d)(?:[.,](\d+))?{_REST}"),
    re.compile(rf"((?:19|20)\d{{6}})[T ]?(\d\d)([0-5]\d)([0-5]\d)(?:[.,]?(\d+))?{_REST}"),
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[^\W\d]*\.?"
_DATE = re.compile(
    r"(?:[^\W\d]{3,9},? )?(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d{2,4}(?![\d.:])"
    rf"|\d\d?[ -]{_MONTH}[ ,-]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}|(?:19|20)\d\d[01]\d[0-3]\d$)"
)
_MIDNIGHT = re.compile(r"[ T](?:0?0:00(?::00(?:\.0+)?)?Z?|12:00(?::00)? ?AM)$")  # as a date's column may end
_YEAR_LAST = re.compile(r"(?<![\d/.:-])(\d\d?)([/.-]) ?(\d\d?)\2 ?\d\d")
_BEFORE_AN_OFFSET = re.compile(r"(?:GMT|UTC)(?=[-+]\d)")  # with it, dateutil turns the offset's sign round
_DEFAULTS = (datetime(2004, 1, 1), datetime(2008, 3, 3))  # a part that a text lacks differs between them

_NO_TIME = "is not a date and time, such as 2026-03-02 12:00:00.090"
_NOT_WHOLE = (
    "is not a whole date and time. A spreadsheet saves only what it shows,"
    " so give the column the format yyyy-mm-dd hh:mm:ss.000"
)


class Times(NamedTuple):
    instants_ms: Sequence[int]
    dated: bool = True
    to_the_minute: bool = False  # none has seconds


def joined(columns: Sequence[Column]) -> Column:
    """One column of times as it is, or dates and times as one. A row that lacks either is empty."""
    if len(columns) == 1:
        return columns[0]
    dates, clocks = sorted(columns, key=lambda column: not date_in(_day(next(filter(None, column), ""))))
    pairs = zip(dates, clocks, strict=True)
    return Column(f"{_day(date)} {clock}" if date and clock else "" for date, clock in pairs)


def _day(cell: str) -> str:
    """A cell of a column of dates, as a date alone."""
    if re.fullmatch(r"[3-7][0-9]{4}", cell):
        return f"{_SPREADSHEET_ZERO + timedelta(int(cell)):%Y-%m-%d}"
    return _MIDNIGHT.sub("", cell)


def date_in(text: str) -> str | None:
    """The date with which a cell begins, if it does."""
    return found[0] if (found := _DATE.match(text)) else None


def read_times(texts: Column, day_first: bool | None) -> Times:
    for row, text in enumerate(texts):
        if not 0 < len(text) <= MAX_LENGTH:
            raise BadValue(row, _NO_TIME)
    if _NUMBER.fullmatch(texts[0]):
        for low, high, unit_ms in _SCALES:
            if low <= Decimal(texts[0].replace(",", ".")) < high:
                return Times(_counted(texts, low, high, unit_ms))
    return _spelt(texts, day_first)


def _counted(texts: Column, low: int, high: int, unit_ms: Decimal) -> Sequence[int]:
    instants = array("q")
    for row, text in enumerate(texts):
        if not _NUMBER.fullmatch(text) or not low <= (number := Decimal(text.replace(",", "."))) < high:
            raise BadValue(row, f"is not a time in the unit of the first, {shown(texts[0])}")
        instants.append(round(number * unit_ms))
    if unit_ms == DAY_MS and not any(
        re.search(rf"[.,]\d{{{_DECIMALS_OF_A_SECOND}}}", text) for text in texts
    ):
        raise BadValue(0, _NOT_WHOLE)
    return instants


def _spelt(texts: Column, day_first: bool | None) -> Times:
    hours: dict[str, int] = {}  # each with the first row that has it
    firsts, past_ms = array("I"), array("I")
    has_minutes = has_seconds = False
    for row, text in enumerate(texts):
        clock = _CLOCKS[0].fullmatch(text) or _CLOCKS[1].fullmatch(text) or _CLOCKS[2].fullmatch(text)
        if clock:
            date, hour, minutes, seconds, fraction, rest = clock.groups("")
            firsts.append(hours.setdefault(f"{date} {hour}:00:00{rest}", row))
            past_ms.append(MINUTE_MS * int(minutes) + round(1000 * float(f"0{seconds}.{fraction}")))
            has_minutes, has_seconds = True, has_seconds or bool(seconds)
            continue
        if _NUMBER.fullmatch(text):
            raise BadValue(row, "is a number, but no Unix time or spreadsheet's date, so its unit is unknown")
        if text not in hours:
            _read_hour(text, row, day_first=False)  # so that a column of other things is refused at once
        firsts.append(hours.setdefault(text, row))
        past_ms.append(0)
    starts, *others = (_read_hours(hours, texts, order) for order in _orders(hours, texts, day_first))
    for other in others:
        for row in starts:
            if starts[row].ms - starts[0].ms != other[row].ms - other[0].ms:
                raise BadValue(
                    row,
                    "may have its day or its month first, and its distance from"
                    f" {shown(texts[0])} depends on which; set load.replay.day_first to true or false",
                )
    if not has_minutes:
        raise BadValue(0, _NOT_WHOLE)
    instants = array("q", (starts[first].ms + past for first, past in zip(firsts, past_ms, strict=True)))
    return Times(instants, starts[0].dated, to_the_minute=not has_seconds)


def _orders(hours: Mapping[str, int], texts: Column, given: bool | None) -> list[bool]:
    """Whether the day comes before the month: both, if nothing says."""
    shown_by: dict[bool, int] = {}
    marks = set()
    for text, row in hours.items():
        if date := _YEAR_LAST.search(text):
            marks.add(date[2])
            if (day_first := int(date[1]) > 12) == (int(date[3]) > 12):
                continue
            if given is (not day_first):
                cause = f"load.replay.day_first is {shown(given)}"
            elif (not day_first) in shown_by:
                cause = f"{shown(texts[shown_by[not day_first]])} does not"
            else:
                shown_by.setdefault(day_first, row)
                continue
            raise BadValue(row, f"has its {'day' if day_first else 'month'} first, but {cause}")
    if given is not None:
        return [given]
    return list(shown_by) or ([True] if marks <= {"."} else [True, False])


class _Hour(NamedTuple):
    ms: int
    dated: bool
    zone: str | None  # None where its offset is known; otherwise a name such as CET, or nothing


def _read_hours(hours: Mapping[str, int], texts: Column, day_first: bool) -> dict[int, _Hour]:
    starts = {}
    for text, row in hours.items():
        starts[row] = hour = _read_hour(text, row, day_first and bool(_YEAR_LAST.search(text)))
        if hour.dated != starts[0].dated:
            raise BadValue(0 if hour.dated else row, _NOT_WHOLE)
        if hour.zone != starts[0].zone:
            cause = f"may be in another time zone than {shown(texts[0])}"
            raise BadValue(row, f"{cause}; give every time an offset such as +01:00, or none")
    return starts


def _read_hour(text: str, row: int, day_first: bool) -> _Hour:
    zone = None

    def offset_s(name: str | None, known_s: int | None) -> int:
        nonlocal zone
        zone = (name or "") if known_s is None else None
        return known_s or 0

    text = _BEFORE_AN_OFFSET.sub(" ", text)
    try:
        one, other = (parser.parse(text, default=d, dayfirst=day_first, tzinfos=offset_s) for d in _DEFAULTS)
        hour = _Hour(round(1000 * one.timestamp()), one == other, zone)
    except (ValueError, ArithmeticError):
        raise BadValue(row, _NO_TIME) from None
    if not hour.dated and (":" not in text or other - one != _DEFAULTS[1] - _DEFAULTS[0]):
        raise BadValue(row, _NOT_WHOLE)
    return hour

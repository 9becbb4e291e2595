"""Some columns of a CSV file. Its header is the first line that names the time column."""

import csv
import re
import unicodedata
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from workloads.errors import InputError
from workloads.reading import MEGABYTE, fold, shown, unknown
from workloads.replay.recording import Column

MAX_ROWS = 2_000_000
MAX_FILE_BYTES = 500 * MEGABYTE
MAX_TITLE_LINES = 100
MAX_COLUMNS = 10_000
MAX_HEADER_LENGTH = 1_000_000

_SEPARATORS = "\t,;|"  # a tab first, for a file of one column: no time has one in it
# An empty row, and the rule and the count of rows that a database's client prints.
_NO_DATA = re.compile(r"[-+=\s]*|\(\d+ rows?\b.*\)\s*")
_NOT_UTF8 = "is not UTF-8 text; save the file as CSV in UTF-8"


class Cells(NamedTuple):
    lines: Sequence[int]  # where each row starts
    columns: dict[str, Column]
    first_row: dict[str, str]  # every column's cell, by folded name


def read_cells(path: Path, time: str, others: Sequence[str]) -> Cells:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is not a file")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(f"{path}: is {size:,} bytes long; the limit is {MAX_FILE_BYTES // MEGABYTE} MB")
        file = path.open(encoding="utf-8-sig", errors="surrogateescape", newline="")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from None
    with file:
        header = _find_header(path, iter(lambda: file.readline(MAX_HEADER_LENGTH + 1), ""), time)
        places = {name: _place(path, header, name) for name in dict.fromkeys([time, *others])}
        return _read_rows(path, file, header, places, time)


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def _find_header(path: Path, lines: Iterator[str], time: str) -> _Header:
    widest = list[str]()
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES + 1), 1):
        if "\0" in line:
            raise InputError(f"{path}: {_NOT_UTF8}")
        if len(line) > MAX_HEADER_LENGTH:
            cause = f"is longer than {MAX_HEADER_LENGTH:,} characters, which is the limit for a header"
            raise InputError(f"{path}: line {number}: {cause}")
        ways = list[_Header]()
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                ways.append(_Header(number, separator, names))
        for header in sorted(ways, key=lambda way: -len(way.names)):
            if (count := len(header.names)) > MAX_COLUMNS:
                raise InputError(
                    f"{path}: line {number}: has {count:,} columns; the limit is {MAX_COLUMNS:,}"
                )
            if _letters(time) in map(_letters, header.names):
                return header
            widest = max(widest, header.names, key=len)
    hint = f"; if the header is {shown(', '.join(_printable(widest)))}, choose one of those" if widest else ""
    raise InputError(f"{path}: no line near the top names the time column {shown(time)}{hint}")


def _place(path: Path, header: _Header, wanted: str) -> int:
    for form in (fold, _letters):
        match [place for place, name in enumerate(header.names) if form(name) == form(wanted)]:
            case [place]:
                return place
            case [_, *_]:
                raise InputError(f"{path}: line {header.line}: two columns are named {shown(wanted)}")
    raise InputError(f"{path}: line {header.line}: {unknown('column', wanted, _printable(header.names))}")


def _letters(name: str) -> str:
    """The same for placed_at, Placed At and placedAt."""
    return re.sub(r"[ _-]", "", fold(name))


def _printable(names: list[str]) -> list[str]:
    return [name.strip().encode(errors="replace").decode() for name in names if name.strip()]


def _read_rows(path: Path, file: Iterator[str], header: _Header, places: dict[str, int], time: str) -> Cells:
    reader = csv.reader(file, delimiter=header.separator, skipinitialspace=True, strict=True)
    lines, columns = array("I"), {name: Column() for name in places}
    wanted = [(place, columns[name].append) for name, place in places.items()]
    least, most, line = max(places.values()) + 1, len(header.names), header.line + 1
    first_row: dict[str, str] = {}
    try:
        for row in reader:
            timed = len(row) >= least and row[places[time]][:1].isdigit()
            if timed or not (row == header.names or _NO_DATA.fullmatch("".join(row))):
                if len(row) < least or "".join(row[most:]).strip():
                    raise csv.Error(_ragged(row, header))
                if len(lines) == MAX_ROWS:
                    raise csv.Error(f"is past the limit of {MAX_ROWS:,} rows")
                lines.append(line)
                first_row = first_row or {
                    fold(n): cell.strip() for n, cell in zip(header.names, row, strict=False)
                }
                for place, append in wanted:
                    if "\0" in row[place]:
                        raise csv.Error("has a NUL character, which no text in SQL can hold")
                    append(unicodedata.normalize("NFC", row[place].strip()))
            line = header.line + reader.line_num + 1
    except UnicodeEncodeError:
        raise InputError(f"{path}: line {line}: {_NOT_UTF8}") from None
    except csv.Error as error:
        cause = str(error).replace("unexpected end of data", "a quote is never closed")
        raise InputError(f"{path}: line {line}: {cause}") from None
    if not lines:
        raise InputError(f"{path}: has no rows below its header, which is line {header.line}")
    return Cells(lines, columns, first_row)


def _ragged(row: list[str], header: _Header) -> str:
    cause = (
        f"has {len(row):,} {'cell' if len(row) == 1 else 'cells'}, and the header has {len(header.names):,}"
    )
    if len(row) > len(header.names):
        return f"{cause}; a value with {shown(header.separator)} in it needs quotes"
    return cause

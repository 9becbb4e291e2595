"""Reading a user's TOML file: its text, keys, values and durations, and the wording of what is wrong."""

import difflib
import math
import re
import reprlib
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BeforeValidator, Field, PlainSerializer, TypeAdapter, ValidationError

from workloads.errors import InputError, unknown_key

Name = TypeVar("Name", bound=str)
Value = TypeVar("Value")

MEGABYTE = 1_000_000
MAX_DURATION_S = 7 * 86_400
MAX_NAME_LENGTH = 200
MAX_DEPTH = 40  # of a key, with the tables and lists around it

# The keys of these tables are the user's own names, and keep their spelling.
_TABLES_OF_NAMES = {
    *("store", "variant", "step", "transaction", "invariant"),
    *("constant_sum", "empty", "sweep", "module", "design"),
}
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]++|\\.)*+"|'[^'\n]*+')"""
# Strings, comments and words are matched whole, so that no key is looked for inside one.
_DEEP_KEY = re.compile(
    rf"(?P<deep>{_KEY_PART}(?:[ \t]*+\.[ \t]*+{_KEY_PART}){{{MAX_DEPTH}}})"
    rf"""|"{{3}}(?:[^"\\]++|\\.|"(?!""))*+"*+|'{{3}}(?:[^']++|'(?!''))*+'*+|#[^\n]*+|{_KEY_PART}""",
    re.DOTALL,
)
_TOO_DEEP = f"a key is nested past the limit of {MAX_DEPTH} levels"
_DURATION = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?) ?([^\W\d]*)")
_UNITS_S = {
    word: Decimal(size)
    for size, words in {
        "0.000001": "us μs",
        "0.001": "ms msec millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hour hours",
    }.items()
    for word in words.split()
}


def fold(name: str) -> str:
    """The form in which two names are compared: no letter case, no odd spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find(name: str, known: Iterable[Name]) -> Name | None:
    """The one of `known` that `name` means."""
    folded = fold(name)
    return next((candidate for candidate in known if fold(candidate) == folded), None)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The one of `known` that `name` most likely misspells."""
    spelling = {fold(candidate): candidate for candidate in known}
    close = difflib.get_close_matches(fold(name)[:MAX_NAME_LENGTH], spelling, n=1)
    return spelling[close[0]] if close else None


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is not known, and offer the nearest or else all that are."""
    choices, cause = list(dict.fromkeys(known)), f"unknown {what} {shown(name)}"
    if meant := nearest(name, choices):
        return f"{cause}; did you mean {shown(meant)}?"
    return f"{cause}; the choices are {', '.join(choices)}" if choices else f"{cause}; there are none"


def shown(value: object) -> str:
    """A value as an error quotes it."""
    if isinstance(value, str):
        return f'"{value}"' if len(value) <= 80 else f'"{value[:77]}..."'
    if isinstance(value, list | dict):
        return reprlib.repr(value)
    return str(value).lower()[:80]


def split_key(key: str) -> tuple[str, ...]:
    """The parts of a dotted key. A part that holds a dot is written in double quotes."""
    parts = re.findall(r'\s*"([^"]*)"\s*|([^.]+)', key)
    return tuple((quoted or bare).strip() for quoted, bare in parts) or ("",)


def join_key(parts: Iterable[str]) -> str:
    return ".".join(f'"{part}"' if "." in part else part for part in parts)


def duration_text(seconds: float) -> str:
    """Text that reads back as exactly this duration."""
    exact = Decimal(repr(float(seconds)))
    return f"{(exact * 1000).normalize():f}ms" if 0 < seconds < 1 else f"{exact.normalize():f}s"


def read_text(path: Path, max_bytes: int) -> str:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is not a file")
        if (size := path.stat().st_size) > max_bytes:
            raise InputError(f"{path}: is {size:,} bytes long; the limit is {max_bytes // MEGABYTE} MB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', error)}") from None


def read_toml(path: Path, max_bytes: int) -> dict[str, Any]:
    """The file's content, with the format's own keys in lower case."""
    text = read_text(path, max_bytes)
    try:
        document: dict[str, Any] = fold_keys(parse_toml(text), str(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid TOML: {error}{_pasted_mark(text, str(error))}") from None
    return document


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError. A key that is too deep is refused first: the parser's cost grows with its square."""
    for token in _DEEP_KEY.finditer(text):
        if token["deep"]:
            raise ValueError(f"{_TOO_DEEP} (at line {text.count(chr(10), 0, token.start()) + 1})")
    return tomllib.loads(text)


def _pasted_mark(text: str, error: str) -> str:
    """Name the character at an error's place if it only looks right, such as a curly quote."""
    if place := re.search(r"at line (\d+), column (\d+)", error):
        mark = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not mark.isascii() and not mark.isalnum():
            return f"; retype the {unicodedata.name(mark, 'character').lower()} there as plain ASCII"
    return ""


def keeps_case(path: Iterable[str]) -> bool:
    """Whether the keys of the table at this path are names that an application reads."""
    parts = [fold(part) for key in path for part in split_key(key)]
    if "store" in parts and "route" in parts[2:]:
        return "json" in parts[parts.index("route", 2) :]
    return parts[:1] == ["system"] and any(part in ("env", "json", "form", "headers") for part in parts[2:])


def fold_keys(value: Any, source: str, path: tuple[str, ...] = (), *, names: bool = False) -> Any:
    """A copy with the format's keys in lower case. `names` says that this table's keys are the user's."""
    if sum(1 + part.count(".") for part in path) > MAX_DEPTH:
        raise InputError(f"{source}: {'.'.join(path)[:40]}...: {_TOO_DEEP}")
    if isinstance(value, list | tuple):
        return [fold_keys(item, source, (*path, str(n))) for n, item in enumerate(value, 1)]
    if not isinstance(value, Mapping):
        return value
    if keeps_case(path):
        return {key: fold_keys(item, source, (*path, key)) for key, item in value.items()}
    folded: dict[str, Any] = {}
    spelling: dict[str, str] = {}
    for key, item in value.items():
        if (first := spelling.setdefault(fold(key), key)) != key:
            where = join_key((*path, key))
            raise InputError(f"{source}: {where}: differs from {shown(first)} only by letter case or spacing")
        clean = key.strip() if names else key.strip().lower()
        folded[clean] = fold_keys(item, source, (*path, clean), names=not names and clean in _TABLES_OF_NAMES)
    return folded


def locate(name_or_path: str, what: str, *, base: Path, folder: Path) -> Path:
    """The built-in file of this name in `folder`, or else the file at this path from `base`."""
    names = sorted(path.stem for path in folder.glob("*.toml"))
    if name := find(name_or_path, names):
        return folder / f"{name}.toml"
    path = base / name_or_path.strip()
    if re.fullmatch(r"[\w -]{0,100}", name_or_path) and not path.is_file():
        raise InputError(f"there is no file {path}, and {unknown(f'built-in {what}', name_or_path, names)}")
    return path


def abouts(folder: Path) -> dict[str, str]:
    """The name and the `about` line of each built-in file."""
    paths = sorted(folder.glob("*.toml"), key=lambda path: path.stem)
    return {path.stem: read_toml(path, MEGABYTE).get("about", "") for path in paths}


class Takes(Generic[Value]):
    """The values that a key takes. An error says `wanted`, unless a validator raises words of its own."""

    def __init__(self, wanted: str, *annotated: Any) -> None:
        self.wanted = wanted
        strict: Any = Annotated[*annotated, Field(strict=True)]
        self.adapter = TypeAdapter[Value](strict)
        self.write = self.adapter.dump_python


def plain(value: Any) -> Any:
    """30 for 30.0, and anything else as it is."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


@cache
def number(low: float, high: float) -> Takes[float]:
    return Takes(f"a number from {low:,} to {high:,}", float, Field(ge=low, le=high), PlainSerializer(plain))


@cache
def whole(low: int, high: int) -> Takes[int]:
    wanted = f"a whole number from {low:,} to {high:,}"
    return Takes(wanted, int, Field(ge=low, le=high), BeforeValidator(plain))


def _duration(*, zero: bool) -> Takes[float]:
    def checked(value: Any) -> float | None:
        seconds = parse_seconds(value)
        if seconds is not None and (seconds < 0 or (seconds == 0 and not zero)):
            raise ValueError("zero or more" if zero else "more than zero")
        if seconds is not None and seconds > MAX_DURATION_S:
            raise ValueError(f"at most {MAX_DURATION_S // 86_400} days")
        return seconds

    wanted = 'a duration such as "250ms", "3s" or "2m", or a number of seconds'
    return Takes(wanted, float, BeforeValidator(checked), PlainSerializer(duration_text))


DURATION, DURATION_OR_ZERO = _duration(zero=False), _duration(zero=True)
TEXT = Takes[str]("text in quotes", str)
FLAG = Takes[bool]("true or false", bool)


@dataclass(frozen=True)
class Table:
    """A table and its place in a file. Each reader checks one key; with no default, the key is required."""

    values: dict[str, Any]
    source: str
    path: tuple[str, ...] = ()

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def place(self, key: str = "") -> str:
        path = (*self.path, key) if key else self.path
        return f"{self.source}: {join_key(path)}" if path else self.source

    def error(self, key: str, cause: str) -> InputError:
        return InputError(f"{self.place(key)}: {cause}")

    def wrong(self, key: str, wanted: str) -> InputError:
        return self.error(key, f"must be {wanted}, not {shown(self.values[key])}")

    def only(self, known: Collection[str], outermost: Collection[str] = ()) -> "Table":
        """Refuse any other key. So that reading can go on to the next, each is read as the nearest known one.

        `outermost` are keys of the file itself, which TOML gives to whatever table is above them.
        """
        misplaced = "belongs to the whole file; write it above the first [table]"
        for key in [key for key in self.values if key not in known]:
            unknown_key(self.place(key), misplaced if key in outermost else unknown("key", key, known))
            value = self.values.pop(key)
            if key not in outermost and (meant := nearest(key, known)):
                self.values.setdefault(meant, value)
        return self

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self.values and default is None:
            raise self.error(key, "is missing")
        return self.values.get(key, default)

    def value(self, key: str, takes: Takes[Value], default: Value | None = None) -> Value:
        value = self.get(key, default)
        try:
            return takes.adapter.validate_python(value)
        except ValidationError as error:
            wanted = str(error.errors()[0].get("ctx", {}).get("error", takes.wanted))
        quoted = isinstance(value, str) and "number from" in wanted
        raise self.wrong(key, wanted + ", without quotes" * quoted)

    def table(self, key: str) -> "Table":
        """A table within this one, empty if absent."""
        if not isinstance(value := self.get(key, {}), dict):
            raise self.wrong(key, "a table")
        return Table(value, self.source, (*self.path, key))

    def tables(self, key: str, limit: int) -> list["Table"]:
        """An array of tables. Errors call each by its name, or else by its number."""
        items = self.get(key, [])
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise self.error(key, f"must be a list of tables; write each under [[{key}]], in double brackets")
        if len(items) > limit:
            raise self.error(key, f"has {len(items):,} entries; the limit is {limit:,}")
        labels = (str(item.get("name") or n)[:MAX_NAME_LENGTH] for n, item in enumerate(items, 1))
        return [Table(v, self.source, (*self.path, key, at)) for v, at in zip(items, labels, strict=True)]

    def named_tables(self, key: str, limit: int) -> dict[str, "Table"]:
        """An array of tables, each with a `name` of its own."""
        named: dict[str, Table] = {}
        for table in self.tables(key, limit):
            if find(name := table.name("name"), named):
                raise table.error("name", f"another {key} has this name")
            named[name] = table
        return named

    def text(self, key: str, default: str | None = None) -> str:
        return self.value(key, TEXT, default)

    def texts(self, key: str) -> list[str]:
        """A list of strings, for which one string may stand."""
        value = self.get(key)
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise self.wrong(key, "text in quotes, or a list of such")
        return items

    def name(self, key: str, default: str | None = None) -> str:
        name = " ".join(self.text(key, default).split())
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise self.wrong(key, f"1 to {MAX_NAME_LENGTH} characters long")
        return name

    def flag(self, key: str) -> bool:
        return self.value(key, FLAG, False)

    def choice(self, key: str, known: Collection[Name], default: Name | None = None) -> Name:
        return self.match(key, self.text(key, default), known, key)

    def match(self, key: str, name: str, known: Collection[Name], what: str) -> Name:
        """The one of `known` that `name`, found at `key`, means."""
        if (found := find(name, known)) is None:
            raise self.error(key, unknown(what, name, known))
        return found

    def number(self, key: str, low: float, high: float, default: float | None = None) -> float:
        return self.value(key, number(low, high), default)

    def duration_s(self, key: str, default: float | None = None, *, zero: bool = False) -> float:
        return self.value(key, DURATION_OR_ZERO if zero else DURATION, default)


def json_value(table: Table, key: str, value: Any) -> Any:
    """A value found at `key`, with TOML's dates and times as text."""
    if isinstance(value, dict):
        return {name: json_value(table, key, inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [json_value(table, key, inner) for inner in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise table.error(key, f"cannot hold {value}")
    return value if isinstance(value, str | int | float) else value.isoformat()


def parse_seconds(value: Any) -> float | None:
    """A number as it is, or a duration in seconds. None for anything else."""
    if isinstance(value, str) and (match := _DURATION.fullmatch(fold(value))):
        unit_s = _UNITS_S.get(match[2] or "s")
        return float(Decimal(match[1]) * unit_s) if unit_s else None
    return value if type(value) is int or (type(value) is float and math.isfinite(value)) else None

"""What a column's text stands for: a number, a time, or something made for one operation alone."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Context, Decimal

HOUR_S = 3600
_WITHOUT_ROUNDING_ERRORS = Context(prec=6)  # the same step of a float differs in its last digits
_NUMBER = re.compile(r"-?\d{1,40}(\.\d{1,40})?(e[-+]?\d{1,3})?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_RANDOM = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|(?=[a-z]*\d)(?=\d*[a-z])[0-9a-z]{16}", re.IGNORECASE)


def number(text: str | None) -> Decimal | None:
    return Decimal(text) if text and _NUMBER.fullmatch(text) else None


def moment_s(text: str | None) -> float | None:
    """A date or a timestamp in Unix time. One with no zone is taken as UTC."""
    if text and _DATE.match(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def is_clock(text: str | None, clock_s: float) -> bool:
    """Whether it is about the present: a timestamp in any zone, or Unix time in any unit."""
    if (at_s := moment_s(text)) is not None:
        return abs(at_s - clock_s) < 40 * HOUR_S
    count = number(text)
    return count is not None and any(abs(float(count) / 1000**n - clock_s) < HOUR_S for n in range(4))


def only_time_passed(old: str | None, new: str | None, clock_s: float) -> bool:
    """Whether a change is that of a clock. A step of whole hours, such as a longer subscription, is not."""
    old_s, new_s = moment_s(old), moment_s(new)
    if old_s is not None and new_s is not None:
        return round(new_s - old_s, 3) % HOUR_S != 0
    return old is not None and is_clock(new, clock_s)


def step(old: str | None, new: str | None) -> Decimal | None:
    """How far a number or a time has moved."""
    before, after = number(old), number(new)
    if before is not None and after is not None:
        return _WITHOUT_ROUNDING_ERRORS.plus(after - before)
    old_s, new_s = moment_s(old), moment_s(new)
    return None if old_s is None or new_s is None else Decimal(round(new_s - old_s))


def looks_random(text: str | None) -> bool:
    return bool(text and _RANDOM.search(text))


def generic(text: str | None, unique: Mapping[str, str]) -> str | None:
    """With each of its operation's unique values replaced by that value's name."""
    for name, value in unique.items():
        text = text and text.replace(value, f"${{{name}}}")
    return text

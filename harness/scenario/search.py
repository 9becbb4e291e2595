"""Checking a search: its key takes numbers or durations, and the setting is valid at both of its ends."""

from collections.abc import Callable
from typing import Any

from harness.scenario.changes import Change
from harness.scenario.model import Search, Setting
from workloads.errors import InputError
from workloads.reading import Table, duration_text, parse_seconds, shown

_NOT_SEARCHED = ("seed", "repeat", "slo")


def read_search(written: Change, source: str, setting_at: Callable[[Any], Setting]) -> Search:
    """`setting_at` reads the setting with the key at a value, and so is the judge of what the key takes."""
    table, key = Table({}, source, ("search",)), written.key
    if written.path[0] in _NOT_SEARCHED:
        raise table.error(key, "cannot be searched, since it does not change how hard a trial is")
    easy, hard = map(parse_seconds, written.value)
    if easy is None or hard is None:
        raise table.error(key, f"must be two numbers or two durations, not {shown(written.value)}")
    if easy == hard:
        raise table.error(key, "needs two different ends")
    for end in (*written.value, easy, hard):
        if not setting_at(end).slo:
            raise table.error(key, "needs an [slo]: a search finds where the objectives stop being met")

    def takes(value: Any) -> bool:
        try:
            setting_at(value)
        except InputError:
            return False
        return True

    whole = easy % 1 == hard % 1 == 0 and not takes(min(easy, hard) + 0.5)
    return Search(key, float(easy), float(hard), is_duration=takes(duration_text(easy)), is_whole=whole)

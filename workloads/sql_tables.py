"""Which tables a query reads, told from its tokens. Names are in lower case, and without their schema."""

from typing import NamedTuple

from coordinators.model import Engine
from workloads.dialects import DIALECTS
from workloads.sql_scan import Token, tokens

_SUBTRACTING = {("NOT", "IN"), ("NOT", "EXISTS"), ("LEFT", "JOIN"), ("OUTER", "JOIN")}
_AFTER_TABLES = {"SELECT", "WHERE", "GROUP", "ORDER", "HAVING", "WINDOW", "LIMIT", "SET", "RETURNING"}
_BEFORE_TABLE = {"FROM", "JOIN", "STRAIGHT_JOIN", "TABLE"}


class Reads(NamedTuple):
    """A view, or a function that gives rows, counts as a table."""

    counted: frozenset[str] = frozenset()
    subtracted: frozenset[str] = frozenset()  # after EXCEPT or the like, where a row too many does not show

    @property
    def all(self) -> frozenset[str]:
        return self.counted | self.subtracted


class _Bracket:
    def __init__(self, subtracting: bool) -> None:
        self.subtracting = self.inherited = subtracting
        self.among_tables = False


def tables_read(sql: str, engine: Engine) -> Reads:
    """Nothing, for an engine that has no SQL."""
    found = tokens(sql, DIALECTS[engine]) if engine in DIALECTS else []
    names: dict[bool, set[str]] = {False: set(), True: set()}
    brackets, words = [_Bracket(False)], ["", "", *(token.keyword for token in found)]
    for n, word in enumerate(words[2:]):
        inner, two_before = brackets[-1], (words[n], words[n + 1])
        if word == "(":
            brackets.append(_Bracket(inner.subtracting or two_before in _SUBTRACTING))
        elif word == ")" and len(brackets) > 1:
            brackets.pop()
        elif word in ("EXCEPT", "UNION"):
            inner.subtracting = inner.inherited or word == "EXCEPT"
        elif word in _AFTER_TABLES:
            inner.among_tables = False
        elif word in _BEFORE_TABLE or (word == "," and inner.among_tables):
            inner.among_tables = True
            names[inner.subtracting or "LEFT" in two_before].add(_name_at(found, n + 1))
    return Reads(frozenset(names[False] - {"", "dual"}), frozenset(names[True] - {"", "dual"}))


def _name_at(found: list[Token], at: int) -> str:
    while at < len(found) and found[at].keyword in ("(", "ONLY", "LATERAL"):
        at += 1
    while at + 2 < len(found) and found[at + 1].text == ".":
        at += 2
    return found[at].name if at < len(found) and found[at].keyword not in ("SELECT", "WITH") else ""

"""Reading a SQL server's protocol from the middle of a connection, far enough to follow its transactions.

A reader does no I/O. It is given the bytes of each side as they come, and gives them back as whole
messages, each with the statements that it runs or answers. Once it meets something that it does not
understand, it passes the rest of the connection on unread.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from coordinators.model import Tls
from coordinators.stores.tls import tls_context
from workloads.dialects import Dialect
from workloads.sql_effects import WRITING_VERBS, has_locking_clause, may_write
from workloads.sql_scan import Token, tokens

_BEFORE_NAME = ("INTO", "FROM", "ONLY", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "QUICK", "DELAYED")


class Kind(Enum):
    OTHER = auto()
    BEGIN = auto()
    LOCK = auto()  # a read that takes locks
    CALL = auto()  # of a routine, which may or may not write
    WRITE = auto()
    SAVEPOINT = auto()
    ROLLBACK_TO = auto()
    PREPARE = auto()
    COMMIT = auto()
    ROLLBACK = auto()
    COMMIT_PREPARED = auto()
    ROLLBACK_PREPARED = auto()
    END = auto()  # no statement: here the server commits, unless a transaction was begun


WORK = (Kind.OTHER, Kind.LOCK, Kind.CALL, Kind.WRITE)  # all but the control of transactions


class Meaning(NamedTuple):
    kind: Kind
    xid: str = ""  # in one spelling, and safe in a line of text
    names: frozenset[str] = frozenset()  # the tables that it writes or locks, its routines, or its savepoint
    sql: str = ""
    may_write: bool = False


@dataclass(eq=False, slots=True)
class Statement:
    """One execution. Its answer fills in the rest."""

    meaning: Meaning
    values: bytes = b""  # bound to it
    ok: bool = False
    rows: int | None = None  # None where the answer does not say
    gone: bool = False  # it was told "no such branch"


class Request(NamedTuple):
    data: bytes
    statements: Sequence[Statement] = ()
    answer: bytes = b""  # for the client, in the server's place


class Reply(NamedTuple):
    data: bytes
    answered: Sequence[Statement] = ()
    in_transaction: bool | None = None  # if the server says


class Streams(NamedTuple):
    """One side of a connection that is read."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def start_tls(self, tls: Tls) -> None:
        await self.writer.start_tls(tls_context(tls), server_hostname=tls.server_name)


class Reader(ABC):
    flush = b""  # makes the server send the answers that it has

    def __init__(self) -> None:
        self.asked_for_tls = False  # or hung up when it was not offered
        self.logged_in = False
        self.refusal = ""  # what the server said, if it turned the login down
        self.garbled = False
        self._unread = False
        self._from_client, self._from_server = bytearray(), bytearray()

    def requests(self, data: bytes) -> Iterator[Request]:
        """Each is read only when it is asked for, so answers may be read between two."""
        return self._messages(self._from_client, data, self._request_size, self._request, Request)

    def replies(self, data: bytes) -> Iterator[Reply]:
        return self._messages(self._from_server, data, self._reply_size, self._reply, Reply)

    def _messages(
        self,
        buffer: bytearray,
        data: bytes,
        size_of: Callable[[bytearray], int | None],
        read: Callable[[bytes], Any],
        unread: Callable[[bytes], Any],
    ) -> Iterator[Any]:
        buffer += data
        while buffer:
            try:
                size = len(buffer) if self._unread else size_of(buffer)
                if size is None or size > len(buffer):
                    return
                message = (unread if self._unread else read)(bytes(buffer[:size]))
            except (ValueError, IndexError):
                self._unread = self.garbled = True
                continue
            del buffer[:size]
            yield message

    @abstractmethod
    def _request_size(self, buffer: bytearray) -> int | None:
        """Of its first message. None if more bytes are needed to tell."""

    @abstractmethod
    def _reply_size(self, buffer: bytearray) -> int | None: ...

    @abstractmethod
    def _request(self, message: bytes) -> Request: ...

    @abstractmethod
    def _reply(self, message: bytes) -> Reply: ...


@dataclass(frozen=True)
class Wire:
    """An engine's protocol, and the branches that other people's coordinators prepare there."""

    scheme: str  # of a URL
    reader: Callable[[], Reader]
    meanings: Callable[[str], list[Meaning]]
    listing: str  # a query for the prepared branches
    listed: Callable[[Sequence[Any]], str]  # the xid in one of its rows
    literal: Callable[[str], str]  # an xid, as SQL
    lists_one_database: bool  # if not, only the wire shows whose a branch is
    # Given a new connection's reader, client and server: starts TLS to the server alone.
    secure: Callable[[Any, Streams, Streams, Tls], Awaitable[None]]


def as_text(data: bytes) -> str:
    """Any bytes, which `as_bytes` gives back."""
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def meanings(sql: str, dialect: Dialect, control: Callable[[list[Token]], Meaning | None]) -> list[Meaning]:
    """Of each statement. `control` knows those that only its engine has."""
    found = []
    for is_end, group in groupby(tokens(sql, dialect), lambda token: token.keyword == ";"):
        if not is_end:
            own = list(group)
            meaning = control(own) or _meaning(own)
            text = sql[own[0].start : own[-1].start + len(own[-1].text)]
            found.append(meaning._replace(sql=text, may_write=meaning.kind in WORK and may_write(own)))
    return found


def _meaning(own: list[Token]) -> Meaning:
    words = [token.keyword for token in own]
    match words:
        case ["BEGIN", *_] | ["START", "TRANSACTION", *_]:
            return Meaning(Kind.BEGIN)
        case ["COMMIT", *_]:
            return Meaning(Kind.COMMIT)
        case ["SAVEPOINT", _]:
            return Meaning(Kind.SAVEPOINT, names=frozenset([own[-1].name]))
        case ["ROLLBACK", *rest] if "TO" in rest:
            return Meaning(Kind.ROLLBACK_TO, names=frozenset([own[-1].name]))
        case ["ROLLBACK", *_]:
            return Meaning(Kind.ROLLBACK)
        case ["CALL" | "EXECUTE" | "DO", *_]:
            return Meaning(Kind.CALL, names=_names(own, [1]))
        case [first, *_] if first in WRITING_VERBS:
            return Meaning(Kind.WRITE, names=_names(own, [1]))
        case ["SELECT" | "WITH" | "(", *_]:
            return _query(own, words)
    return Meaning(Kind.OTHER)


def _query(own: list[Token], words: list[str]) -> Meaning:
    pairs = list(enumerate(pairwise([*words, ""])))
    writes = [
        n + 2
        for n, (before, word) in pairs
        if before in ("(", ")") and word in WRITING_VERBS and words[n + 2 : n + 3] != ["("]  # not replace()
    ]
    if writes:
        return Meaning(Kind.WRITE, names=_names(own, writes))
    tables = [n + 1 for n, (word, _) in pairs if word in ("FROM", "JOIN")]
    if has_locking_clause(own):
        return Meaning(Kind.LOCK, names=_names(own, tables))
    if may_write(own):
        calls = {own[n].name for n, (_, after) in pairs if after == "(" and own[n].name}
        return Meaning(Kind.CALL, names=frozenset(calls))
    return Meaning(Kind.OTHER)


def _names(own: list[Token], places: Sequence[int]) -> frozenset[str]:
    """The name at each place, without its schema."""
    names = set()
    for at in places:
        while at < len(own) and own[at].keyword in _BEFORE_NAME:
            at += 1
        while at + 2 < len(own) and own[at + 1].text == ".":
            at += 2
        names |= {token.name for token in own[at : at + 1]}
    return frozenset(names - {""})

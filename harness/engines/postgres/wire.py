"""PostgreSQL's protocol, version 3: simple queries, the extended protocol, and pipelines."""

import re
from collections import deque
from urllib.parse import quote, unquote

from coordinators.model import Tls
from coordinators.stores.postgres.driver import MATCHING
from harness.engines import wire
from harness.engines.wire import (
    Kind,
    Meaning,
    Reader,
    Reply,
    Request,
    Statement,
    Streams,
    Wire,
    as_bytes,
    as_text,
)
from workloads.dialects import DIALECTS
from workloads.sql_scan import Token

_CANCEL, _TLS, _GSS = 80877102, 80877103, 80877104
_TLS_RECORD = 0x16
_MAX_STARTUP_BYTES = 10_000
_NO_SUCH_BRANCH = b"\0C42704\0"
_LOGIN_METHODS = b"\0\0\0\x0a"
_BOUND_TO_TLS = b"SCRAM-SHA-256-PLUS\0"  # a client with no TLS of its own refuses a server that offers it
_END = Meaning(Kind.END)


def meanings(sql: str) -> list[Meaning]:
    return wire.meanings(sql, DIALECTS["postgres"], _control)


def _control(own: list[Token]) -> Meaning | None:
    words = [token.keyword for token in own[:3]]
    match words:
        case ["PREPARE", "TRANSACTION", "" | "E"]:
            return Meaning(Kind.PREPARE, _gid(own[2:]))
        case ["COMMIT", "PREPARED", _]:
            return Meaning(Kind.COMMIT_PREPARED, _gid(own[2:]))
        case ["ROLLBACK", "PREPARED", _]:
            return Meaning(Kind.ROLLBACK_PREPARED, _gid(own[2:]))
        case ["SELECT", name, "("] if name == MATCHING.upper():  # our own, round a step's statement
            return next(iter(meanings(_text(own[3:-3]))), None)
        case ["END", *_]:
            return Meaning(Kind.COMMIT)
        case ["ABORT", *_]:
            return Meaning(Kind.ROLLBACK)
        case ["COPY", *_] if any(token.keyword == "STDIN" for token in own):
            return Meaning(Kind.WRITE, names=frozenset([own[1].name]))
    return None


def _gid(literal: list[Token]) -> str:
    return _xid(_text(literal))


def _text(literal: list[Token]) -> str:
    text = literal[-1].text
    if text.startswith("$"):
        size = text.find("$", 1) + 1
        return text[size:-size]
    escape = r"\\(.)|'(')" if literal[0].keyword == "E" else "'(')()"
    return re.sub(escape, r"\1\2", text[1:-1])


def _xid(gid: str) -> str:
    return quote(as_bytes(gid), safe=":=+/")


class PostgresReader(Reader):
    flush = b"H\0\0\0\4"

    def __init__(self) -> None:
        super().__init__()
        self._started = False
        self._parsed: dict[bytes, list[Meaning]] = {}
        self._portals: dict[bytes, tuple[list[Meaning], bytes]] = {}
        self._pending: deque[Statement] = deque()  # an END for each ReadyForQuery that is due
        self._after_copy: list[Statement] | None = None  # while rows are due: what follows their end
        self._failed = False  # since the last ReadyForQuery

    def _request_size(self, buffer: bytearray) -> int | None:
        if self._started:
            return self._reply_size(buffer)
        self.asked_for_tls |= buffer[0] == _TLS_RECORD
        if len(buffer) < 4:
            return None
        if not 8 <= (size := int.from_bytes(buffer[:4])) <= _MAX_STARTUP_BYTES:
            raise ValueError("not a startup message")
        return size

    def _reply_size(self, buffer: bytearray) -> int | None:
        if len(buffer) < 5:
            return None
        if not buffer[:1].isalnum() or (size := int.from_bytes(buffer[1:5], signed=True)) < 4:
            raise ValueError("not a message")
        return 1 + size

    def _request(self, message: bytes) -> Request:
        if not self._started:
            return self._startup(message)
        statements, body = [], message[5:]
        match message[:1]:
            case b"Q":
                statements = [*map(Statement, meanings(as_text(body[:-1]))), Statement(_END)]
            case b"c" | b"f":
                statements, self._after_copy = self._after_copy or [], None
                return Request(message, statements)
            case b"S" | b"F" if self._after_copy is None:  # a Sync among the rows of a COPY gets no answer
                statements = [Statement(_END)]
            case b"P":
                name, sql, _ = body.split(b"\0", 2)
                self._parsed[name] = meanings(as_text(sql))
            case b"B":
                portal, name, values = body.split(b"\0", 2)
                self._portals[portal] = self._parsed.get(name, []), values
            case b"E" if self._pending or not self._failed:  # after an error, all is skipped up to a Sync
                parsed, values = self._portals.get(body.partition(b"\0")[0], ([], b""))
                statements = [Statement(parsed[0] if parsed else Meaning(Kind.OTHER), values)]
            case b"C":
                (self._parsed if body[:1] == b"S" else self._portals).pop(body[1:-1], None)
        self._pending += statements
        # The server waits for the rows, so a commit must not seem to have been asked for before them.
        if copies := [n + 1 for n, each in enumerate(statements) if _is_copy(each.meaning)]:
            statements, self._after_copy = statements[: copies[-1]], statements[copies[-1] :]
        return Request(message, statements)

    def _startup(self, message: bytes) -> Request:
        code = int.from_bytes(message[4:8])
        self.asked_for_tls = code == _TLS
        if code in (_TLS, _GSS):
            return Request(b"", answer=b"N")
        self._started, self._unread = True, code == _CANCEL
        return Request(message)

    def _reply(self, message: bytes) -> Reply:
        tag, body, pending = message[:1], message[5:], self._pending
        if tag == b"R" and body.startswith(_LOGIN_METHODS):
            body = body.replace(_BOUND_TO_TLS, b"")
            return Reply(tag + (4 + len(body)).to_bytes(4) + body)
        if tag == b"Z":
            if not self.logged_in:
                self.logged_in = True
                return Reply(message)
            answered = self._unanswered()
            if pending:
                answered.append(pending.popleft())
                answered[-1].ok = not self._failed
            self._failed = False
            return Reply(message, answered, body != b"I")
        if tag == b"E" and not self.logged_in:
            self.refusal = as_text(body.partition(b"\0M")[2].partition(b"\0")[0])
        if tag == b"E":
            self._failed, self._after_copy, answered = True, None, self._unanswered()
            for statement in answered[:1]:
                statement.gone = _NO_SUCH_BRANCH in body
            return Reply(message, answered)
        if tag in b"CIs" and pending and pending[0].meaning.kind is not Kind.END:
            return Reply(message, [_completed(pending.popleft(), body[:-1].split())])
        return Reply(message)

    def _unanswered(self) -> list[Statement]:
        skipped = []
        while self._pending and self._pending[0].meaning.kind is not Kind.END:
            skipped.append(self._pending.popleft())
        return skipped


def _is_copy(meaning: Meaning) -> bool:
    return meaning.kind is Kind.WRITE and meaning.sql[:4].upper() == "COPY"


def _completed(statement: Statement, tag: list[bytes]) -> Statement:
    """A commit or a prepare of a transaction that has failed is answered ROLLBACK, and with no error."""
    kind = statement.meaning.kind
    statement.ok = tag != [b"ROLLBACK"] or kind not in (Kind.COMMIT, Kind.PREPARE)
    if tag and tag[-1].isdigit() and (tag[0] != b"SELECT" or kind is Kind.LOCK):
        statement.rows = int(tag[-1])
    return statement


async def _secure(reader: PostgresReader, client: Streams, server: Streams, tls: Tls) -> None:
    server.writer.write((8).to_bytes(4) + _TLS.to_bytes(4))
    if await server.reader.readexactly(1) != b"S":
        raise ConnectionError("the server offers no TLS")
    await server.start_tls(tls)


WIRE = Wire(
    scheme="postgresql",
    reader=PostgresReader,
    meanings=meanings,
    listing="SELECT gid FROM pg_prepared_xacts WHERE database = current_database()",
    listed=lambda row: _xid(row[0]),
    literal=lambda xid: "E'{}'".format(re.sub(r"['\\]", r"\g<0>\g<0>", unquote(xid))),
    lists_one_database=True,
    secure=_secure,
)

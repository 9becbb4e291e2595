"""MySQL's protocol: text queries, several in one packet, and prepared statements."""

import re
from collections import deque
from collections.abc import Generator, Sequence
from itertools import groupby
from typing import Any

from coordinators.model import Tls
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

_FULL = 0xFFFFFF  # a packet of this length goes on in the next
_OK, _LOCAL_FILE, _EOF, _ERROR = 0x00, 0xFB, 0xFE, 0xFF
_NO_SUCH_BRANCH = 1397
_TLS_REQUEST_BYTES = 32

# Capabilities. The client is not offered those that would hide its statements.
_COMPRESS, _TLS, _NO_EOF, _NO_METADATA, _ZSTD, _ATTRIBUTES = (1 << bit for bit in (5, 11, 24, 25, 26, 27))
_HIDING = _COMPRESS | _TLS | _NO_METADATA | _ZSTD
# A session's status.
_IN_TRANSACTION, _AUTOCOMMIT, _MORE_RESULTS, _CURSOR = 0x01, 0x02, 0x08, 0x40
# Commands. Any other is answered by one packet.
_QUIT, _QUERY, _FIELDS, _CHANGE_USER = 0x01, 0x03, 0x04, 0x11
_PREPARE, _EXECUTE, _LONG_DATA, _CLOSE, _FETCH, _RESET = 0x16, 0x17, 0x18, 0x19, 0x1C, 0x1F
_BINLOG = (0x12, 0x1E)

_SET_AUTOCOMMIT = re.compile(r"SET\b.*\bautocommit\s*:?=\s*'?(\w+)", re.IGNORECASE | re.DOTALL)
_XA = {
    "START": Kind.BEGIN,
    "BEGIN": Kind.BEGIN,
    "PREPARE": Kind.PREPARE,
    "COMMIT": Kind.COMMIT_PREPARED,
    "ROLLBACK": Kind.ROLLBACK_PREPARED,
}
_AFTER_XID = ("ONE", "PHASE", "JOIN", "RESUME")
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": "\\%", "_": "\\_"}

_Packets = Generator[None, bytes, Any]
_Results = deque[list[Statement]]  # for each result that is due, the statements that it answers


def meanings(sql: str) -> list[Meaning]:
    return wire.meanings(sql, DIALECTS["mysql"], _control)


def _control(own: list[Token]) -> Meaning | None:
    if len(own) < 3 or own[0].keyword != "XA" or own[1].keyword not in _XA:
        return None
    written = (token for token in own[2:] if token.keyword not in _AFTER_XID)
    try:
        gtrid, *rest = (list(part) for comma, part in groupby(written, _is_comma) if not comma)
        form = rest[1][-1].text.lower() if rest[1:] else "1"
        number = int(form, 16 if form.startswith("0x") else 10)
        return Meaning(_XA[own[1].keyword], _xid(_bytes(gtrid), _bytes(rest[0]) if rest else b"", number))
    except ValueError:  # the server will refuse it too
        return None


def _is_comma(token: Token) -> bool:
    return token.keyword == ","


def _bytes(literal: list[Token]) -> bytes:
    text = literal[-1].text
    base, digits = (literal[0].keyword, text[1:-1]) if literal[-1].kind == "string" else (text[:2], text[2:])
    if base in ("X", "0x"):
        return bytes.fromhex(digits.zfill(len(digits) + len(digits) % 2))
    if base in ("B", "0b"):
        return int(digits, 2).to_bytes((len(digits) + 7) // 8)
    escape = re.compile(rf"\\(.)|{re.escape(text[0])}({re.escape(text[0])})", re.DOTALL)
    return as_bytes(escape.sub(lambda found: found[2] or _ESCAPES.get(found[1], found[1]), digits))


def _xid(gtrid: bytes, bqual: bytes, form: int) -> str:
    return f"X'{gtrid.hex()}',X'{bqual.hex()}',{form}"


def _listed(row: Sequence[Any]) -> str:
    form, size, _, data = row
    both = bytes.fromhex(data[2:])
    return _xid(both[:size], both[size:], form)


class MysqlReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self.offers_tls = False  # the server
        self.shift = 0  # of the login's packet numbers: 1 once the server has had a request for TLS
        self._greeted = False
        self._flags: int | None = None  # the client's capabilities
        self._autocommit = True
        self._parsed: dict[bytes, list[Meaning]] = {}  # by statement id
        self._long_data: dict[bytes, bytes] = {}
        self._pending: deque[tuple[int, _Results]] = deque()  # commands
        self._answered: list[Statement] = []
        self._in_transaction: bool | None = None
        self._server = self._conversation()
        next(self._server)

    def _request_size(self, buffer: bytearray) -> int | None:
        if self._flags is None and len(buffer) >= 4 and buffer[3] != 1:
            raise ValueError("not an answer to the greeting")
        return self._reply_size(buffer)

    def _reply_size(self, buffer: bytearray) -> int | None:
        at, size = 0, _FULL
        while size == _FULL:
            if len(buffer) < at + 4:
                return None
            size = _number(buffer[at : at + 3])
            at += 4 + size
        return at

    def _request(self, message: bytes) -> Request:
        payload = _payload(message)
        if self._flags is None:
            self._flags = _number(payload[:4])
            self.asked_for_tls = bool(self._flags & _TLS)
            if self._flags & _HIDING:
                raise ValueError("it uses what it was not offered")
            # MySQL's own library claims this one whatever it is offered, and then does not use it.
            return Request(message[:4] + (self._flags & ~_ATTRIBUTES).to_bytes(4, "little") + message[8:])
        if message[3]:  # no command: part of a login, or of a file
            return Request(_renumbered(message, self.shift))
        self.shift = 0
        command, body = payload[0], payload[1:]
        results = self._command(command, body)
        if command not in (_QUIT, _LONG_DATA, _CLOSE):
            self._pending.append((command, results))
        return Request(message, [statement for result in results for statement in result])

    def _command(self, command: int, body: bytes) -> _Results:
        id = body[:4]
        if command == _QUERY:
            return self._running(meanings(as_text(body)))
        if command == _EXECUTE:
            return self._running(self._parsed.get(id, []), body + self._long_data.pop(id, b""))
        if command == _PREPARE:  # its answer gives the id under which to keep it
            return deque([[Statement(Meaning(Kind.OTHER), body)]])
        if command in (_RESET, _CHANGE_USER):
            return deque([[Statement(Meaning(Kind.ROLLBACK))]])
        if command == _LONG_DATA:
            self._long_data[id] = self._long_data.get(id, b"") + body[6:]
        elif command == _CLOSE:
            self._parsed.pop(id, None)
        self._unread = command in _BINLOG
        return deque()

    def _running(self, parsed: list[Meaning], values: bytes = b"") -> _Results:
        results = _Results()
        for meaning in parsed:
            if setting := _SET_AUTOCOMMIT.match(meaning.sql):
                self._autocommit = setting[1].lower() not in ("0", "off", "false")
            commits_first = meaning.kind is Kind.BEGIN and not meaning.xid
            result = [Statement(Meaning(Kind.COMMIT))] * commits_first + [Statement(meaning, values)]
            results.append(result + [Statement(Meaning(Kind.END))] * self._autocommit)
        return results

    def _has(self, capability: int) -> bool:
        return bool((self._flags or 0) & capability)

    def _reply(self, message: bytes) -> Reply:
        if not self._greeted:
            self._greeted = True
            return Reply(message if message[4] == _ERROR else self._greeting(message))
        self._answered, self._in_transaction = [], None
        self._server.send(_payload(message))
        return Reply(_renumbered(message, -self.shift), self._answered, self._in_transaction)

    def _greeting(self, message: bytes) -> bytes:
        low = message.index(b"\0", 5) + 14  # after the version, the session's id and a piece of the salt
        if message[4] != 10 or len(message) < low + 7:
            raise ValueError("not a greeting")
        offered = _number(message[low : low + 2] + message[low + 5 : low + 7])
        self.offers_tls = bool(offered & _TLS)
        flags = (offered & ~(_HIDING | _ATTRIBUTES)).to_bytes(4, "little")
        self.asked_for_tls = True  # until the client goes on without it
        return message[:low] + flags[:2] + message[low + 2 : low + 5] + flags[2:] + message[low + 7 :]

    def _conversation(self) -> _Packets:
        """It is sent each packet of the server's after the greeting."""
        yield from self._login((yield), deque())
        while True:
            packet = yield
            if not self._pending:  # the server's last words
                continue
            command, results = self._pending.popleft()
            if command in (_QUERY, _EXECUTE):
                yield from self._results(packet, results)
            elif command == _PREPARE:
                yield from self._prepared(packet, results[0][0])
            elif command in (_FETCH, _FIELDS):
                yield from _rows(packet)
            elif command in (_CHANGE_USER, _RESET):
                yield from self._login(packet, results)

    def _login(self, packet: bytes, results: _Results) -> _Packets:
        while packet[0] not in (_OK, _ERROR):
            packet = yield
        self.logged_in |= packet[0] == _OK
        if packet[0] == _ERROR:
            self.refusal = as_text(packet[9:])  # after its number and its SQLSTATE
        yield from self._results(packet, results)

    def _prepared(self, packet: bytes, statement: Statement) -> _Packets:
        sql, statement.ok = as_text(statement.values), packet[0] == _OK
        self._answered.append(statement)
        if statement.ok:
            self._parsed[packet[1:5]] = meanings(sql)
            for count in (_number(packet[5:7]), _number(packet[7:9])):
                for _ in range(count + (count > 0 and not self._has(_NO_EOF))):
                    yield

    def _results(self, packet: bytes, results: _Results) -> _Packets:
        while True:
            if packet[0] == _LOCAL_FILE:
                packet = yield
            plain = packet[0] in (_OK, _ERROR)
            if not plain:
                packet = yield from self._result_set(packet)
            if packet[0] == _ERROR:
                for statement in (statement for result in results for statement in result):
                    statement.gone = _number(packet[1:3]) == _NO_SUCH_BRANCH
                    self._answered.append(statement)
                return
            rows, status = self._outcome(packet)
            last = not status & _MORE_RESULTS
            # A procedure's result sets come before the plain answer that ends it.
            while results and (last or plain or not _is_call(results[0])):
                for statement in results.popleft():
                    statement.ok, statement.rows = True, rows if plain else None
                    self._answered.append(statement)
                if not last:
                    break
            if last:
                self._in_transaction = bool(status & _IN_TRANSACTION)
                if not self._pending:
                    self._autocommit = bool(status & _AUTOCOMMIT)
                return
            packet = yield

    def _result_set(self, first: bytes) -> _Packets:
        """Returns the packet that ends it."""
        for _ in range(_length(first, 0)[0]):
            yield
        if not self._has(_NO_EOF):
            packet = yield
            if packet[0] == _ERROR or self._outcome(packet)[1] & _CURSOR:
                return packet
        return (yield from _rows((yield)))

    def _outcome(self, packet: bytes) -> tuple[int, int]:
        """The rows that were changed, and the session's status."""
        if packet[0] == _EOF and not self._has(_NO_EOF):
            return 0, _number(packet[3:5])
        rows, at = _length(packet, 1)
        _, at = _length(packet, at)
        return rows, _number(packet[at : at + 2])


def _rows(packet: bytes) -> _Packets:
    while packet[0] != _ERROR and (packet[0] != _EOF or len(packet) >= _FULL):
        packet = yield
    return packet


def _is_call(result: list[Statement]) -> bool:
    return result[0].meaning.sql[:4].upper() == "CALL"


def _renumbered(packet: bytes, by: int) -> bytes:
    return packet[:3] + bytes([packet[3] + by]) + packet[4:] if by else packet


def _payload(message: bytes) -> bytes:
    return b"".join(message[at + 4 : at + 4 + _FULL] for at in range(0, len(message), 4 + _FULL))


def _number(data: bytes | bytearray) -> int:
    return int.from_bytes(data, "little")


def _length(packet: bytes, at: int) -> tuple[int, int]:
    """A length-encoded number, and the place after it."""
    size = {0xFC: 2, 0xFD: 3, 0xFE: 8}.get(packet[at], 0)
    return (_number(packet[at + 1 : at + 1 + size]) if size else packet[at]), at + 1 + size


async def _secure(reader: MysqlReader, client: Streams, server: Streams, tls: Tls) -> None:
    """The client then logs in by the server's cache of passwords, which our own logins keep filled."""
    (greeting,) = reader.replies(await _packet(server))
    client.writer.write(greeting.data)
    if not reader.offers_tls:
        raise ConnectionError("the server offers no TLS")
    (answer,) = reader.requests(await _packet(client))
    login = (_number(answer.data[4:8]) | _TLS).to_bytes(4, "little") + answer.data[8:]
    server.writer.write(_TLS_REQUEST_BYTES.to_bytes(3, "little") + b"\1" + login[:_TLS_REQUEST_BYTES])
    await server.start_tls(tls)
    reader.shift = 1
    server.writer.write(_renumbered(answer.data[:4] + login, reader.shift))


async def _packet(side: Streams) -> bytes:
    head = await side.reader.readexactly(4)
    return head + await side.reader.readexactly(_number(head[:3]))


WIRE = Wire(
    scheme="mysql",
    reader=MysqlReader,
    meanings=meanings,
    listing="XA RECOVER CONVERT XID /* of any format */",
    listed=_listed,
    literal=str,
    lists_one_database=False,
    secure=_secure,
)

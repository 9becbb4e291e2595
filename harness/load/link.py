"""Kept-alive HTTP connections to one of our own endpoints.

Locust's HTTP clients silently send a request again when a connection closes. Here a resend can move
money twice, so only the scenario may ask for one. geventhttpclient's bare pool and parser would do, but take
a quarter more of the load generator's CPU, which a saturated machine takes from the protocols.
"""

import json
import re
import time
from contextlib import suppress
from typing import Any

from gevent import socket

from harness.load.job import NO_ANSWER, NOBODY_THERE, NOT_SENT

REFUSED_S = 0.025  # one refusal answers for every operation that waits, for this long
SILENT = "no answer in time"

_PROBE = b"GET / HTTP/1.1\r\nHost: indoubt\r\n\r\n"  # with no token, it is turned away at once
_LENGTH = re.compile(rb"\r\nContent-Length: (\d+)\r\n")


class NotSent(Exception):
    """There was no connection, so the request surely had no effect."""


class NoAnswer(Exception):
    """The request may have arrived."""


class Link:
    def __init__(self, host: str, port: int, token: str) -> None:
        self._address = host, port
        authorization = f"Authorization: Bearer {token}\r\n" * bool(token)
        self._head = (
            f"POST /operations HTTP/1.1\r\nHost: {host}:{port}\r\n{authorization}"
            "Content-Type: application/json\r\nContent-Length: "
        ).encode()
        self._idle: list[socket.socket] = []
        self._refused_until_s = 0.0
        self._heard_s = 0.0

    def post(self, body: bytes, patience_s: float | None = None) -> Any:
        """Gives up on an endpoint that is silent for `patience_s`, but never on one that is only slow."""
        if time.monotonic() < self._refused_until_s:
            raise NotSent
        try:
            return self._exchange(body, patience_s)
        except NotSent:
            self._refused_until_s = time.monotonic() + REFUSED_S
            raise

    def _exchange(self, body: bytes, patience_s: float | None) -> Any:
        connection = self._connect()
        try:
            connection.sendall(b"%s%d\r\n\r\n%s" % (self._head, len(body), body))
            while patience_s and not _speaks(connection, patience_s / 2):
                if not (self._is_alive(patience_s / 2) or _speaks(connection, 0)):
                    raise NoAnswer(SILENT)
            answer = _read(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError):
                raise NoAnswer("the connection was lost") from None
            raise
        self._idle.append(connection)
        self._heard_s = time.monotonic()
        return answer

    def _is_alive(self, wait_s: float) -> bool:
        if time.monotonic() - self._heard_s < wait_s:
            return True
        with suppress(OSError), socket.create_connection(self._address, wait_s) as probe:
            probe.sendall(_PROBE)
            if probe.recv(4096).startswith(b"HTTP/1.1 401"):
                self._heard_s = time.monotonic()
                return True
        return False

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _connect(self) -> socket.socket:
        while self._idle:
            connection = self._idle.pop()
            if _is_open(connection):
                return connection
            connection.close()
        connection = socket.socket(socket.AF_INET6 if ":" in self._address[0] else socket.AF_INET)
        try:
            connection.connect(self._address)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError):
                raise NotSent from None
            raise
        return connection


def _is_open(connection: socket.socket) -> bool:
    """An idle connection has nothing to read, unless its other end has gone."""
    connection.setblocking(False)
    try:
        connection.recv(1)
    except BlockingIOError:
        connection.setblocking(True)
        return True
    except OSError:
        pass
    return False


def _speaks(connection: socket.socket, wait_s: float) -> bool:
    connection.settimeout(wait_s)
    try:
        connection.recv(1, socket.MSG_PEEK)
    except (TimeoutError, BlockingIOError):
        return False
    finally:
        connection.settimeout(None)
    return True


def _read(connection: socket.socket) -> Any:
    received = b""
    while chunk := connection.recv(4096):
        received += chunk
        if received == NOBODY_THERE:
            raise NotSent
        head, _, body = received.partition(b"\r\n\r\n")
        if (length := _LENGTH.search(received)) and len(body) == int(length[1]):
            if head.startswith(b"HTTP/1.1 %d" % NOT_SENT):
                raise NotSent
            if head.startswith(b"HTTP/1.1 %d" % NO_ANSWER):
                raise NoAnswer(body.decode())
            if not head.startswith(b"HTTP/1.1 200"):
                raise NoAnswer(head.partition(b"\r\n")[0].decode("latin-1"))
            return json.loads(body)
    raise ConnectionResetError

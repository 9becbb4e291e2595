"""Kept-alive HTTP connections to one of our own endpoints.

Locust's HTTP clients silently send a request again when a connection closes. Here a resend can move
money twice, so only the scenario may ask for one.
"""

import json
import re
import socket
import time
from typing import Any

from harness.load.job import NOBODY_THERE

REFUSED_S = 0.025  # one refusal answers for every operation that waits, for this long

_LENGTH = re.compile(rb"\r\nContent-Length: (\d+)\r\n")


class NotSent(Exception):
    """There was no connection, so the request surely had no effect."""


class NoAnswer(Exception):
    """The request may have arrived."""


class Link:
    def __init__(self, host: str, port: int, token: str) -> None:
        self._address = host, port
        self._head = (
            f"POST /operations HTTP/1.1\r\nHost: indoubt\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nContent-Length: "
        ).encode()
        self._idle: list[socket.socket] = []
        self._refused_until_s = 0.0

    def post(self, body: bytes) -> Any:
        if time.monotonic() < self._refused_until_s:
            raise NotSent
        try:
            return self._exchange(body)
        except NotSent:
            self._refused_until_s = time.monotonic() + REFUSED_S
            raise

    def _exchange(self, body: bytes) -> Any:
        connection = self._connect()
        try:
            connection.sendall(b"%s%d\r\n\r\n%s" % (self._head, len(body), body))
            answer = _read(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError):
                raise NoAnswer("the connection was lost") from None
            raise
        self._idle.append(connection)
        return answer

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


def _read(connection: socket.socket) -> Any:
    received = b""
    while chunk := connection.recv(4096):
        received += chunk
        if received == NOBODY_THERE:
            raise NotSent
        head, _, body = received.partition(b"\r\n\r\n")
        if (length := _LENGTH.search(received)) and len(body) == int(length[1]):
            if not head.startswith(b"HTTP/1.1 200"):
                raise NoAnswer(head.partition(b"\r\n")[0].decode("latin-1"))
            return json.loads(body)
    raise ConnectionResetError

"""Kept-alive HTTP connections to one of our own endpoints, on geventhttpclient's pool and parser.

Its `HTTPClient` is not used: a failure to connect and a failure to send come out of it alike, and only
after the first is it certain that the request had no effect. Nothing here sends a request twice.
"""

import json
import time
from contextlib import suppress
from typing import Any

from gevent import socket
from geventhttpclient import HTTPParseError
from geventhttpclient.connectionpool import ConnectionPool
from geventhttpclient.response import HTTPSocketPoolResponse, HTTPSocketResponse

from harness.load.job import NOBODY_THERE

REFUSED_S = 0.025  # one refusal answers for every operation that waits, for this long
SILENT = "no answer in time"

_PROBE = b"GET / HTTP/1.1\r\nHost: indoubt\r\n\r\n"  # with no token, it is turned away at once
_NOBODY_THERE = NOBODY_THERE.decode().splitlines()[0]


class NotSent(Exception):
    """There was no connection, so the request surely had no effect."""


class NoAnswer(Exception):
    """The request may have arrived."""


class _Pool(ConnectionPool):
    """It has no limit and no timeouts: an operation never waits for another, and has its own deadline."""

    def __init__(self, host: str, port: int) -> None:
        never: Any = None
        super().__init__(host, port, host, port, 2**30, connection_timeout=never, network_timeout=never)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._addresses = [(family, socket.SOCK_STREAM, 0, "", (host, port))]

    def _resolve(self) -> Any:
        """The library would hand even a numeric address to another thread, for each connection."""
        return self._addresses

    def after_connect(self, sock: socket.socket) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _is_socket_alive(self, sock: socket.socket) -> bool:
        """The library asks `select`, and so takes every descriptor from 1024 up for dead."""
        with suppress(OSError):
            return not _speaks(sock, 0)  # an idle connection has nothing to read, unless it has ended
        return False


class Link:
    def __init__(self, host: str, port: int, token: str) -> None:
        self._address = host, port
        self._head = (
            f"POST /operations HTTP/1.1\r\nHost: indoubt\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nContent-Length: "
        ).encode()
        self._pool = _Pool(host, port)
        self._refused_until_s = 0.0
        self._heard_s = 0.0

    def post(self, body: bytes, patience_s: float | None = None) -> Any:
        """Gives up on an endpoint that is silent for `patience_s`, but never on one that is only slow."""
        if time.monotonic() < self._refused_until_s:
            raise NotSent
        try:
            response = HTTPSocketPoolResponse(self._send(body, patience_s), self._pool)
            answer = response.read()
        except (OSError, HTTPParseError):
            raise NoAnswer("the connection was lost") from None
        if response.status_code != 200:
            status = f"{response.version} {response.status_code} {response.status_message}"
            raise self._refused() if status == _NOBODY_THERE else NoAnswer(status)
        self._heard_s = time.monotonic()
        return json.loads(answer)

    def close(self) -> None:
        self._pool.close()

    def _send(self, body: bytes, patience_s: float | None) -> socket.socket:
        try:
            connection = self._pool.get_socket()
        except OSError:
            raise self._refused() from None
        try:
            connection.sendall(b"%s%d\r\n\r\n%s" % (self._head, len(body), body))
            while patience_s and not _speaks(connection, patience_s / 2):
                if not (self._is_alive(patience_s / 2) or _speaks(connection, 0)):
                    raise NoAnswer(SILENT)
        except BaseException:
            self._pool.release_socket(connection)
            raise
        return connection

    def _refused(self) -> NotSent:
        self._refused_until_s = time.monotonic() + REFUSED_S
        return NotSent()

    def _is_alive(self, wait_s: float) -> bool:
        if time.monotonic() - self._heard_s < wait_s:
            return True
        with suppress(OSError, HTTPParseError), socket.create_connection(self._address, wait_s) as probe:
            probe.sendall(_PROBE)
            if HTTPSocketResponse(probe).status_code == 401:
                self._heard_s = time.monotonic()
                return True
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

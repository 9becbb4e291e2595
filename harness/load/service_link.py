"""Requests to the user's own service, which may answer in any way that HTTP allows."""

import json
from collections.abc import Collection, Mapping, Sequence
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import Any

from gevent import socket

from coordinators.model import Outcome
from harness.load.job import NOBODY_THERE, WRONG_SHAPE
from harness.load.link import Link, NoAnswer, NotSent
from harness.scenario.secrets import scrubbed

MAX_ANSWER_BYTES = 1 << 20
MAX_REASON_LENGTH = 200
_OUTCOMES = (Outcome.COMMITTED, Outcome.REJECTED, Outcome.ABORTED, Outcome.UNKNOWN)


def service_request(transaction: str, params: Mapping[str, Any], lists: Collection[str]) -> bytes:
    """A list is JSON text already, and stays as it is, so that no decimal in it is rounded."""
    pairs = (
        f"{json.dumps(name)}: {value if name in lists else json.dumps(value)}"
        for name, value in params.items()
        if not name.startswith("#")
    )
    head = json.dumps({"id": params["op_id"], "transaction": transaction})[:-1]
    return f'{head}, "params": {{{", ".join(pairs)}}}}}'.encode()


class ServiceLink(Link):
    def __init__(self, host: str, port: int, secrets: Sequence[str]) -> None:
        super().__init__(host, port, "")
        self._secrets = secrets

    def _answer(self, connection: socket.socket) -> Any:
        """No error quotes the answer, which may hold a password."""
        with HTTPResponse(connection, method="POST") as response:
            try:
                response.begin()
                body = response.read(MAX_ANSWER_BYTES)
            except (ConnectionError, IncompleteRead):
                raise ConnectionResetError from None
            except HTTPException:
                raise NoAnswer(f"{WRONG_SHAPE}: it is not HTTP") from None
            if response.length and len(body) < MAX_ANSWER_BYTES:
                raise ConnectionResetError
            if response.will_close or not response.isclosed():
                connection.close()
        if NOBODY_THERE.startswith(f"HTTP/1.1 {response.status} {response.reason}\r\n".encode()):
            raise NotSent
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        if isinstance(answer, dict) and answer.get("outcome") in _OUTCOMES:
            words = scrubbed(str(answer.get("reason") or ""), self._secrets).split()
            reason = " ".join(words).encode(errors="replace").decode()
            return {"outcome": answer["outcome"], "reason": reason[:MAX_REASON_LENGTH]}
        cause = (
            'no "outcome" of committed, rejected or aborted' if isinstance(answer, dict) else "no JSON object"
        )
        raise NoAnswer(f"{WRONG_SHAPE}: status {response.status}, with {cause}")

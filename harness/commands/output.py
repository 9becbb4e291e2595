"""Standard streams that may stop taking text, as a pipe into `head` does."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from harness.errors import RunError


class Output:
    """After a failure it discards what it is given, so that clean-up and the report still go through.

    The failure is not left as a BrokenPipeError, which Rich and Typer both turn into status 1.
    """

    def __init__(self, stream: TextIO, *, needed: bool) -> None:
        self._stream = stream
        self._needed = needed

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._guarded():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._guarded():
            self._stream.flush()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if self._needed:
                raise RunError(f"cannot write to standard output: {error.strerror}") from None

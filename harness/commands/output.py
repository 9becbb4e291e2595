"""The standard streams. They keep users' text from acting on a terminal, and may stop taking any."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from harness.errors import OutputError

_OBEYED = re.compile("[\\x00-\\x08\\x0b-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069]")


def as_text(text: str) -> str:
    """The text with each character that a terminal would obey spelt out."""
    return _OBEYED.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class Output:
    """After a failure, as of a pipe into `head`, it discards all: clean-up and the report still go through.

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
                raise OutputError(f"cannot write to standard output: {error.strerror}") from None


class TextOutput(Output):
    """For `print`. Rich, which needs escape codes for its colours, writes to `rich_proxied_file`."""

    def __init__(self, stream: TextIO, *, needed: bool) -> None:
        super().__init__(stream, needed=needed)
        self.rich_proxied_file = Output(stream, needed=needed)

    def write(self, text: str) -> int:
        super().write(as_text(text))
        return len(text)

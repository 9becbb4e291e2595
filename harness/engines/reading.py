"""Reading a store for evidence, which is never taken as empty because it could not be read."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from coordinators.model import Failed
from harness.errors import RunError

T = TypeVar("T")

PAGE = 50_000
READ_TRIES = 5  # a pooled connection may have died with its server
PATIENCE_S = 10.0  # after which no further try or look begins


async def read_with_retries(read: Callable[[], Awaitable[T]], what: str = "the stores") -> T:
    failed_s = []
    while True:
        try:
            return await read()
        except Failed as failure:
            failed_s.append(time.monotonic())
            if len(failed_s) == READ_TRIES or failed_s[-1] - failed_s[0] > PATIENCE_S:
                raise RunError(f"could not read {what}: {failure}") from None

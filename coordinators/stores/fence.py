"""Fencing in a SQL store. The fence's row is locked from before the action reads until the commit."""

import hashlib
from collections.abc import Sequence
from typing import Any

from coordinators.model import Params
from coordinators.stores.connection import Dialect, Result
from coordinators.stores.inbox import TOKEN, Fence, Fenced

SCHEMA = ("CREATE TABLE indoubt_fence (name char(64) PRIMARY KEY, token bigint NOT NULL)",)


def begin(dialect: Dialect, fence: Fence | None) -> list[str]:
    """The statements that open a transaction."""
    if fence is None:
        return ["BEGIN"]
    name = hashlib.sha256(fence.lock.encode()).hexdigest()  # a key may have any length and any characters
    return [
        "BEGIN",
        f"INSERT INTO indoubt_fence VALUES ('{name}', {fence.token})"
        f" {dialect.on_duplicate.format('name')} token = greatest(indoubt_fence.token, {fence.token})",
        f"SELECT token FROM indoubt_fence WHERE name = '{name}'",
    ]


def passed(fence: Fence | None, opened: Sequence[Result], returned: Params) -> Params:
    """Given the results that start with those of `begin`, add the token to the columns or raise Fenced."""
    if fence is None:
        return returned
    highest: Any = opened[2].rows[0][0]
    if highest > fence.token:
        raise Fenced
    return {**returned, TOKEN: fence.token}

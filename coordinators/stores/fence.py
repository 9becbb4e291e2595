"""Fencing in a SQL store. The fence's row is locked from before the action reads until the commit."""

import hashlib
from typing import Any

from coordinators.model import Params
from coordinators.stores.connection import Dialect, Result
from coordinators.stores.inbox import TOKEN, Fence, Fenced

SCHEMA = ("CREATE TABLE indoubt_fence (name char(64) PRIMARY KEY, token bigint NOT NULL)",)


def raise_token(dialect: Dialect, fence: Fence) -> list[str]:
    """The last of these statements gives the highest token that the store has seen."""
    name = hashlib.sha256(fence.lock.encode()).hexdigest()  # a key may have any length and any characters
    upsert = (
        f"INSERT INTO indoubt_fence VALUES ('{name}', {fence.token})"
        f" {dialect.on_duplicate.format('name')} token = greatest(indoubt_fence.token, {fence.token})"
    )
    if dialect.returning:  # under PostgreSQL's serializable, a SELECT would conflict with other locks' rows
        return [f"{upsert} RETURNING token"]
    return [upsert, f"SELECT token FROM indoubt_fence WHERE name = '{name}' FOR UPDATE"]


def passed(fence: Fence, raised: Result, returned: Params) -> Params:
    """Given the last result of `raise_token`, add the token to the columns or raise Fenced."""
    highest: Any = raised.rows[0][0]
    if highest > fence.token:
        raise Fenced
    return {**returned, TOKEN: fence.token}

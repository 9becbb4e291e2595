"""Values as PostgreSQL sends them."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import psycopg

from coordinators.model import Typed, Value
from coordinators.stores.values import single


def _typed(kind: Any) -> Callable[[bytes], Value]:
    return lambda text: Typed(text.decode(), kind)


# Any other type stays the server's text, which it reads back as an untyped literal.
_READERS: dict[str, Callable[[bytes], Value]] = {
    "bool": lambda text: text == b"t",
    **dict.fromkeys(("int2", "int4", "int8"), int),
    "float4": single,
    "float8": float,
    **dict.fromkeys(("bit", "varbit"), _typed("varbit")),
    "numeric": lambda text: Decimal(text.decode()),
    "bytea": lambda text: bytes.fromhex(text[2:].decode()),
    **{
        kind: _typed(kind)
        for kind in ("date", "time", "timestamp", "timestamptz", "interval", "json", "jsonb", "money")
    },
}
READERS_BY_OID = {psycopg.postgres.types[name].oid: reader for name, reader in _READERS.items()}

"""JSON that carries every `Value` unchanged, through messages, inboxes and saga state."""

import json
from decimal import Decimal
from typing import Any

from coordinators.model import Typed


def _tag(value: object) -> dict[str, str]:
    match value:
        case Decimal():
            return {"$": "decimal", "text": str(value)}
        case bytes():
            return {"$": "bytes", "text": value.hex()}
        case Typed(text, kind):
            return {"$": kind, "text": text}
    raise TypeError(f"cannot encode {type(value).__name__}")


def _untag(table: dict[str, Any]) -> Any:
    # No parameter can be named "$", so no other table has that key.
    match table.get("$"):
        case None:
            return table
        case "decimal":
            return Decimal(table["text"])
        case "bytes":
            return bytes.fromhex(table["text"])
        case kind:
            return Typed(table["text"], kind)


dumps = json.JSONEncoder(default=_tag, separators=(",", ":"), check_circular=False).encode
_decode_tagged = json.JSONDecoder(object_hook=_untag).decode


def loads(text: str) -> Any:
    """The hook is a call for each table, and most texts have no tag."""
    return _decode_tagged(text) if '"$"' in text else json.loads(text)

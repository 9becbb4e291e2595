"""A value of each kind that a column can return."""

from decimal import Decimal

from coordinators.model import Typed

TEXT = "O'Hara \\' \\\\ \"q\" 100%s {0} :name; -- /* 日本語 مرحبا 🙂\n\t\x1a end "
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
# Name: PostgreSQL's type, MySQL's type, and a value.
COLUMNS = {
    "money": ("numeric(40, 10)", "decimal(40, 10)", Decimal("-123456789012345678901234567890.0000000010")),
    "tiny": ("numeric(40, 10)", "decimal(40, 10)", Decimal("0.0000000001")),
    "big": ("bigint", "bigint", -(2**63)),
    "ratio": ("float8", "double", 0.1 + 0.2),
    "huge": ("float8", "double", -1.7976931348623157e308),
    "id": ("uuid", "char(36)", UUID),
    "moment": ("timestamp", "datetime(6)", Typed("2024-02-29 23:59:59.123456", "timestamp")),
    "birthday": ("date", "date", Typed("1000-01-01", "date")),
    "doc": ("jsonb", "json", Typed('{"$": "é\\"\\\\", "n": [9007199254740993, null]}', "jsonb")),
    "raw": ("bytea", "blob", bytes(range(256))),
    "no_bytes": ("bytea", "varbinary(4)", b""),
    "words": ("text", "text", TEXT),
    "no_words": ("text", "varchar(4)", ""),
    "flag": ("boolean", "boolean", True),
    "absent": ("int", "int", None),
}
VALUES = {name: value for name, (_, _, value) in COLUMNS.items()}

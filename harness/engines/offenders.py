"""The rows that break an invariant: which they are, and whose."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from harness.runfolder.records import InvariantRecord
from workloads.model import Workload
from workloads.reading import fold


def cell_text(value: Any) -> str | None:
    """A value as text that is the same from every engine: 5 for 5.00 and "5", and 1 for true."""
    match value:
        case None:
            return None
        case bool():
            return str(int(value))
        case int() | float() | Decimal():
            text = format(Decimal(str(value)), "f")
            return text.rstrip("0").removesuffix(".") if "." in text else text
        case bytes() | memoryview():
            text = bytes(value).decode(errors="replace")
            return text if text.isprintable() and "\ufffd" not in text else bytes(value).hex()
        case datetime() if value.tzinfo:
            return str(value.astimezone(UTC).replace(tzinfo=None))
    return str(value)


def with_operations(
    records: Sequence[InvariantRecord], workload: Workload, clients: pa.Table
) -> list[InvariantRecord]:
    """The records, with each offending row tied to its operation, where its cells name just one."""
    owners = _owners(workload, clients) if any(record.rows for record in records) else {}
    linked = [record.model_copy(deep=True) for record in records]
    for row in (row for record in linked for row in record.rows):
        named = {owners[cell] for cell in row.cells if cell in owners}
        row.op_id = named.pop() if len(named) == 1 else None
    return linked


def _owners(workload: Workload, clients: pa.Table) -> Mapping[str | None, str]:
    """The operation that each value stands for: its id, a UUID of its own, or an order's number."""
    op_ids = clients["op_id"].to_pylist()
    group_by = workload.recording.group_by if workload.recording else None
    names = [name for name, param in workload.params.items() if _names_an_order(param, group_by)]
    found: dict[str | None, set[str]] = {op_id: {op_id} for op_id in op_ids}
    for op_id, text in zip(op_ids, clients["params"].to_pylist(), strict=True) if names else ():
        params = json.loads(text or "{}")
        for value in filter(None, map(params.get, names)):
            for spelling in (value, value.replace("-", "")):  # as a UUID in BINARY(16) is shown
                found.setdefault(spelling, set()).add(op_id)
    return {value: next(iter(own)) for value, own in found.items() if len(own) == 1}


def _names_an_order(param: Mapping[str, Any], group_by: str | None) -> bool:
    return "uuid" in param or ("column" in param and fold(param["column"]) == group_by)

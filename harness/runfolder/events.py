"""Joins the event files of a trial's processes into the history's table."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from coordinators.points import COLUMNS
from harness.runfolder.tables import EVENTS

_TYPES = {"t_ns": pa.int64(), **{name: EVENTS.field(name).type for name in COLUMNS[1:]}}


def read_events(files: Mapping[str, Path], zero_s: float) -> pa.Table:
    """`files` are by process. Events that name only an attempt get its operation's id."""
    tables = [_read(process, path, zero_s) for process, path in files.items() if path.stat().st_size]
    if not tables:
        return EVENTS.empty_table()
    events = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
    op_id, attempt = events["op_id"].chunk(0), events["attempt"].chunk(0)
    ops, attempts = op_id.indices.to_numpy().copy(), attempt.indices.to_numpy()
    named = ops != op_id.dictionary.index("").as_py()
    tried = attempts != attempt.dictionary.index("").as_py()
    owners = ops[:1].repeat(len(attempt.dictionary))
    owners[attempts[~named]] = ops[~named]
    owners[attempts[named]] = ops[named]
    ops[tried] = owners[attempts[tried]]
    filled = pa.DictionaryArray.from_arrays(ops, op_id.dictionary)
    return events.set_column(EVENTS.get_field_index("op_id"), "op_id", filled).sort_by("t_s")


def operations_of(events: pa.Table, attempts: list[str]) -> dict[str, str]:
    if not attempts:
        return {}
    rows = events.filter(pc.field("attempt").isin(attempts)).select(["attempt", "op_id"]).to_pylist()
    return {row["attempt"]: row["op_id"] for row in rows if row["op_id"]}


def _read(process: str, path: Path, zero_s: float) -> pa.Table:
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=COLUMNS),
        # A process that is killed may leave half a line.
        pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False, invalid_row_handler=lambda _: "skip"),
        pyarrow.csv.ConvertOptions(column_types=_TYPES),
    )
    since_ns = pc.subtract(table["t_ns"], round(zero_s * 1e9)).cast(pa.float64(), safe=False)
    table = table.append_column("t_s", pc.divide(since_ns, 1e9))
    table = table.append_column("process", pa.repeat(process, len(table)).dictionary_encode())
    return table.select(EVENTS.names).cast(EVENTS)

"""The columns of a trial's four Parquet files."""

import pyarrow as pa

_WORD = pa.dictionary(pa.int32(), pa.string())

CLIENTS = pa.schema(
    {
        "op_id": pa.string(),  # unique in the run
        "kind": pa.int16(),  # index into Trial.kinds
        "scheduled_s": pa.float64(),
        "sent_s": pa.float64(),  # when the generator began on it; null if it never did
        "answered_s": pa.float64(),  # the final answer, or when the client gave up; null if not recorded
        "outcome": _WORD,
        "reason": _WORD,
        "resends": pa.int16(),
        "params": pa.string(),  # a JSON object
    }
)
EVENTS = pa.schema(
    {
        "t_s": pa.float64(),
        "process": _WORD,
        "point": _WORD,
        "mark": _WORD,  # coordinators.marks.Mark
        "op_id": _WORD,  # "" where the event has none, as for every text here
        "store": _WORD,
        "step": pa.int16(),  # -1 where the event has none
        "verb": _WORD,
        "attempt": _WORD,
        "value": pa.float32(),
        "detail": _WORD,
    }
)
WITNESSES = pa.schema(
    {"store": _WORD, "op_id": pa.string(), "kind": pa.int16(), "step": pa.int16(), "verb": _WORD}
)
READS = pa.schema({"t_s": pa.float64(), "torn": pa.bool_()})
TABLES = {"clients": CLIENTS, "events": EVENTS, "witnesses": WITNESSES, "reads": READS}

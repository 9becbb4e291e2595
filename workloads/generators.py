"""Parameter generators. Each is a pure function of 64 random bits, so no draw depends on another."""

import json
import math
import zlib
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

from coordinators.model import Transaction
from workloads.latency import Latency
from workloads.reading import fold
from workloads.replay.recording import Recording

# From 64 random bits and the number of operations scheduled before this one, to a plain JSON value.
# A decimal is its text, until `Transaction.typed`. A list is its JSON text throughout.
Generator = Callable[[int, int], Any]

_MASK = 2**64 - 1
_MAX_ZIPF_TRIES = 100  # each succeeds more than nine times in ten


def random_bits(stream: int, n: int) -> int:
    """The nth 64 bits of a stream (SplitMix64)."""
    bits = (stream + (n + 1) * 0x9E3779B97F4A7C15) & _MASK
    bits = ((bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    bits = ((bits ^ (bits >> 27)) * 0x94D049BB133111EB) & _MASK
    return bits ^ (bits >> 31)


def fraction(bits: int) -> float:
    """Uniform in [0, 1)."""
    return (bits >> 11) / 2**53


def operation_id(prefix: str, seq: int) -> str:
    """Zeros at the end of the prefix are padding, which gives every id one length."""
    stem = prefix.rstrip("0")
    return stem + str(seq).zfill(len(prefix) - len(stem))


def operation_number(op_id: str) -> int:
    """The `seq` in an id whose prefix ends with a hyphen, or with a hyphen and padding."""
    return int(op_id.rpartition("-")[2])


def generator(table: Mapping[str, Any], prefix: str, recording: Recording | None = None) -> Generator:
    """The generator of one entry of `Workload.params` or `delays`. Operation ids start with `prefix`."""
    match table:
        case {"uniform": ends, "decimals": places}:
            units = generator({"uniform": [int(Fraction(str(end)) * 10**places) for end in ends]}, prefix)
            return lambda bits, before: format(Decimal(f"{units(bits, before)}e-{places}"), "f")
        case {"uniform": [low, high]}:
            return lambda bits, _: low + (bits * (high - low + 1) >> 64)
        case {"zipf": [low, high], "skew": skew}:
            rank = _Zipf(high - low + 1, skew).rank
            return lambda bits, _: low + rank(bits) - 1
        case {"choice": values}:
            return lambda bits, _: values[bits * len(values) >> 64]
        case {"chance": chance}:
            return lambda bits, _: int(fraction(bits) < chance)
        case {"recent": window}:
            # The first operation has none before it, and gets the id of number -1, which never runs.
            return lambda bits, before: operation_id(prefix, before - 1 - (bits * min(window, before) >> 64))
        case {"uuid": True}:
            return lambda bits, _: str(UUID(int=bits << 64 | random_bits(bits, 0), version=4))
        case {"each": item, "count": count}:
            return _list(item, generator({"uniform": count}, prefix), prefix)
        case {"each": item} if recording:
            return _recorded_list(item, prefix, recording)
        case {"column": name} if recording:
            folded = fold(name)
            return lambda _, before: recording.value(folded, before % len(recording))
        case {"latency": [p50_s, p99_s]}:
            latency = Latency(p50_s, p99_s)
            return lambda bits, _: round(latency.at(fraction(bits)), 6)
    raise ValueError(f"not a generator: {table}")


def delays(transaction: Transaction) -> dict[str, dict[str, Any]]:
    """The delays that vary. They are drawn and carried as parameters are, so every retry has the same."""
    return {
        step.delay_name: {"latency": step.delay_percentiles_s}
        for step in transaction.all_steps
        if step.delay_percentiles_s
    }


def _list(item: Mapping[str, Mapping[str, Any]], count: Generator, prefix: str) -> Generator:
    one = _item(item, prefix)

    def items(bits: int, before: int) -> str:
        return f"[{','.join(one(random_bits(bits, n), before) for n in range(count(bits, before)))}]"

    return items


def _recorded_list(item: Mapping[str, Mapping[str, Any]], prefix: str, recording: Recording) -> Generator:
    """An item for each of the operation's rows that has a value for it."""
    columns = {
        name: recording.columns[fold(table["column"])] for name, table in item.items() if "column" in table
    }
    one = _item(item, prefix)

    def items(bits: int, before: int) -> str:
        rows = recording.rows(before % len(recording))
        cells = ({name: column[row] or None for name, column in columns.items()} for row in rows)
        filled = enumerate(each for each in cells if any(each.values()))
        return f"[{','.join(one(random_bits(bits, n), before, each) for n, each in filled)}]"

    return items


def _item(item: Mapping[str, Mapping[str, Any]], prefix: str) -> Callable[..., str]:
    """What draws one item, as JSON. Each name has its own stream, so changing one leaves the others."""
    drawn = {
        name: (zlib.crc32(name.encode()), generator(table, prefix))
        for name, table in item.items()
        if "column" not in table
    }
    # A decimal's text is a JSON number as it stands, with all its digits.
    fields = [(name, _json(name), str if "decimals" in table else _json) for name, table in item.items()]

    def one(bits: int, before: int, cells: Mapping[str, str | None] = {}) -> str:
        values = {name: draw(random_bits(bits, stream), before) for name, (stream, draw) in drawn.items()}
        values.update(cells)
        return f"{{{','.join(f'{key}:{write(values[name])}' for name, key, write in fields)}}}"

    return one


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


class _Zipf:
    """Ranks from 1 to `count`, with probability proportional to rank ** -skew.

    Rejection-inversion (Hörmann and Derflinger, 1996) is exact and keeps no table: invert the area under
    the continuous curve, and keep the point if it falls in the part of its rank's strip that has the
    rank's own weight.
    """

    def __init__(self, count: int, skew: float) -> None:
        self._count = count
        self._skew = skew
        self._power = 1 - skew
        self._low = self._area(1.5) - 1
        self._span = self._area(count + 0.5) - self._low
        self._sure = 2 - self._inverse(self._area(2.5) - 2**-skew)  # this near a rank, no test is needed

    def _area(self, x: float) -> float:
        return math.expm1(self._power * math.log(x)) / self._power if self._power else math.log(x)

    def _inverse(self, area: float) -> float:
        if not self._power:
            return math.exp(area)
        return math.exp(math.log1p(max(area * self._power, -1 + 2**-53)) / self._power)

    def rank(self, bits: int) -> int:
        for _ in range(_MAX_ZIPF_TRIES):
            area = self._low + fraction(bits) * self._span
            x = self._inverse(area)
            rank = min(max(int(x + 0.5), 1), self._count)
            if rank - x <= self._sure or area >= self._area(rank + 0.5) - rank**-self._skew:
                break
            bits = random_bits(bits, 0)
        return rank

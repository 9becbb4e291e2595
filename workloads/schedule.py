"""Which operation arrives when: a pure function of the workload and the seed, the same for every protocol.

Times, kinds and each parameter have separate random streams, so a sweep over one of them leaves the
others as they were. Operation n takes its columns from row n of the workload's recording, which starts
again when it runs out.
"""

import hashlib
import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate
from string import Formatter
from typing import Any, NamedTuple

from workloads.errors import InputError
from workloads.generators import Generator, delays, fraction, generator, operation_id, random_bits
from workloads.model import Kind, Workload
from workloads.reading import fold


class Arrival(NamedTuple):
    seq: int
    at_s: float
    kind: int
    params: dict[str, Any]  # plain JSON values; op_id is among them


class _Mix:
    """Draws from some of a workload's kinds."""

    def __init__(self, workload: Workload, seed: int, prefix: str, *, bystander: bool) -> None:
        kinds = [kind for kind in workload.kinds if kind.bystander == bystander and kind.weight > 0]
        self.weight = math.fsum(kind.weight for kind in kinds)
        self._prefix = prefix
        self._stream = _stream(seed, "kind")
        self._bounds = list(accumulate(kind.weight / self.weight for kind in kinds[:-1]))
        self._kinds = [
            (
                kind.transaction.index,
                [
                    (name, _stream(seed, f"param {name}"), _generator(workload, table, prefix))
                    for name, table in _drawn(workload, kind).items()
                ],
            )
            for kind in kinds
        ]

    def at(self, seq: int, before: int) -> tuple[int, dict[str, Any]]:
        kind, drawn = self._kinds[bisect_right(self._bounds, fraction(random_bits(self._stream, seq)))]
        params = {name: draw(random_bits(stream, seq), before) for name, stream, draw in drawn}
        params["op_id"] = operation_id(self._prefix, seq)
        return kind, params


class Draw:
    """The protocol's operations by number, without their times. It never gives a bystander."""

    def __init__(self, workload: Workload, seed: int, prefix: str) -> None:
        self._mix = _Mix(workload, seed, prefix, bystander=False)

    def at(self, seq: int) -> tuple[int, dict[str, Any]]:
        """The kind and parameters that `arrivals` gives the same operation."""
        return self._mix.at(seq, seq)


def arrivals(
    workload: Workload, *, seed: int, rate_per_s: float, seconds: float, prefix: str
) -> Iterator[Arrival]:
    """Every arrival in time order, at random."""
    times = _times(_stream(seed, "time"), range(round(rate_per_s * seconds)), seconds)
    return _arrivals(workload, seed, prefix, times, rate_per_s * seconds, seconds)


def replayed(
    workload: Workload, *, seed: int, speed: float, seconds: float, prefix: str
) -> Iterator[Arrival]:
    """Every arrival in time order, at the times of the workload's recording. Bystanders come at random."""
    recording = workload.recording
    assert recording
    count = recording.rows_before(seconds, speed)
    times = ((recording.at_s(row, speed), row) for row in range(count))
    return _arrivals(workload, seed, prefix, times, count, min(seconds, recording.at_s(-1, speed) or seconds))


def _arrivals(
    workload: Workload, seed: int, prefix: str, times: Iterator[tuple[float, int]], due: float, seconds: float
) -> Iterator[Arrival]:
    """The protocol's operations are numbered from 0, and bystanders after the last of them.

    So adding bystanders changes nothing that the protocol is asked to do.
    """
    operations = _Mix(workload, seed, prefix, bystander=False)
    bystanders = _Mix(workload, seed, prefix, bystander=True)
    count, extra = round(due), round(due * bystanders.weight / operations.weight)
    before = 0
    for at_s, seq in heapq.merge(
        times, _times(_stream(seed, "bystander time"), range(count, count + extra), seconds)
    ):
        yield Arrival(seq, at_s, *(operations if seq < count else bystanders).at(seq, before))
        before += seq < count


def _times(stream: int, seqs: range, seconds: float) -> Iterator[tuple[float, int]]:
    """A Poisson process with a known count is a sorted uniform sample; this draws one already in order."""
    left = 1.0
    last_s = math.nextafter(seconds, 0)
    for n, seq in enumerate(seqs):
        left *= (1 - fraction(random_bits(stream, n))) ** (1 / (len(seqs) - n))
        yield min(seconds * (1 - left), last_s), seq


def _stream(seed: int, purpose: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed} {purpose}".encode(), digest_size=8).digest())


def _drawn(workload: Workload, kind: Kind) -> dict[str, Mapping[str, Any]]:
    used = used_names(kind)
    return {**{name: t for name, t in workload.params.items() if name in used}, **delays(kind.transaction)}


def _generator(workload: Workload, table: Mapping[str, Any], prefix: str) -> Generator:
    if "column" not in table:
        return generator(table, prefix)
    if not workload.recording:
        raise InputError(f"{workload.source}: takes columns from a file, and none is replayed")
    column = workload.recording.columns[fold(table["column"])]
    return lambda _, before: column[before % len(column)] or None


def used_names(kind: Kind) -> set[str]:
    actions = [action for step in kind.transaction.all_steps for action in (step.do, step.undo, step.confirm)]
    in_sql = {name for action in actions if action for sql in action.statements for name in sql.names}
    in_programs = {name for action in actions if action and action.program for name in action.program.names}
    in_keys = {name for key in kind.keys.values() for _, name, _, _ in Formatter().parse(key) if name}
    lists = {action.for_each.name for action in actions if action and action.for_each}
    return in_sql | in_programs | in_keys | lists

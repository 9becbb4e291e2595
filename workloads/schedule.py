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

from workloads.conditions import Values, requirements
from workloads.generators import delays, fraction, generator, operation_id, random_bits
from workloads.model import Kind, Workload

_MAX_REDRAWS = 300
_FAR = 2**31  # past the end of any recording


class Arrival(NamedTuple):
    seq: int
    at_s: float
    kind: int
    params: dict[str, Any]  # plain JSON values; op_id is among them


class _Mix:
    """Draws from some of a workload's kinds: by weight, among those whose `when` takes the operation."""

    def __init__(self, workload: Workload, seed: int, prefix: str, *, bystander: bool) -> None:
        self._kinds = [kind for kind in workload.kinds if kind.bystander == bystander and kind.weight > 0]
        self._prefix = prefix
        self._stream = _stream(seed, "kind")
        self._conditions = list(dict.fromkeys(each for kind in self._kinds for each in kind.when.conditions))
        deciding = requirements(self._conditions)
        self._takes_rows = any("column" in workload.params[name] for name in deciding)
        self._eligible: dict[tuple[bool, ...], tuple[list[Kind], list[float]]] = {}
        tables = {kind.transaction.index: _drawn(workload, kind) for kind in self._kinds}
        self._names = {index: list(own) for index, own in tables.items()}
        self._generators = {
            (index, name): (_stream(seed, f"param {name}"), generator(table, prefix, workload.recording))
            for index, own in tables.items()
            for name, table in own.items()
        }
        self._deciders = {name: each for (_, name), each in self._generators.items() if name in deciding}

    def at(self, seq: int, before: int) -> tuple[int, dict[str, Any]]:
        draw, row, values = self._fitting(seq, before)
        kinds, bounds = self._among(values)
        index = kinds[bisect_right(bounds, fraction(random_bits(self._stream, seq)))].transaction.index
        params = {}
        for name in self._names[index]:
            stream, value = self._generators[index, name]
            params[name] = values[name] if name in values else value(random_bits(stream, draw), row)
        params["op_id"] = operation_id(self._prefix, seq)
        return index, params

    def _fitting(self, seq: int, before: int) -> tuple[int, int, Values]:
        """The number of a draw that some kind takes, its place in the recording, and its deciding values.

        That is the operation's own, unless some branches were left out, as a rehearsal leaves them.
        """
        draw, row = seq, before
        for attempt in range(_MAX_REDRAWS):
            values = {
                name: value(random_bits(stream, draw), row)
                for name, (stream, value) in self._deciders.items()
            }
            if self._among(values)[0]:
                return draw, row, values
            draw = random_bits(self._stream + seq, attempt)
            row = draw % _FAR if self._takes_rows else before
        example = self._kinds[seq % len(self._kinds)].when.example
        assert example
        return seq, before if example.operation is None else example.operation, example.values

    def _among(self, values: Values) -> tuple[list[Kind], list[float]]:
        """The kinds that take these values, and the bounds between their shares."""
        outcome = tuple(condition.holds(values) for condition in self._conditions)
        if outcome not in self._eligible:
            kinds = [kind for kind in self._kinds if kind.when.takes(values)]
            weight = math.fsum(kind.weight for kind in kinds)
            self._eligible[outcome] = kinds, list(accumulate(kind.weight / weight for kind in kinds[:-1]))
        return self._eligible[outcome]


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
    count = recording.count_before(seconds, speed)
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
    count, extra = round(due), round(due * workload.bystanders_per_operation)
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


def used_names(kind: Kind) -> set[str]:
    actions = [action for step in kind.transaction.all_steps for action in (step.do, step.undo, step.confirm)]
    in_sql = {name for action in actions if action for sql in action.statements for name in sql.names}
    in_programs = {name for action in actions if action and action.program for name in action.program.names}
    in_keys = {name for key in kind.keys.values() for _, name, _, _ in Formatter().parse(key) if name}
    lists = {action.for_each.name for action in actions if action and action.for_each}
    return in_sql | in_programs | in_keys | lists | kind.given | set(requirements(kind.when.conditions))

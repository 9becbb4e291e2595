"""What a trial's processes recorded about their attempts, read from files that may be damaged.

A file can lose its last lines and show no sign of it. So a record proves that something happened,
and the lack of one proves nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from coordinators.marks import Mark
from coordinators.model import Verb
from coordinators.points import COLUMNS
from harness.runfolder.history import open_table

_WANTED = ("mark", "op_id", "attempt", "store", "verb")


@dataclass
class Trail:
    op_ids: dict[str, str] = field(default_factory=dict)  # by attempt
    prepared: dict[str, set[str]] = field(default_factory=dict)  # by attempt, the stores that said yes
    commits_sent: set[str] = field(default_factory=set)
    rollbacks_sent: set[str] = field(default_factory=set)
    answers: dict[str, bool] = field(default_factory=dict)  # whether an API store took the attempt's call
    confirmed: set[str] = field(default_factory=set)  # the attempts whose confirm an API store took
    damage: list[str] = field(default_factory=list)


def read_trail(folder: Path) -> Trail:
    trail, called = Trail(), set[str]()
    for mark, op_id, attempt, store, verb in _records(folder, trail.damage):
        if attempt and op_id:
            trail.op_ids[attempt] = op_id
        if mark == Mark.PREPARED:
            trail.prepared.setdefault(attempt, set()).add(store)
        elif mark == Mark.COMMIT_SENT:
            trail.commits_sent.add(attempt)
        elif mark == Mark.ROLLBACK_SENT:
            trail.rollbacks_sent.add(attempt)
        elif attempt and mark == Mark.APPLY_SENT:  # any refusal before this was a branch's
            called.add(attempt)
        elif attempt and (mark, verb) == (Mark.APPLIED, Verb.CONFIRM):
            trail.confirmed.add(attempt)
        elif attempt and (mark == Mark.APPLIED or (mark == Mark.REFUSED and attempt in called)):
            # A confirm's answer comes after its step's.
            trail.answers.setdefault(attempt, mark == Mark.APPLIED)
    return trail


def _records(folder: Path, damage: list[str]) -> Iterator[tuple[str, ...]]:
    events, saved = folder / "events", folder / "events.parquet"
    if saved.exists() or (folder / "trial.json").exists():
        try:
            for batch in open_table(folder, "events").iter_batches(columns=list(_WANTED)):
                yield from zip(*(batch[name].to_pylist() for name in _WANTED), strict=True)
        except (OSError, ValueError, pa.ArrowException) as error:
            damage.append(f"{saved} cannot be read: {error}")
        if not events.exists():
            return
    names = {log.stem for log in folder.glob("logs/coordinator*.log")} | {"coordinator"}
    for name in sorted(names):
        paths = list(events.glob(f"*-{name}.tsv"))
        if not paths:
            damage.append(f"{events}/*-{name}.tsv is missing")
        for path in paths:
            yield from _lines(path, damage)


def _lines(path: Path, damage: list[str]) -> Iterator[tuple[str, ...]]:
    places, whole, broken = [COLUMNS.index(name) for name in _WANTED], 0, 0
    try:
        with path.open(encoding="utf-8", errors="replace", newline="\n") as file:
            for line in file:
                if len(fields := line.split("\t")) == len(COLUMNS):
                    whole += 1
                    yield tuple(fields[place] for place in places)
                else:
                    broken += 1
    except OSError as error:
        damage.append(f"{path} cannot be read: {error.strerror}")
        return
    if broken or not whole:
        damage.append(f"{path} is {'damaged or cut short' if broken else 'empty'}")

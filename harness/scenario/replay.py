"""The table load.replay: reading it, and writing it again."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.scenario.keys import MAX_RATE_PER_S
from harness.scenario.model import Load, Setting
from workloads.errors import one_error
from workloads.model import Workload
from workloads.reading import MAX_DURATION_S, Table, duration_text, fold, plain, shown, split_key
from workloads.replay.loader import columns_of, load_recording, with_recording
from workloads.replay.recording import Recording

SPEEDS = (0.001, 1_000_000)
FILE = ("load", "replay", "file")

_KEYS = ("file", "time", "speed", "day_first", "cycle", "group_by")


class Recordings:
    """The files that a scenario replays, each read once however many settings use it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[object, Recording] = {}
        self._workloads: dict[object, Workload] = {}

    def path(self, written: str) -> Path:
        return self._folder / written.strip()

    def attach(self, load: Table, workload: Workload) -> Workload:
        """The workload with the rows that it takes, if any. The caller keeps `workload` alive."""
        if not isinstance(load.get("replay", {}), dict):
            raise load.wrong("replay", 'a table, such as { file = "orders.csv", time = "placed_at" }')
        table = load.table("replay").only(_KEYS)
        _check_columns(load, workload)
        if not table.values:
            return workload
        day_first = table.flag("day_first") if "day_first" in table else None
        group_by = fold(table.name("group_by")) if "group_by" in table else None
        key = self.path(table.text("file")), _time(table), columns_of(workload), day_first, group_by
        with one_error(lambda error: f"{table.place('file')}: {error}"):
            if key not in self._read:
                self._read[key] = load_recording(*key)
            if (id(workload), key) not in self._workloads:
                self._workloads[id(workload), key] = with_recording(workload, self._read[key])
        return self._workloads[id(workload), key]


def _check_columns(load: Table, workload: Workload) -> None:
    replay = load.table("replay")
    for name, param in workload.params.items():
        of_items = [item["column"] for item in param.get("each", {}).values() if "column" in item]
        if not replay.values and (column := param.get("column") or next(iter(of_items), None)):
            cause = f"the workload's params.{name} takes the column {shown(column)} of a file"
            raise load.error("replay", f"is missing, and {cause}")
        if of_items and "group_by" not in replay:
            cause = f"the items of params.{name} are rows; name the column that an operation's rows share"
            raise replay.error("group_by", f"is missing, and {cause}")


def _time(replay: Table) -> tuple[str, ...]:
    names = tuple(map(fold, replay.texts("time")))
    if len(names) not in (1, 2) or len(set(names)) < len(names) or not all(names):
        raise replay.wrong("time", 'the name of a column, or of two, as in ["day", "time"]')
    return names


def is_timed(load: Table) -> bool:
    """Whether a file's times are the arrivals."""
    return bool(load.table("replay").values) and not load.table("replay").flag("cycle")


def timed_load(table: Table, load: Load, recording: Recording) -> Load:
    replay, name = table.table("replay"), recording.source.name
    speed = replay.number("speed", *SPEEDS, 1)
    warmup_s, duration_s = load.warmup_s if "warmup" in table else 0.0, load.duration_s
    length_s = (round(recording.offsets_ms[-1] / speed) + 1) / 1000  # so that the last row is within it
    lasts = f"{name} lasts {duration_text(length_s)} at speed {plain(speed)}"
    if "change" in table:
        raise table.error("change", "a replay has no rate to change")
    if "duration" not in table:
        if not recording.offsets_ms[-1]:
            raise replay.error(
                "time", f"every row of {name} has the same time; give load.duration to send them at once"
            )
        if length_s > MAX_DURATION_S:
            cause = f"{lasts}, and the limit is {MAX_DURATION_S // 86_400} days"
            raise replay.error("", f"{cause}; look for a stray date, raise speed, or give load.duration")
        duration_s = round(length_s - warmup_s, 6)
    rows = recording.count_before(warmup_s + duration_s, speed) - recording.count_before(warmup_s, speed)
    if rows <= 0:
        raise table.error("warmup", f"no row falls in the time that is measured after it; {lasts}")
    if rows > MAX_RATE_PER_S * duration_s:
        raise replay.error("speed", f"gives over {MAX_RATE_PER_S:,} operations a second, which is the limit")
    return replace(load, rate_per_s=rows / duration_s, warmup_s=warmup_s, duration_s=duration_s, speed=speed)


def file_keys(recording: Recording, file: str) -> dict[str, Any]:
    """The keys that read this recording from `file`."""
    time = recording.time[0] if len(recording.time) == 1 else list(recording.time)
    keys = {"file": file, "time": time, "day_first": recording.day_first, "group_by": recording.group_by}
    return {key: value for key, value in keys.items() if value is not None}


def replay_keys(setting: Setting) -> dict[str, Any]:
    """Dotted. A key that the replay takes the place of is None."""
    if not (recording := setting.workload.recording):
        return {}
    speed = setting.load.speed
    keys = file_keys(recording, str(recording.source)) | (
        {"speed": plain(speed)} if speed else {"cycle": True}
    )
    return {f"load.replay.{key}": value for key, value in keys.items()} | (
        {"load.rate": None} if speed else {}
    )


def with_files(value: Any, moved: Callable[[str], str], path: tuple[str, ...] = ()) -> Any:
    """A scenario's document with each replayed file elsewhere, in its cases and sweeps too."""
    if isinstance(value, list):
        return [with_files(item, moved, path) for item in value]
    if isinstance(value, dict):
        within = {key: () if key in ("case", "sweep") else tuple(map(fold, split_key(key))) for key in value}
        return {key: with_files(inner, moved, path + within[key]) for key, inner in value.items()}
    return moved(value) if path == FILE and isinstance(value, str) else value

"""One [[fault]] table: reading it, checking that it can happen, and writing it again."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from coordinators.model import Engine
from harness.scenario.catalog import Catalog
from harness.scenario.model import Fault, FaultKind, Setting
from workloads.reading import Table, duration_text, find, fold

FAULT_KEYS = ("kind", "target", "at", "for", "point", "by", "from")
_WITH_OTHER_END = ("partition", "delay", "reset")
_ONLY_ON: Mapping[FaultKind, tuple[str, ...]] = {"duplicate": ("broker",), "heuristic": ("postgres", "mysql")}


def read_fault(table: Table, setting: Setting, catalog: Catalog) -> Fault:
    table.only(FAULT_KEYS)
    kind: FaultKind = table.choice("kind", get_args(FaultKind))
    target = _target(table, "target", setting)
    plays = (
        setting.engine_of(target) if target in setting.servers and setting.servers[target].stores else target
    )
    if kind in _ONLY_ON and plays not in _ONLY_ON[kind]:
        raise table.wrong("target", f"{' or '.join(_ONLY_ON[kind])} for a {kind} fault")
    if ("by" in table) != (kind == "delay"):
        raise table.error(
            "by", 'a delay needs a size, such as "50ms"' if kind == "delay" else "is only for a delay"
        )
    if "from" in table and kind not in _WITH_OTHER_END:
        raise table.error("from", f"is only for these kinds: {', '.join(_WITH_OTHER_END)}")
    other_end = _target(table, "from", setting, "client") if "from" in table else None
    if other_end == target:
        raise table.error("from", "is the target itself; name the other end of the connection")
    at_s = table.duration_s("at", 0, zero=True)
    if at_s >= setting.load.duration_s:
        raise table.wrong("at", f"less than load.duration, which is {duration_text(setting.load.duration_s)}")
    known_points = sorted({point for names in catalog.points.values() for point in names})
    return Fault(
        kind,
        target,
        at_s,
        for_s=table.duration_s("for") if "for" in table else None,
        point=table.choice("point", known_points) if "point" in table else None,
        by_s=table.duration_s("by") if "by" in table else None,
        other_end=other_end,
    )


def fault_table(fault: Fault) -> dict[str, Any]:
    durations = {"at": fault.at_s, "for": fault.for_s, "by": fault.by_s}
    names = {"kind": fault.kind, "target": fault.target, "point": fault.point, "from": fault.other_end}
    return {
        **{key: name for key, name in names.items() if name is not None},
        **{key: duration_text(seconds) for key, seconds in durations.items() if seconds is not None},
    }


def _target(table: Table, key: str, setting: Setting, *also: str) -> str:
    name = re.sub(r"\s*:\s*", ":", table.text(key))
    stores = setting.workload.stores
    servers = [*map(setting.server_of, stores), *(["redis"] if setting.lock else [])]
    known = [
        *("coordinator", "coordinator:2")[: setting.coordinators],
        *("log", "broker", *dict.fromkeys(servers)),
        *(f"service:{store}" for store in stores),
        *(f"relay:{n}" for n in range(2, setting.relays + 1)),
        *also,
    ]
    folded = fold(name)
    if folded == "coordinator:1":
        return "coordinator"
    if find(name, known) is None:
        if folded == "coordinator:2":
            raise table.error(key, "coordinator:2 needs coordinators = 2")
        if folded.startswith("relay"):
            cause = f"relay:N needs N from 2 to saga.relays, which is {setting.relays}"
            raise table.error(key, f"{cause}; the first relay is part of the process whose outbox it reads")
        if folded in get_args(Engine):
            raise table.error(key, f"the workload has no store on {folded}")
    return table.match(key, name, known, "target")

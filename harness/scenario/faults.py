"""One [[fault]] table: reading it, checking that it can happen, and writing it again."""

import re
from typing import Any, get_args

from coordinators.engines import LOCK_SERVER
from coordinators.model import Engine
from harness.scenario.catalog import Catalog
from harness.scenario.model import DEFAULT_SERVERS, REPLICA, Fault, Setting
from harness.scenario.wire_points import wire_points
from workloads.reading import Table, duration_text, find, fold, shown

FAULT_KEYS = ("kind", "target", "at", "for", "point", "transaction", "by", "from")


def read_fault(table: Table, setting: Setting, catalog: Catalog) -> Fault:
    table.only(FAULT_KEYS)
    kind = table.choice("kind", list(catalog.faults))
    keys, target = catalog.faults[kind], _target(table, "target", setting)
    between = ", ".join(name for name, each in catalog.faults.items() if each.between)
    if target.startswith(REPLICA) and not keys.between:
        raise table.error("target", f"{target} is a link, which takes only these kinds: {between}")
    if not keys.allows(target, setting):
        names = [name for name in DEFAULT_SERVERS | dict(setting.servers) if keys.allows(name, setting)]
        raise table.wrong("target", f"{' or '.join(names or keys.engines)} for a {kind} fault")
    if keys.sized and "by" not in table:
        raise table.error("by", f'a {kind} needs a size, such as "50ms"')
    if "by" in table and not keys.sized:
        sized = (name for name, each in catalog.faults.items() if each.sized)
        raise table.error("by", f"is only for a {' or '.join(sized)}")
    if "from" in table and not keys.between:
        raise table.error("from", f"is only for these kinds: {between}")
    other_end = _target(table, "from", setting, "client") if "from" in table else None
    if other_end == target:
        raise table.error("from", "is the target itself; name the other end of the connection")
    at_s = table.duration_s("at", 0, zero=True)
    if at_s >= setting.load.duration_s:
        raise table.wrong("at", f"less than load.duration, which is {duration_text(setting.load.duration_s)}")
    known_points = sorted({point for names in catalog.points.values() for point in names})
    known_points += wire_points(setting.workload) if setting.services or setting.wire else ()
    if "transaction" in table and "point" not in table:
        raise table.error("transaction", "says which operation is held at a point, so give a point too")
    own = [kind.transaction.name for kind in setting.workload.kinds if not kind.bystander]
    return Fault(
        kind,
        target,
        at_s,
        for_s=table.duration_s("for", zero=keys.instant) if "for" in table else None,
        point=table.choice("point", known_points) if "point" in table else None,
        by_s=table.duration_s("by") if "by" in table else None,
        other_end=other_end,
        transaction=table.choice("transaction", own) if "transaction" in table else None,
    )


def fault_table(fault: Fault) -> dict[str, Any]:
    durations = {"at": fault.at_s, "for": fault.for_s, "by": fault.by_s}
    names = {"kind": fault.kind, "target": fault.target, "point": fault.point, "from": fault.other_end}
    names["transaction"] = fault.transaction
    return {
        **{key: name for key, name in names.items() if name is not None},
        **{key: duration_text(seconds) for key, seconds in durations.items() if seconds is not None},
    }


def _target(table: Table, key: str, setting: Setting, *also: str) -> str:
    name = re.sub(r"\s*:\s*", ":", table.text(key))
    workload = setting.workload
    servers = [*map(setting.server_of, workload.stores), *([LOCK_SERVER] if setting.lock else [])]
    servers += [store.server for store in workload.outside.values()]
    known = [
        *("coordinator", "coordinator:2")[: setting.coordinators],
        *dict.fromkeys(name for each in setting.services.values() for name in each.programs if ":" in name),
        *("log", "broker", *dict.fromkeys(servers)),
        *(f"service:{store}" for store in workload.own_stores),
        *(f"api:{store}" for store in workload.api_stores),
        *(REPLICA + server for server in setting.replicas),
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
        role, _, store = folded.partition(":")
        if folded.startswith(REPLICA):
            raise table.error(key, f"{shown(store)} has no standby; give it one with server.{store}.replica")
        if role == "api" and (own := find(store, workload.own_stores)):
            raise table.error(key, f"{shown(own)} is no API store; it lives on {setting.server_of(own)}")
        if role == "service" and (api := find(store, workload.api_stores)):
            raise table.error(key, f"{shown(api)} is an API store, and has no service; write api:{api}")
        for outside in workload.outside.values():
            if folded in (fold(outside.name), outside.engine):
                raise table.error(key, f"the server of {shown(outside.name)} is named {outside.server}")
        if folded in get_args(Engine):
            raise table.error(
                key,
                f"no store of the workload is on a server named {folded}"
                if setting.servers or workload.api_stores
                else f"the workload has no store on {folded}",
            )
    return table.match(key, name, known, "target")

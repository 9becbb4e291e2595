"""A scenario's [lock] and [redis] tables: reading them, and writing them again."""

from string import Formatter
from typing import Any, get_args

from coordinators.model import Locking, LockKind
from harness.scenario.model import Appendfsync, Setting
from workloads.model import Workload
from workloads.reading import Table, duration_text, shown
from workloads.schedule import used_names
from workloads.steps import read_key

SECTIONS = {"lock": ("key", "kind", "ttl", "wait", "fencing"), "redis": ("appendfsync",)}
SHORTEST_TTL_S = 0.001


def read_lock(table: Table, workload: Workload) -> Locking | None:
    if not table.values:
        return None
    key = read_key(table, [*workload.params, "op_id"])
    needed = {name for _, name, _, _ in Formatter().parse(key) if name} - {"op_id"}
    for kind in workload.kinds:
        if kind.weight and not kind.bystander and (missing := needed - used_names(kind)):
            raise table.error(
                "key", f"the transaction {shown(kind.transaction.name)} does not use {min(missing)}"
            )
    default = Locking(key)
    lock = Locking(
        key,
        table.choice("kind", get_args(LockKind), default.kind),
        table.duration_s("ttl", default.ttl_s),
        table.duration_s("wait", default.wait_s),
        table.flag("fencing"),
    )
    if lock.ttl_s < SHORTEST_TTL_S:
        raise table.wrong("ttl", f"at least {duration_text(SHORTEST_TTL_S)}")
    return lock


def read_appendfsync(table: Table) -> Appendfsync | None:
    return table.choice("appendfsync", get_args(Appendfsync)) if "appendfsync" in table else None


def redis_keys(setting: Setting) -> dict[str, Any]:
    keys: dict[str, Any] = {"redis.appendfsync": setting.appendfsync}
    if lock := setting.lock:
        keys |= {
            "lock.key": lock.key,
            "lock.kind": lock.kind,
            "lock.ttl": duration_text(lock.ttl_s),
            "lock.wait": duration_text(lock.wait_s),
            "lock.fencing": lock.fencing,
        }
    return keys

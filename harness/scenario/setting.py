"""The keys of one setting: reading them, and writing them again."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Literal

from coordinators.model import Tuning
from harness.scenario import redis as scenario_redis
from harness.scenario.catalog import Catalog
from harness.scenario.faults import FAULT_KEYS, fault_table, read_fault
from harness.scenario.model import DEFAULT_SERVERS, Load, Setting
from harness.scenario.servers import read_servers, server_keys
from workloads.model import Workload
from workloads.reading import Table, duration_text

MAX_OPERATIONS = 5_000_000  # in one trial
MAX_RATE_PER_S = 100_000
MAX_CLIENTS = 10_000
MAX_FAULTS = 10_000
MAX_CHANGES = 1000
MAX_SEED = 2**62

_TUNING_DURATIONS = (
    *("lock_timeout", "call_timeout", "retry_budget", "lease"),
    *("recovery_interval", "resend_interval", "poll_interval", "retention"),
)
_TUNING_LIMITS = {"pool_size": 1000, "max_in_flight": 100_000}
_SLO_DURATIONS = (
    "reply_p50",
    "reply_p95",
    "reply_p99",
    "settle_p99",
    "locked_p99",
    "in_doubt_max",
    "exposed_max",
)
_SLO_FRACTIONS = ("success", "bystander_success", "torn_reads")
_RELAYS: tuple[Literal["poll", "log"], ...] = ("poll", "log")
_COMMANDS = ("kill", "stop", "start", "pause", "resume")

PLAIN_KEYS = ("workload", "variant", "protocols", "repeat", "seed", "coordinators", "expect_violation")
_OUTERMOST = (*PLAIN_KEYS, "budget", "search")
SECTIONS: Mapping[str, tuple[str, ...]] = {
    "load": ("rate", "clients", "duration", "warmup", "timeout", "retries", "change"),
    "settle": ("timeout",),
    "network": ("rtt", "local_rtt"),
    "tuning": (*_TUNING_DURATIONS, *_TUNING_LIMITS),
    "saga": ("relay", "relays"),
    "reader": ("rate",),
    "chaos": ("every",),
    "slo": (*_SLO_DURATIONS, *_SLO_FRACTIONS),
    **scenario_redis.SECTIONS,
}


def read_setting(file: Table, workload: Workload, catalog: Catalog) -> Setting:
    section = {name: file.table(name).only(keys, _OUTERMOST) for name, keys in SECTIONS.items()}
    default = Setting(workload)
    load = _load(section["load"], workload)
    servers = read_servers(file.table("server"), workload, _OUTERMOST)
    commands = file.table("commands").only([*(DEFAULT_SERVERS | servers)], _OUTERMOST)
    setting = Setting(
        workload,
        seed=file.integer("seed", 0, MAX_SEED, default.seed),
        load=load,
        settle_timeout_s=section["settle"].duration_s("timeout", default.settle_timeout_s),
        rtt_s=section["network"].duration_s("rtt", default.rtt_s, zero=True),
        local_rtt_s=section["network"].duration_s("local_rtt", default.local_rtt_s, zero=True),
        coordinators=file.integer("coordinators", 1, 2, default.coordinators),
        tuning=_tuning(section["tuning"]),
        relay=section["saga"].choice("relay", _RELAYS, default.relay),
        relays=section["saga"].integer("relays", 1, 4, default.relays),
        lock=scenario_redis.read_lock(section["lock"], workload),
        appendfsync=scenario_redis.read_appendfsync(section["redis"]),
        reader_rate_per_s=section["reader"].number("rate", 0, 1000, default.reader_rate_per_s),
        chaos_every_s=_chaos_every_s(section["chaos"], load),
        slo=_slo(section["slo"]),
        commands={name: _commands(commands.table(name)) for name in commands.values},
        servers=servers,
    )
    faults = file.tables("fault", MAX_FAULTS)
    for fault in faults:
        if "at" not in fault.only(FAULT_KEYS, _OUTERMOST) and "point" not in fault:
            raise fault.error("at", "is missing; a fault needs a time, a point or both")
    return replace(setting, faults=tuple(read_fault(fault, setting, catalog) for fault in faults))


def _load(table: Table, workload: Workload) -> Load:
    if "rate" in table and "clients" in table:
        raise table.error(
            "clients", "give rate (arrivals on a schedule) or clients (a closed loop), not both"
        )
    default = Load()
    closed = "clients" in table
    load = Load(
        rate_per_s=None if closed else table.number("rate", 0.001, MAX_RATE_PER_S, default.rate_per_s),
        clients=table.integer("clients", 1, MAX_CLIENTS) if closed else None,
        duration_s=table.duration_s("duration", default.duration_s),
        warmup_s=table.duration_s("warmup", default.warmup_s, zero=True),
        timeout_s=table.duration_s("timeout", default.timeout_s),
        retries=table.integer("retries", 0, 100, default.retries),
    )
    load = replace(load, changes=_rate_changes(table, load))
    if load.rate_per_s and load.mean_rate_per_s:
        count = load.rate_per_s * load.warmup_s + load.mean_rate_per_s * load.duration_s
        if round(count) < 1:
            raise table.error("rate", "times the duration gives no operation at all")
        own_weight = sum(kind.weight for kind in workload.kinds if not kind.bystander)
        count *= sum(kind.weight for kind in workload.kinds) / own_weight
        if count > MAX_OPERATIONS:
            cause = (
                f"times the duration gives {count:,.0f} operations; the limit is {MAX_OPERATIONS:,} a trial"
            )
            raise table.error("rate", cause)
    return load


def _rate_changes(owner: Table, load: Load) -> tuple[tuple[float, float], ...]:
    changes: dict[float, float] = {}
    for table in owner.tables("change", MAX_CHANGES):
        if load.clients:
            raise table.error("", "a closed loop has no rate to change")
        at_s = table.only(("at", "rate"), _OUTERMOST).duration_s("at", zero=True)
        if at_s >= load.duration_s:
            raise table.wrong("at", f"less than load.duration, which is {duration_text(load.duration_s)}")
        if at_s in changes:
            raise table.error("at", "another change has this time")
        changes[at_s] = table.number("rate", 0.001, MAX_RATE_PER_S)
    return tuple(sorted(changes.items()))


def _tuning(table: Table) -> Tuning:
    changes: dict[str, Any] = {
        **{
            f"{key}_s": table.duration_s(key, zero=key == "retry_budget")
            for key in _TUNING_DURATIONS
            if key in table
        },
        **{key: table.integer(key, 1, limit) for key, limit in _TUNING_LIMITS.items() if key in table},
    }
    tuning = Tuning(**changes)
    if tuning.lock_timeout_s % 1:
        raise table.wrong("lock_timeout", "whole seconds, at least 1 (MySQL has no finer unit)")
    if tuning.lock_timeout_s >= tuning.call_timeout_s:
        lock, call = duration_text(tuning.lock_timeout_s), duration_text(tuning.call_timeout_s)
        cause = (
            f"lock_timeout ({lock}) must be below call_timeout ({call}), or a wait looks like a dead server"
        )
        raise table.error("", cause)
    return tuning


def _chaos_every_s(table: Table, load: Load) -> float | None:
    if "every" not in table:
        return None
    every_s = table.duration_s("every")
    if load.duration_s / every_s > MAX_FAULTS / 2:
        raise table.error("every", f"gives more than the limit of {MAX_FAULTS // 2:,} random faults a trial")
    return every_s


def _slo(table: Table) -> dict[str, float]:
    return {
        key: table.duration_s(key, zero=True) if key in _SLO_DURATIONS else table.number(key, 0, 1)
        for key in SECTIONS["slo"]
        if key in table
    }


def _commands(table: Table) -> dict[str, tuple[str, ...]]:
    commands = {}
    for key, value in table.only(_COMMANDS).values.items():
        # A command may hold a password, so no error quotes it.
        try:
            words = shlex.split(value) if isinstance(value, str) else value
        except ValueError as error:
            raise table.error(key, f"cannot be split into words: {str(error).lower()}") from None
        if not isinstance(words, list) or not words or not all(isinstance(word, str) for word in words):
            raise table.error(key, "must be a command: a string, or a list of words in quotes")
        commands[key] = tuple(words)
    return commands


def flat_settings(setting: Setting) -> dict[str, Any]:
    """Every key in force but faults and commands, dotted, with durations as text."""
    workload = setting.workload
    flat: dict[str, Any] = {"workload": workload.name, **_keys(setting)}
    for name, table in workload.params.items():
        flat |= {f"params.{name}.{key}": value for key, value in table.items()}
    for kind in workload.kinds:
        scope = f"transaction.{kind.transaction.name}." if len(workload.kinds) > 1 else ""
        if scope:
            flat[f"{scope}weight"] = _plain(kind.weight)
        for step in kind.transaction.all_steps:
            durations = {"delay": step.delay_s, "timeout": step.timeout_s}
            flat |= {f"{scope}step.{step.name}.{key}": duration_text(s) for key, s in durations.items() if s}
    return flat


def setting_document(setting: Setting, protocol: str, *, workload: str) -> dict[str, Any]:
    """A scenario that runs this one trial again. `workload` is the path of its saved `Workload.document`.

    Chaos is left out: the faults that it drew are expected in `setting.faults`.
    """
    document: dict[str, Any] = {"workload": workload, "protocols": [protocol]}
    for key, value in _keys(replace(setting, chaos_every_s=None)).items():
        *sections, name = key.split(".")
        table = document
        for section in sections:
            table = table.setdefault(section, {})
        table[name] = value
    if setting.commands:
        document["commands"] = {
            server: {action: list(words) for action, words in commands.items()}
            for server, commands in setting.commands.items()
        }
    if setting.faults:
        document["fault"] = [fault_table(fault) for fault in setting.faults]
    return document


def _keys(setting: Setting) -> dict[str, Any]:
    load, tuning = setting.load, asdict(setting.tuning)
    keys = {
        "variant": setting.workload.variant,
        "seed": setting.seed,
        "coordinators": setting.coordinators,
        "load.rate": load.rate_per_s and _plain(load.rate_per_s),
        "load.clients": load.clients,
        "load.duration": duration_text(load.duration_s),
        "load.warmup": duration_text(load.warmup_s),
        "load.timeout": duration_text(load.timeout_s),
        "load.retries": load.retries,
        "load.change": [{"at": duration_text(s), "rate": _plain(rate)} for s, rate in load.changes] or None,
        "settle.timeout": duration_text(setting.settle_timeout_s),
        "network.rtt": duration_text(setting.rtt_s),
        "network.local_rtt": duration_text(setting.local_rtt_s),
        **server_keys(setting.servers),
        **{f"tuning.{key}": duration_text(tuning[f"{key}_s"]) for key in _TUNING_DURATIONS},
        **{f"tuning.{key}": tuning[key] for key in _TUNING_LIMITS},
        "saga.relay": setting.relay,
        "saga.relays": setting.relays,
        **scenario_redis.redis_keys(setting),
        "reader.rate": _plain(setting.reader_rate_per_s),
        "chaos.every": setting.chaos_every_s and duration_text(setting.chaos_every_s),
        **{f"slo.{key}": duration_text(v) if key in _SLO_DURATIONS else v for key, v in setting.slo.items()},
    }
    return {key: value for key, value in keys.items() if value is not None}


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number

"""The keys of one setting: reading them, and writing them again."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from string import Formatter
from typing import Any

from coordinators.model import Isolation, Locking, Tuning
from harness.scenario.catalog import Catalog
from harness.scenario.faults import FAULT_KEYS, fault_table, read_fault
from harness.scenario.keys import KEYS, RATE, read_fields, write_fields
from harness.scenario.model import Fault, Load, Service, Setting, default_servers
from harness.scenario.operations import read_command
from harness.scenario.replay import is_timed, replay_keys, timed_load
from harness.scenario.servers import read_servers, server_keys
from harness.scenario.services import service_keys, service_tables
from workloads.errors import InputError
from workloads.model import Workload
from workloads.reading import Table, duration_text, plain, shown
from workloads.schedule import used_names
from workloads.steps import read_key
from workloads.stores import api_keys

MAX_OPERATIONS = 5_000_000  # in one trial
MAX_FAULTS = 10_000
MAX_CHANGES = 1000
SHORTEST_TTL_S = 0.001

PLAIN_KEYS = ("workload", "variant", "protocols", "repeat", *KEYS[""], "expect_violation")
SECTIONS = tuple(filter(None, KEYS))
_OUTERMOST = (*PLAIN_KEYS, "budget", "search", "not_modelled")
_COMMANDS = ("kill", "stop", "start", "pause", "resume", "failover")


def read_setting(
    file: Table,
    workload: Workload,
    catalog: Catalog,
    services: Mapping[str, Service],
    rivals: Callable[[], Iterable[Setting]] = list,
) -> Setting:
    """`rivals` gives the other designs' settings, for a fault whose target only they have."""
    known = {name: list(KEYS[name]) for name in SECTIONS}
    known["load"] += ["change", "replay"]
    tables = {name: file.table(name).only(keys, _OUTERMOST) for name, keys in known.items()}
    whole = replace(workload, stores={**workload.stores, **workload.removed_stores})
    servers = read_servers(file.table("server"), whole, _OUTERMOST)
    commands = file.table("commands").only(default_servers(whole) | servers, _OUTERMOST)
    setting = Setting(
        workload,
        load=_load(tables.pop("load"), workload),
        tuning=_tuning(tables.pop("tuning")),
        lock=_lock(tables.pop("lock"), workload),
        slo=read_fields(tables.pop("slo"), "slo"),
        commands={name: _commands(commands.table(name)) for name in commands.values},
        servers=servers,
        services=services,
    )
    for name, table in {"": file, **tables}.items():  # the other keys are fields of Setting itself
        setting = replace(setting, **read_fields(table, name))
    if setting.chaos_every_s and setting.load.duration_s / setting.chaos_every_s > MAX_FAULTS / 2:
        cause = f"gives more than the limit of {MAX_FAULTS // 2:,} random faults a trial"
        raise tables["chaos"].error("every", cause)
    faults = file.tables("fault", MAX_FAULTS)
    for fault in faults:
        if "at" not in fault.only(FAULT_KEYS, _OUTERMOST) and "point" not in fault:
            raise fault.error("at", "is missing; a fault needs a time, a point or both")
    return replace(setting, faults=tuple(_fault(fault, setting, catalog, rivals) for fault in faults))


def _fault(
    table: Table, setting: Setting, catalog: Catalog, rivals: Callable[[], Iterable[Setting]]
) -> Fault:
    try:
        return read_fault(table, setting, catalog)
    except InputError:
        for rival in rivals():
            with suppress(InputError):
                return replace(read_fault(table, rival, catalog), for_others=True)
        raise


def _load(table: Table, workload: Workload) -> Load:
    if "rate" in table and "clients" in table:
        raise table.error(
            "clients", "give rate (arrivals on a schedule) or clients (a closed loop), not both"
        )
    load = Load(**read_fields(table, "load"))
    if workload.recording and is_timed(table):
        load = timed_load(table, load, workload.recording)
    load = replace(
        load, rate_per_s=None if load.clients else load.rate_per_s, changes=_rate_changes(table, load)
    )
    if load.rate_per_s and load.mean_rate_per_s and workload.kinds:
        count = load.rate_per_s * load.warmup_s + load.mean_rate_per_s * load.duration_s
        if round(count) < 1:
            raise table.error("rate", "times the duration gives no operation at all")
        count *= 1 + workload.bystanders_per_operation
        if count > MAX_OPERATIONS:
            cause = (
                f"times the duration gives {count:,.0f} operations; the limit is {MAX_OPERATIONS:,} a trial"
            )
            raise table.error("replay" if load.speed else "rate", cause)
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
        changes[at_s] = table.value("rate", RATE)
    return tuple(sorted(changes.items()))


def _tuning(table: Table) -> Tuning:
    tuning = Tuning(**read_fields(table, "tuning"))
    if tuning.lock_timeout_s % 1:
        raise table.wrong("lock_timeout", "whole seconds, at least 1 (MySQL has no finer unit)")
    if tuning.lock_timeout_s >= tuning.call_timeout_s:
        lock, call = duration_text(tuning.lock_timeout_s), duration_text(tuning.call_timeout_s)
        cause = (
            f"lock_timeout ({lock}) must be below call_timeout ({call}), or a wait looks like a dead server"
        )
        raise table.error("", cause)
    return tuning


def _lock(table: Table, workload: Workload) -> Locking | None:
    if not table.values:
        return None
    key = read_key(table, [*workload.params, "op_id"])
    lock = replace(Locking(**read_fields(table, "lock")), key=key)
    if lock.ttl_s < SHORTEST_TTL_S:
        raise table.wrong("ttl", f"at least {duration_text(SHORTEST_TTL_S)}")
    needed = {name for _, name, _, _ in Formatter().parse(key) if name} - {"op_id"}
    for kind in workload.kinds:
        if kind.weight and not kind.bystander and (missing := needed - used_names(kind)):
            raise table.error(
                "key", f"the transaction {shown(kind.transaction.name)} does not use {min(missing)}"
            )
    return lock


def _commands(table: Table) -> dict[str, tuple[str, ...]]:
    return {key: read_command(table, key) for key in table.only(_COMMANDS).values}


def flat_settings(setting: Setting) -> dict[str, Any]:
    """Every key in force but faults and commands, dotted, with durations as text."""
    workload = setting.workload
    flat: dict[str, Any] = {"workload": workload.name, **_keys(setting)}
    if recording := workload.recording:  # its place says nothing, and its name does not tell two files apart
        flat |= {"load.replay.file": recording.source.name, "load.replay.digest": recording.digest}
    flat |= service_keys(setting.services) | _dotted(workload.params, "params")
    for name in workload.api_stores:
        flat |= _dotted(api_keys(workload.stores[name]), f"store.{name}.api")
    for name, store in workload.stores.items():
        if store.isolation is not Isolation.READ_COMMITTED:
            flat[f"store.{name}.isolation"] = store.isolation.value
    weights = workload.weights
    for kind in workload.kinds:
        scope = f"transaction.{kind.transaction.name}." if len(weights) > 1 else ""
        if scope:
            flat[f"{scope}weight"] = plain(weights[kind.transaction.name])
        for step in kind.transaction.all_steps:
            durations = {"delay": step.delay_s, "timeout": step.timeout_s}
            if step.delay_percentiles_s:
                del durations["delay"]
                durations["delay.p50"], durations["delay.p99"] = step.delay_percentiles_s
            flat |= {f"{scope}step.{step.name}.{key}": duration_text(s) for key, s in durations.items() if s}
    return flat


def _dotted(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        return {key: value}
    return {k: v for name, inner in value.items() for k, v in _dotted(inner, f"{key}.{name}").items()}


def setting_document(
    setting: Setting, protocol: str, *, workload: str, replay: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """A scenario that runs this one trial again.

    `workload` is the path of its saved `Workload.document`, and `replay` has the keys of its saved rows.
    Chaos is left out: the faults that it drew are expected in `setting.faults`.
    """
    document: dict[str, Any] = {"workload": workload, "protocols": [protocol]}
    document |= nested(_keys(replace(setting, chaos_every_s=None))) | service_tables(setting.services)
    if replay:
        document["load"]["replay"] |= replay
    if setting.commands:
        document["commands"] = {
            server: {action: list(words) for action, words in commands.items()}
            for server, commands in setting.commands.items()
        }
    if faults := [fault_table(fault) for fault in setting.faults if not fault.for_others]:
        document["fault"] = faults
    return document


def nested(keys: Mapping[str, Any]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in keys.items():
        *sections, name = key.split(".")
        table = document
        for section in sections:
            table = table.setdefault(section, {})
        table[name] = value
    return document


def _keys(setting: Setting) -> dict[str, Any]:
    lock = asdict(setting.lock) if setting.lock else {}
    fields: dict[str, Mapping[str, Any]] = {
        "load": asdict(setting.load),
        "tuning": asdict(setting.tuning),
        "lock": lock,
        "slo": setting.slo,
    }
    changes = [{"at": duration_text(at_s), "rate": plain(rate)} for at_s, rate in setting.load.changes]
    more: dict[str, dict[str, Any]] = {
        "load": {"load.change": changes or None, **replay_keys(setting)},
        "network": server_keys(setting.servers),
    }
    keys: dict[str, Any] = {"variant": setting.workload.variant}
    for section in KEYS:
        keys |= write_fields(fields.get(section, vars(setting)), section) | more.get(section, {})
    return {key: value for key, value in keys.items() if value is not None}

"""A scenario's [server.NAME] tables: reading them, and writing them again."""

import itertools
import re
from collections.abc import Mapping
from typing import Any, get_args

from coordinators.engines import LOCK_SERVER, traits
from coordinators.model import Engine
from harness.scenario.model import DEFAULT_SERVERS, NamedServer, Replica, default_servers
from workloads.model import Workload
from workloads.reading import Table, duration_text, shown

MAX_SERVERS = 16  # besides the default ones
MAX_NAME_LENGTH = 40

# A server's name is also a fault target, a file name and part of an environment variable.
_NAME = re.compile(rf"[a-z][a-z0-9_-]{{0,{MAX_NAME_LENGTH - 1}}}")
_TAKEN = ("coordinator", "client", "bystander", "locks")


def read_servers(tables: Table, workload: Workload, outermost: tuple[str, ...]) -> dict[str, NamedServer]:
    defaults = default_servers(workload)
    _check_names(tables, defaults)
    for outside in workload.outside.values():
        if outside.server in tables:
            raise tables.error(outside.server, f"is the server of {shown(outside.name)}, and takes no keys")
    servers = {name: _server(name, tables.table(name), workload, outermost) for name in tables.values}
    homes: dict[str, str] = {}
    for name, server in servers.items():
        for store in server.stores:
            if homes.setdefault(store, name) != name:
                cause = f"{shown(store)} is already on {shown(homes[store])}; a store lives on one server"
                raise tables.table(name).error("stores", cause)
    homes = {name: homes.get(name, store.default_server) for name, store in workload.stores.items()}
    for name in servers:
        if name not in ("log", "broker", LOCK_SERVER, *homes.values()):
            raise tables.error(name, "no store of the workload lives on this server")
    for api, own in itertools.product(workload.api_stores, workload.own_stores):
        if homes[api] == homes[own]:
            cause = f"{shown(api)} is an API store, and cannot share a server with {shown(own)}"
            raise tables.table(homes[api]).error("stores", cause)
    return servers


def _check_names(tables: Table, defaults: Mapping[str, str]) -> None:
    further = [name for name in tables.values if name not in defaults]
    if len(further) > MAX_SERVERS:
        raise tables.error("", f"has {len(further):,} further servers; the limit is {MAX_SERVERS}")
    variables: dict[str, str] = {}
    for name in further:
        if name in ("engine", "stores", "rtt") and not isinstance(tables.values[name], dict):
            raise tables.error(name, "needs a server's name; write it under [server.NAME]")
        if name in _TAKEN or ":" in name:
            cause = f"is kept for other fault targets, as are {', '.join(_TAKEN)} and any name with a colon"
            raise tables.error(name, f"this name {cause}")
        if not _NAME.fullmatch(name):
            cause = f"has at most {MAX_NAME_LENGTH} ASCII letters, digits, _ or -, and starts with a letter"
            raise tables.error(name, f"a server's name {cause}")
        variable = f"INDOUBT_SERVER_{name.upper().replace('-', '_')}_URL"
        if variables.setdefault(variable, name) != name:
            raise tables.error(name, f"would share {variable} with {shown(variables[variable])}; rename one")


def _server(name: str, table: Table, workload: Workload, outermost: tuple[str, ...]) -> NamedServer:
    table.only(("engine", "stores", "rtt", "replica"), outermost)
    defaults = default_servers(workload)
    if name in defaults:
        engine = defaults[name]
        if table.choice("engine", sorted(set(DEFAULT_SERVERS.values())), engine) != engine:
            raise table.wrong("engine", f"{engine} for the default server {name}")
    else:
        engine = table.choice("engine", get_args(Engine))
    listed = table.texts("stores") if "stores" in table else []
    names = (part for text in listed for part in text.split(","))
    stores = tuple(dict.fromkeys(table.match("stores", part, workload.stores, "store") for part in names))
    if not stores and name not in defaults:
        raise table.error("stores", f"needs at least one of the workload's: {', '.join(workload.stores)}")
    if stores and name in ("log", "broker"):
        raise table.error("stores", f"no store can live on the {name} server")
    for store in stores:
        if (needed := workload.stores[store].engine) != engine:
            raise table.error("stores", f"{shown(store)} is a {needed} store, and this server is {engine}")
    rtt_s = table.duration_s("rtt", zero=True) if "rtt" in table else None
    return NamedServer(engine, stores, rtt_s, _replica(table, engine) if "replica" in table else None)


def _replica(server: Table, engine: str) -> Replica:
    if not traits(engine).has_standby:
        raise server.error("replica", f"only PostgreSQL and MySQL can have one, and this server is {engine}")
    if not isinstance(server.values["replica"], dict):
        raise server.wrong("replica", 'a table, such as { mode = "sync" } or { mode = "async", lag = "1s" }')
    table = server.table("replica").only(("mode", "lag"))
    return Replica(table.choice("mode", ("sync", "async")), table.duration_s("lag", 0, zero=True))


def server_keys(servers: Mapping[str, NamedServer]) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for name, server in servers.items():
        keys[f"server.{name}.engine"] = server.engine
        keys[f"server.{name}.stores"] = list(server.stores) or None
        keys[f"server.{name}.rtt"] = None if server.rtt_s is None else duration_text(server.rtt_s)
        if replica := server.replica:
            keys[f"server.{name}.replica.mode"] = replica.mode
            keys[f"server.{name}.replica.lag"] = duration_text(replica.lag_s)
    return keys

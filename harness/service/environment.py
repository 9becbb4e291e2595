"""Starting the commands of the user's service, and the variables that they are given."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from coordinators.model import Address
from coordinators.runtime.spec import Site, Spec
from coordinators.stores.redis.commands import DATA
from coordinators.stores.redis.connection import key_prefix
from harness.engines.table import ENGINES
from harness.processes.nodes import Nodes
from harness.processes.process import Process
from harness.processes.supervisor import Supervisor
from harness.scenario.model import PROCESS, Service, Setting
from harness.scenario.secrets import expanded
from harness.scenario.services import variable

OURS = "INDOUBT_"
_PARTS = ("URL", "HOST", "PORT", "DATABASE", "USER", "PASSWORD")


def our_variables(service: Service, setting: Setting) -> list[str]:
    """The names of those that indoubt sets."""
    names = ["PORT", "STATE_DIR"]
    names += [_port_variable(target) for target in service.programs if target.startswith(PROCESS)]
    for name, store in setting.workload.stores.items():
        names += [f"STORE_{variable(name)}_{part}" for part in (["URL"] if store.api else _PARTS)]
    names += [f"STORE_{variable(name)}_{part}" for name in setting.workload.outside for part in _PARTS]
    return [OURS + name for name in names]


def with_env(service: Service, ours: Mapping[str, str]) -> dict[str, str]:
    """The inherited variables, then ours, and then the service's `env`, which may name any of those."""
    given = {name: value for name, value in os.environ.items() if not name.startswith(OURS)} | dict(ours)
    return given | {name: expanded(value, given) for name, value in service.env.items()}


@dataclass(frozen=True)
class Home:
    """What all the processes of one running service share."""

    service: Service
    supervisor: Supervisor
    nodes: Nodes
    state: Path
    secrets: Sequence[str]

    async def spawn(self, words: Sequence[str], spec: Spec, log: Path) -> Process:
        """Start a command with the addresses in `spec`."""
        variables = self._variables(spec)
        argv = [expanded(word, variables) for word in words]
        return await self.supervisor.spawn(
            argv, log=log, env=variables, cwd=self.service.folder, secrets=self.secrets
        )

    async def kill_orphans(self, spec: Spec) -> None:
        """Kill what a command with these addresses has left running outside its own tree."""
        assert spec.listen
        marks = {f"{OURS}STATE_DIR": str(self.state), f"{OURS}PORT": str(spec.listen.port)}
        for orphan in self.supervisor.orphans(marks):
            await orphan.kill()

    def _variables(self, spec: Spec) -> dict[str, str]:
        assert spec.listen
        ours = {"PORT": str(spec.listen.port), "STATE_DIR": str(self.state)}
        for name, node in self.nodes.items():
            if name.startswith(PROCESS) and node.spec.listen:
                ours[_port_variable(name)] = str(node.spec.listen.port)
        for name, at in spec.apis.items():
            ours[f"STORE_{variable(name)}_URL"] = f"http://{at.host}:{at.port}"
        stores = {name: _database_parts(site) for name, site in spec.stores.items()}
        stores |= {name: _outside_parts(engine, at) for name, (engine, at) in spec.outside.items()}
        for name, parts in stores.items():
            ours |= {f"STORE_{variable(name)}_{part}": value for part, value in parts.items()}
        return with_env(self.service, {OURS + name: value for name, value in ours.items()})


def _port_variable(target: str) -> str:
    return f"PROCESS_{variable(target.removeprefix(PROCESS))}_PORT"


def _database_parts(site: Site) -> dict[str, str]:
    engine, at, _ = site
    storage = ENGINES[engine].storage
    assert storage
    scheme, path = (storage.wire.scheme, at.database) if storage.wire else (engine, at.number)
    database = at.database if storage.sql else f"{key_prefix(at)}{DATA}".removesuffix(":")
    return _parts(scheme, at, str(path), database)


def _outside_parts(name: str, at: Address) -> dict[str, str]:
    engine = ENGINES[name]
    assert engine.outside
    database = engine.outside.database
    scheme = next(iter(engine.ports))
    parts = _parts(scheme, at, quote(database, safe=""), database)
    # With no login, the URL is one to which a client adds its own paths.
    return parts if at.user else parts | {"URL": f"{scheme}://{at.host}:{at.port}"}


def _parts(scheme: str, at: Address, path: str, database: str) -> dict[str, str]:
    url = f"{scheme}://{quote(at.user, safe='')}:{quote(at.password, safe='')}@{at.host}:{at.port}/{path}"
    return dict(zip(_PARTS, (url, at.host, str(at.port), database, at.user, at.password), strict=True))

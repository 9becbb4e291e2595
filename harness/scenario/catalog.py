"""What a scenario may name. It is handed in, so that reading a file imports no system and no fault."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from harness.scenario.model import DEFAULT_SERVERS, REPLICA, Setting


@dataclass(frozen=True)
class FaultKeys:
    """What a [[fault]] table of one kind may say."""

    sized: bool = False  # it needs `by`
    between: bool = False  # it may have `from`
    engines: tuple[str, ...] = ()  # if any, its target is a server of one of these
    holds_stores: bool = False  # and so is neither the log nor behind an API
    instant: bool = False  # its `for` may be 0, and is by default

    def allows(self, target: str, setting: Setting) -> bool:
        if target.startswith(REPLICA):
            return self.between
        servers = set(map(setting.server_of, setting.workload.own_stores))
        if not self.holds_stores:
            servers |= {*DEFAULT_SERVERS, *map(setting.server_of, setting.workload.api_stores)}
        return not self.engines or (target in servers and setting.engine_of(target) in self.engines)


@dataclass(frozen=True)
class Catalog:
    points: Mapping[str, Collection[str]]  # each protocol's name, with the names of its points
    faults: Mapping[str, FaultKeys]
    controls: Collection[str] = ()  # the protocols that are broken on purpose

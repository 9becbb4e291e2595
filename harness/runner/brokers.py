"""Whether a service connects to its outside stores, and what waits in its brokers' queues."""

import json
from collections import Counter
from collections.abc import Collection, Mapping

from coordinators.engines import traits
from harness.analysis.wording import counted
from harness.engines.engine import Server
from harness.engines.model import QueryError
from harness.errors import RunError
from harness.faults.network import Network
from harness.runfolder.crashes import Queued


class Brokers:
    def __init__(self, outside: Mapping[str, Server], network: Network) -> None:
        """`outside` is by store."""
        self.servers = {
            name: each for name, each in outside.items() if not traits(each.engine.name).has_routes
        }
        self._outside = outside
        self._network = network

    @property
    def unused(self) -> list[str]:
        """The outside stores, of any kind, to which nothing has connected."""
        return [name for name, server in self._outside.items() if not self._network.connections(server.name)]

    @property
    def are_unused(self) -> bool:
        return self.servers.keys() <= set(self.unused)

    async def queued(self, beyond: Queued | None = None) -> Queued:
        """The messages that no consumer has acknowledged, beyond those of an earlier count."""
        found = {}
        for name, server in self.servers.items():
            assert server.engine.outside
            count = server.engine.outside.queued
            try:
                counts = await count(server.address) if count else {}
            except QueryError as error:
                raise RunError(f"could not count the messages on {server}: {error}") from None
            found[name] = dict(Counter(counts) - Counter((beyond or {}).get(name)))
        return found

    async def doubts(self, system: str, ignore: Collection[str]) -> list[str]:
        """Why a trial under load cannot be judged. A message that is left may yet take effect."""
        found = list(map(never_connected, self.unused))
        try:
            queued = await self.queued()
        except RunError as error:
            return [*found, str(error)]
        ignored = {name.casefold() for name in ignore}
        for store, counts in queued.items():
            for queue, count in counts.items():
                if (name := f"{store}.{queue}").casefold() not in ignored:
                    line = json.dumps([*ignore, name], ensure_ascii=False)
                    found.append(
                        f"it left {counted(count, 'message')} in {name}. If none is meant to be consumed,"
                        f" write system.{system}.ignore = {line}; otherwise raise its quiet"
                    )
        return found


def never_connected(store: str) -> str:
    return f'it never connected to "{store}": give it that store\'s variables in env, or remove the store'

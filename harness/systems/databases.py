"""The databases of one trial, or of one check: one for each store, and perhaps one on the log server."""

import re
import secrets
from collections.abc import Collection, Mapping
from pathlib import Path

from coordinators.engines import LOCK_SERVER
from coordinators.runtime.spec import LOG
from harness.engines.databases import copy_database, drop_database
from harness.engines.engine import Place, Server
from harness.engines.model import QueryError
from harness.errors import RunError
from harness.processes.awaiting import together
from harness.runfolder.manifest import MANIFEST, Manifest, StoreEntry, save
from harness.systems.log_database import LogDatabase
from harness.systems.system import Layout


def new_namespace() -> str:
    """It begins every database name, transaction id and topic of a trial."""
    return f"indoubt_{secrets.token_hex(4)}"


class Databases:
    def __init__(self, layout: Layout, servers: Mapping[str, Server]) -> None:
        self.layout = layout
        self.namespace = new_namespace()
        self.servers = {name: servers[name] for name in layout.servers}
        self.stores = {}
        workload = layout.setting.workload
        # A branch's id has its store's number, and a protocol counts only the stores that it reaches.
        for number, name in enumerate(workload.own_stores + workload.api_stores):
            store, server = workload.stores[name], servers[layout.setting.server_of(name)]
            suffix = name if re.fullmatch(r"[a-z0-9_]+", name) else f"store-{number + 1}"
            place = Place(
                store,
                number,
                self.namespace,
                f"{self.namespace}_{suffix}",
                server,
                server.name in layout.setting.synchronous,
                set() if layout.service else None,
            )
            self.stores[name] = server.storage.open(place)
        self.outside = {name: servers[store.server] for name, store in workload.outside.items()}
        self.log = LogDatabase(servers[LOG], self.namespace, layout.log) if layout.log else None

    @property
    def names(self) -> dict[str, str]:
        return {name: store.place.database for name, store in self.stores.items()}

    def save_manifest(self, folder: Path, protocol: str) -> None:
        """Call this before they are created, so that `recover` can find them however the run ends."""
        places = {name: store.place for name, store in self.stores.items()}
        manifest = Manifest(
            protocol=protocol,
            own=bool(self.layout.service),
            namespace=self.namespace,
            log=self.namespace if self.log else None,
            stores=[
                StoreEntry(
                    name=name,
                    engine=at.store.engine,
                    database=at.database,
                    server=at.server.name,
                    api=bool(at.store.api),
                )
                for name, at in places.items()
            ],
            servers={name: server.place for name, server in self.servers.items() if not server.local},
        )
        save(folder / MANIFEST, manifest)

    async def create(self) -> None:
        layout = self.layout
        inbox, source = layout.inbox or layout.messages, layout.setting.workload.source
        creations = [
            store.create(
                source, inbox=inbox, outbox=layout.messages, tailed=layout.tailed, fenced=layout.fenced
            )
            for store in self.stores.values()
        ]
        await together(
            creations
            + (
                [self.log.create(tailed=layout.tailed, synchronous=LOG in layout.setting.synchronous)]
                if self.log
                else []
            )
        )
        for server in self.servers.values():
            if server.engine.tune:
                await server.engine.tune(server, layout.setting)

    async def empty_outside(self) -> None:
        """Their servers are indoubt's own, and serve one trial at a time."""
        for name, server in self.outside.items():
            assert server.engine.outside
            try:
                await server.engine.outside.empty(server)
                if admit := server.engine.outside.admit_anyone:
                    await admit(server, not self.layout.setting.workload.outside[name].needs_password)
            except QueryError as error:
                raise RunError(f"could not empty {server}: {error}") from None

    async def copy(self, original: "Databases") -> None:
        """In place of `create`, for a user's service."""
        original.close()
        await together(
            copy_database(store.place.server, original.names[name], store.place.database)
            for name, store in self.stores.items()
        )

    async def drop(self, but_on: Collection[str] = ()) -> None:
        """Drop them all, except on the servers named."""
        drops = [store.drop() for store in self.stores.values() if store.place.server.name not in but_on]
        if self.log and LOG not in but_on:
            drops.append(self.log.drop())
        await together(drops)
        if self.layout.lock:
            await drop_database(self.servers[LOCK_SERVER], self.namespace)

    def close(self) -> None:
        for database in filter(None, (*self.stores.values(), self.log)):
            database.close()

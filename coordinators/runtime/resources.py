"""The pools and logs of one process. Each is made once, when a protocol first asks for it."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from coordinators.engines import LOG_ENGINE, traits
from coordinators.model import Coordinator
from coordinators.points import Points
from coordinators.retry import slowest_s
from coordinators.runtime.lease import Lease
from coordinators.runtime.pruning import Memory, Pruner, Requests, inbox_memory
from coordinators.runtime.spec import LOG, Spec
from coordinators.stores.api.client import Api, HttpApi
from coordinators.stores.api.store import ApiStore
from coordinators.stores.branches import Branches
from coordinators.stores.database import Database
from coordinators.stores.group import GroupCommit
from coordinators.stores.inbox import Store
from coordinators.stores.local import SqlStore
from coordinators.stores.message import Dispatch, Outbox
from coordinators.stores.outbox import SqlOutbox
from coordinators.stores.redis.connection import Keyspace
from coordinators.stores.redis.outbox import RedisMemory, RedisOutbox
from coordinators.stores.redis.store import RedisStore


class Resources:
    def __init__(self, spec: Spec, points: Points, tasks: asyncio.TaskGroup) -> None:
        self.spec = spec
        self.tuning = spec.tuning
        self.points = points
        self.tasks = tasks
        self.chores: list[Callable[[], Coroutine[Any, Any, None]]] = []  # run for ever, once all is wired
        self._databases: dict[str, Database] = {}
        self.keyspaces = {
            name: Keyspace(site.address, spec.tuning, points, site=site.server)
            for name, site in spec.stores.items()
            if traits(site.engine).language == "lua"
        }

    @property
    def longest_delay_s(self) -> float:
        return max(slowest_s(each.steps) for each in self.spec.transactions)

    def start(self) -> None:
        for chore in self.chores:
            self.tasks.create_task(chore())

    def close(self) -> None:
        for database in self._databases.values():
            database.close()
        for keyspace in self.keyspaces.values():
            keyspace.close()

    def database(self, store: str) -> Database:
        if store not in self._databases:
            engine, address, server = self.spec.stores[store]
            self._databases[store] = Database(
                engine,
                address,
                self.tuning,
                self.points,
                site=server,
                longest_delay_s=self.longest_delay_s,
                synchronous=server in self.spec.synchronous,
            )
        return self._databases[store]

    def store(self, name: str, dispatch: Dispatch) -> Store:
        if keyspace := self.keyspaces.get(name):
            return RedisStore(keyspace, dispatch)
        return SqlStore(self.database(name), dispatch)

    @cached_property
    def apis(self) -> Mapping[str, Api]:
        apis = {name: HttpApi(name, at, self.tuning, self.points) for name, at in self.spec.apis.items()}
        self.chores += (api.run for api in apis.values())
        return apis

    def with_apis(self, stores: Mapping[str, Store], apis: Mapping[str, Api]) -> dict[str, Store]:
        """These stores, and the API stores, whose inbox and outbox are those of the first SQL one."""
        own = next((store for store in stores.values() if isinstance(store, SqlStore)), None)
        return {**stores, **{name: ApiStore(api, own, self.points) for name, api in apis.items()}}

    def branches(self) -> dict[str, Branches]:
        return {
            name: Branches(name, number, self.database(name), self.spec.namespace)
            for number, name in enumerate(self.spec.stores)
        }

    def outbox(self, store: str) -> Outbox:
        if keyspace := self.keyspaces.get(store):
            return RedisOutbox(f"store-{store}", keyspace)
        return SqlOutbox(f"store-{store}", self.database(store), renumbers=self.spec.lag_s > 0)

    def inboxes(self) -> list[Memory]:
        return [
            RedisMemory(self.keyspaces[store])
            if store in self.keyspaces
            else inbox_memory(self.database(store))
            for store in self.spec.stores
        ]

    @cached_property
    def log(self) -> Database:
        assert self.spec.log
        log = self._databases[""] = Database(
            LOG_ENGINE,
            self.spec.log,
            self.tuning,
            self.points,
            site=LOG,
            synchronous=LOG in self.spec.synchronous,
        )
        return log

    @cached_property
    def group(self) -> GroupCommit:
        group = GroupCommit(self.log)
        self.chores.append(group.run)
        return group

    @cached_property
    def lease(self) -> Lease:
        lease = Lease(self.spec.name, self.log, self.tuning)
        self.chores.append(lease.run)
        return lease

    def pruned(self, coordinator: Coordinator, pruner: Pruner, lease: Lease | None) -> Coordinator:
        """Prune behind the requests of every coordinator."""
        spec, requests, retention_s = self.spec, Requests(coordinator), self.tuning.retention_s
        shared = len(spec.coordinators) > 1
        if shared and not lease:  # gateways cannot ask each other, so they allow the longest admission
            wait_s = spec.lock[0].wait_s if spec.lock else 0
            retention_s = max(retention_s, wait_s + self.tuning.retry_budget_s + self.longest_delay_s + 1)
        if lease:
            lease.cutoff_ms = partial(requests.cutoff_ms, retention_s)

        async def cutoff_ms() -> int:
            others = await lease.cutoffs_ms() if shared and lease else []
            return min([requests.cutoff_ms(retention_s), *others])

        self.chores.append(partial(replace(pruner, lag_s=spec.lag_s).run, cutoff_ms))
        return requests

import re
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path

import pytest

from coordinators.model import Refused, Tuning
from coordinators.points import Points
from coordinators.stores.action import run_action
from coordinators.stores.database import Database
from harness.engines.databases import create_database, drop_database
from tests.support.servers import query
from workloads import witness
from workloads.loader import load_workload

NUMBERS = count()


class Stores:
    """A workload's databases, with no protocol: the test chooses the order of the actions."""

    def __init__(self, workload, databases):
        self.workload = workload
        self.databases = databases

    async def act(self, store, action, params):
        """Commit one action, and return its columns; None if it is refused."""
        async with self.databases[store].session() as connection:
            connection.abandon = ("ROLLBACK",)
            try:
                _, returned, _ = await run_action(connection, ["BEGIN"], action, params)
            except Refused:
                return None
            await connection.write("COMMIT")
            return returned

    async def rows(self, store, sql):
        return await query(self.databases[store].address, self.databases[store].engine, sql)

    async def invariants(self):
        """Each one's total, or its number of rows."""
        found = {}
        for invariant in self.workload.invariants:
            rows = [row for store, sql in invariant.queries.items() for row in await self.rows(store, sql)]
            found[invariant.name] = len(rows) if invariant.kind == "empty" else sum(n for (n,) in rows)
        return found


@pytest.fixture
async def stores(servers):
    async with AsyncExitStack() as stack:

        async def create(workload):
            databases = {}
            for store in workload.stores.values():
                server, name = servers[store.engine], f"indoubt_input_{next(NUMBERS)}"
                ours = witness.SCHEMA[store.engine]
                address = await create_database(server, name, store.setup, ours, where=store.name)
                stack.push_async_callback(drop_database, server, name)
                patient = Tuning(lock_timeout_s=60, call_timeout_s=90, retry_budget_s=90)
                databases[store.name] = Database(store.engine, address, patient, Points())
                stack.callback(databases[store.name].close)
            return Stores(workload, databases)

        yield create


@pytest.fixture
def workload_of(tmp_path):
    def load(text, **options):
        (tmp_path / "w.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_workload("w.toml", base=tmp_path, **options)

    return load


@pytest.fixture
def example():
    """The first TOML block of a page of the manual, and the one that is "added to the example above"."""
    docs = Path(__file__).parents[2] / "docs"

    def of(page):
        text = (docs / page).read_text()
        parts = text, text.partition("Added to the example above")[2]
        return "".join(re.search(r"```toml\n(.*?)```", part, re.DOTALL)[1] for part in parts)

    return of

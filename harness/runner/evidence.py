"""Reading what the servers hold once a trial's processes are halted.

A server that does not answer costs only its own part. That part is named as unread, never taken as empty.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar

import pyarrow as pa

from coordinators.model import Invalid
from coordinators.runtime.spec import LOG
from harness.analysis.audit.audit import any_partial
from harness.analysis.audit.views import as_audited
from harness.engines.engine import ANSWER_TIMEOUT_S, StoreDatabase
from harness.engines.invariants import Invariants
from harness.engines.model import QueryError, Work
from harness.engines.reading import PAGE, read_with_retries
from harness.engines.step_evidence import Found, StepEvidence
from harness.errors import RunError
from harness.runfolder.events import operations_of
from harness.runfolder.history import History
from harness.runfolder.records import Branch, Evidence, InvariantRecord, Trial
from harness.runfolder.tables import EVENTS, READS, WITNESSES
from harness.systems.databases import Databases
from workloads.model import EVIDENCE_KEYS, Workload

T = TypeVar("T")

LOOKS = 5


@dataclass
class Holdings:
    witnesses: pa.Table = field(default_factory=WITNESSES.empty_table)
    prepared: list[tuple[str, str]] = field(default_factory=list)  # store and attempt
    unfinished: set[str] = field(default_factory=set)
    parked: dict[str, str] = field(default_factory=dict)
    invariants: list[InvariantRecord] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)

    def evidence(self, events: pa.Table) -> Evidence:
        owners = operations_of(events, [attempt for _, attempt in self.prepared])
        return Evidence(
            prepared=[Branch(store=store, attempt=a, op_id=owners.get(a)) for store, a in self.prepared],
            unfinished=sorted(self.unfinished),
            parked=self.parked,
            invariants=self.invariants,
            unread=self.unread,
        )


class Effects:
    """What each store shows of a trial's operations: its witnesses, and then its steps' evidence."""

    def __init__(self, workload: Workload, evidence: StepEvidence, clients: pa.Table) -> None:
        self._workload = workload
        self._evidence = evidence
        self._clients = clients

    async def read(self, store: StoreDatabase) -> pa.Table:
        name = store.place.store.name
        found = await self._evidence.read(name)
        return pa.concat_tables([await _witnesses(store), *([self._rows(name, found)] if found else [])])

    @cached_property
    def _kinds(self) -> dict[str, int]:
        return dict(zip(self._clients["op_id"].to_pylist(), self._clients["kind"].to_pylist(), strict=True))

    def _rows(self, store: str, found: Found) -> pa.Table:
        """Transactions in one store may share a table, so each takes only its own operations from it."""
        sharing = {
            k.transaction.index
            for k in self._workload.kinds
            if any(s.store == store for s in k.transaction.all_steps)
        }
        rows = [
            {"store": store, "op_id": op_id, "kind": kind, "step": step, "verb": EVIDENCE_KEYS[verb]}
            for (kind, step, verb), ids in found.items()
            for op_id in sorted(ids.elements())
            if (own := self._kinds.get(op_id, kind)) == kind or own not in sharing
        ]
        return pa.Table.from_pylist(rows, WITNESSES)


def half_done(trial: Trial, clients: pa.Table, witnesses: pa.Table) -> bool:
    tables = clients, EVENTS.empty_table(), witnesses, READS.empty_table()
    return any_partial(as_audited(History(trial, *(table.to_pandas() for table in tables))))


async def silent_servers(databases: Databases) -> dict[str, str]:
    """The reason, for each server that does not answer."""
    silent = {}

    async def ask(name: str) -> None:
        server = databases.servers[name]
        try:
            await asyncio.wait_for(server.engine.ping(server.address), ANSWER_TIMEOUT_S)
        except (QueryError, TimeoutError) as error:
            silent[name] = f"{server} does not answer: {str(error) or 'timed out'}"

    await asyncio.gather(*map(ask, databases.servers))
    return silent


async def read_holdings(
    databases: Databases,
    invariants: Invariants,
    effects: Effects,
    away: Mapping[str, str],
    is_half_done: Callable[[pa.Table], bool] | None,
) -> Holdings:
    """`away` is the servers that are known to be gone, by name.

    `is_half_done` is None if all work has finished. Otherwise it says whether these witnesses show an
    operation that was halted half way, at which no invariant need hold.
    """
    unread = {f"{server} server": reason for server, reason in away.items()}
    for name, store in databases.stores.items():
        if reason := away.get(store.place.server.name):
            unread[name] = reason

    async def read(name: str, what: Callable[[], Awaitable[T]]) -> T | None:
        try:
            return None if name in unread else await read_with_retries(what, name)
        except RunError as error:
            unread[name] = str(error)
        except Invalid as error:
            unread[name] = f"could not read {name}: {error}"
        return None

    async def from_stores(what: Callable[[StoreDatabase], Awaitable[T]]) -> dict[str, T]:
        stores = databases.stores
        found = await asyncio.gather(*(read(name, partial(what, store)) for name, store in stores.items()))
        return {name: each for name, each in zip(stores, found, strict=True) if each is not None}

    # A commit can outlive the process that sent it, so what is read counts only between two equal looks.
    before = await from_stores(_work)
    for _ in range(LOOKS):
        found = Holdings(unread=unread)
        found.prepared = [(name, attempt) for name, work in before.items() for attempt in work.prepared]
        found.unfinished = {op_id for work in before.values() for op_id in work.unfinished}
        if databases.log:
            found.unfinished |= await read(f"{LOG} server", databases.log.unfinished) or set()
            found.parked |= await read(f"{LOG} server", databases.log.parked) or {}
        for parked in (await from_stores(lambda store: store.parked())).values():
            found.parked |= parked
        found.witnesses = pa.concat_tables([found.witnesses, *(await from_stores(effects.read)).values()])
        obstacle = _obstacle(found, is_half_done)
        found.invariants = invariants.unjudged(obstacle) if obstacle else await invariants.read()
        after = await from_stores(_work)
        if after == before:
            return found
        before = after
    unread.update(dict.fromkeys(before, "the stores were still changing after every process was halted"))
    found.invariants = invariants.unjudged("the stores were still changing")
    return found


def _obstacle(found: Holdings, is_half_done: Callable[[pa.Table], bool] | None) -> str:
    if found.unread:
        return "not every server could be read"
    if found.prepared:
        return "a branch was still prepared"
    if is_half_done and is_half_done(found.witnesses):
        return "an operation was half done at the settle deadline"
    return ""


async def _work(store: StoreDatabase) -> Work:
    work = await store.work()
    return work._replace(prepared=sorted(work.prepared))


async def _witnesses(store: StoreDatabase) -> pa.Table:
    """By rising id, which the audit takes as the order in which one operation's actions ran."""
    tables, after = [WITNESSES.empty_table()], 0
    while page := await store.witnesses(after=after, limit=PAGE):
        _, *columns = zip(*page, strict=True)
        tables.append(pa.table([[store.place.store.name] * len(page), *columns], schema=WITNESSES))
        after = page[-1].id
    return pa.concat_tables(tables)

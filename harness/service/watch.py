"""The user's own service under load: waiting until it has settled, and what keeps it from being judged.

It cannot be asked what it still has to do, so both come from its stores and from the wire.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from coordinators.model import Failed, Invalid, Outcome
from harness.analysis.wording import counted
from harness.engines.checksums import Checksums
from harness.engines.commit_log import CommitLog, Logged, LogUnreadable, TooManyRows
from harness.engines.engine import StoreDatabase
from harness.engines.reading import read_with_retries
from harness.errors import RunError
from harness.faults.wire.tap import Taps
from harness.runfolder.records import EVIDENCE, Caveat, OpenTransaction, Trial
from harness.scenario.model import Plan, Service
from harness.service.coverage import TableChecks, mark_steps
from harness.service.front import WRONG_SHAPE
from harness.service.ignoring import check_ignore
from workloads import witness

POLL_S = 0.05
LOOKS_A_QUIET = 10
MAX_LOGGED_ROWS = 100_000
USUAL_SHARE = 0.75  # of like operations: if so many made the same number of commits, fewer are too few

_RIGHT_SHAPE = 'POST /operations must answer with JSON such as {"outcome": "committed", "reason": ""}.'


class Audited(NamedTuple):
    """A trial whose load has ended, as its audit would see it."""

    clients: pa.Table
    read: Callable[[StoreDatabase], Awaitable[pa.Table]]  # a store's witnesses and evidence
    is_half_done: Callable[[pa.Table], bool]  # whether those show an operation that is


class ServiceWatch:
    def __init__(self, plan: Plan, service: Service, stores: Mapping[str, StoreDatabase], taps: Taps) -> None:
        self._name, self._setting = plan.protocol, plan.setting
        self._plan = plan
        self._service = service
        self._stores = stores
        self._taps = taps
        self._checksums = {name: Checksums(stores[name]) for name in taps.traffic.wires}
        self._checks = {
            name: TableChecks(plan.setting.workload, name, service.ignore) for name in taps.traffic.wires
        }
        self._logs: dict[str, CommitLog] = {}
        self._open_logs = AsyncExitStack()
        self._left_open: list[OpenTransaction] = []
        self._cut_short: list[str] = []
        self._unchecked: list[str] = []
        self._logged: dict[str, int] = {}  # the commits in each log that could be read

    async def before_start(self) -> None:
        """Any table that appears later is the service's own."""
        for name, checksums in self._checksums.items():
            await read_with_retries(checksums.list_tables, name)

    async def before_load(self) -> None:
        self._taps.traffic.carried.clear()
        for name, checksums in self._checksums.items():
            store = self._stores[name]
            await read_with_retries(partial(checksums.begin, self._checks[name].unchecked(checksums.tables)))
            if open_log := store.place.server.storage.open_log:
                with suppress(LogUnreadable):
                    self._logs[name] = await self._open_logs.enter_async_context(open_log(store.address))

    async def close(self) -> None:
        """A database whose log is being read cannot be dropped."""
        await self._open_logs.aclose()

    async def settle(self, audited: Audited) -> bool:
        """Whether, in time, no work was left and nothing had changed for the service's quiet time."""
        quiet_s, stores, traffic = self._service.quiet_s, self._stores.values(), self._taps.traffic
        since_s, before = time.monotonic(), None
        deadline = since_s + self._setting.settle_timeout_s
        while True:
            began_s, look = time.monotonic(), None
            self._cut_short = []
            with suppress(Failed, Invalid):
                if not any([await store.prepared() for store in stores]):
                    look = pa.concat_tables([await audited.read(store) for store in stores])
            self._left_open = [
                OpenTransaction(store=transaction.store, op_id=op_id or None)
                for transaction in traffic.left_open(for_s=quiet_s)
                for op_id in transaction.op_ids or [""]
            ]
            if look is None or before is None or not look.equals(before):
                since_s = time.monotonic()
            elif began_s - since_s >= quiet_s and not self._left_open and not audited.is_half_done(look):
                self._cut_short = cut_short(audited.clients, look, self._commits())
                if not self._cut_short:
                    return True
            if time.monotonic() > deadline:
                return False
            before = look
            await asyncio.sleep(max(quiet_s / LOOKS_A_QUIET, POLL_S))

    async def look_back(self, away: Collection[str]) -> None:
        """Read what it changed, before the evidence is read. `away` is the servers that are gone."""
        if not away:
            await check_ignore(self._plan, self._stores)
        for name, checksums in self._checksums.items():
            if self._stores[name].place.server.name in away:
                continue
            try:
                changed = await read_with_retries(checksums.changed, name)
                self._unchecked += self._checks[name].doubts(changed, self._name)
            except RunError as error:
                self._unchecked.append(str(error))
            if name in self._logs:
                with suppress(LogUnreadable, TooManyRows):
                    self._note(name, await self._logs[name].read(MAX_LOGGED_ROWS))

    def audit(self, trial: Trial, clients: pa.Table, witnesses: pa.Table) -> None:
        """Call this once the trial has its evidence."""
        mark_steps(trial, self._setting.workload, self._service.ignore)
        trial.prepares = bool(self._taps.traffic.branches or trial.evidence.prepared)
        trial.evidence.left_open = self._left_open
        trial.unjudged += [*self._unsettled(trial), *self._unchecked]
        trial.unjudged += self._past_the_proxy(witnesses)
        _add_unknowns(trial, clients)

    def _note(self, store: str, logged: Sequence[Logged]) -> None:
        """A bystander's commit has its witness. Any branch is claimed, so that it is found and cleared."""
        own = [each for each in logged if all(change.table != witness.TABLE for change in each.changes)]
        self._logged[store] = sum(each.verb == "commit" for each in own)
        for xid in {each.xid for each in own if each.verb == "prepare"}:
            if (self._stores[store].place.server.name, xid) not in self._taps.traffic.branches:
                self._taps.traffic.claim(store, xid, True)

    def _commits(self) -> Counter[str]:
        commits = Counter[str]()
        for (op_id, verb, _), count in self._taps.traffic.counts.items():
            if verb == "commit":
                commits[op_id] += count
        return commits

    def _unsettled(self, trial: Trial) -> Iterator[str]:
        if self._cut_short:
            yield (
                f"when settle.timeout ended, {counted(len(self._cut_short), 'operation')} had made"
                f" fewer commits than others of that transaction do, such as {self._cut_short[0]}:"
                " set settle.timeout above the service's longest retry timer"
            )
        elif not trial.settled and not self._left_open:
            yield "it had not been quiet for long enough when settle.timeout ended"

    def _past_the_proxy(self, witnesses: pa.Table) -> Iterator[str]:
        """Where the log could not be read, evidence shows that there was at least one commit."""
        rows = witnesses.select(["store", "verb"]).to_pylist()
        shown = {row["store"] for row in rows if row["verb"] in EVIDENCE}
        for store in self._taps.traffic.wires:
            if self._logged.get(store, int(store in shown)) > self._taps.traffic.carried[store]:
                yield (
                    f'"{store}" was changed by a connection that did not pass the proxy: connect only to the'
                    " host and port that the service is given, and turn off any switch to a Unix socket"
                )


def cut_short(clients: pa.Table, witnesses: pa.Table, commits: Mapping[str, int]) -> list[str]:
    """The operations that have made fewer commits than others of their kind with the same effects.

    Their last commit is still to come, such as the one that marks a message as sent, and a repeat with it.
    """
    effects = defaultdict[str, set[tuple[int, str]]](set)
    for row in witnesses.select(["op_id", "step", "verb"]).to_pylist():
        effects[row["op_id"]].add((row["step"], row["verb"]))
    alike = defaultdict[object, dict[str, bool]](dict)  # for each, whether its client was told an outcome
    for row in clients.select(["op_id", "kind", "outcome"]).to_pylist():
        if (op_id := row["op_id"]) in effects and commits.get(op_id):
            alike[row["kind"], frozenset(effects[op_id])][op_id] = row["outcome"] != Outcome.UNKNOWN
    found = []
    for operations in alike.values():
        if counts := Counter(commits[op_id] for op_id, told in operations.items() if told):
            ((commonest, times),) = counts.most_common(1)
            fewest = commonest if times >= USUAL_SHARE * counts.total() else min(counts)
            found += [op_id for op_id in operations if commits[op_id] < fewest]
    return found


def _add_unknowns(trial: Trial, clients: pa.Table) -> None:
    rows = clients.select(["kind", "outcome", "reason"]).to_pylist()
    own = [row for row in rows if not trial.kinds[row["kind"]].bystander]
    unknown = Counter(row["reason"] or "" for row in own if row["outcome"] == Outcome.UNKNOWN)
    if own and unknown.total() == len(own):
        trial.unjudged.append(
            f"no client was told an outcome ({unknown.most_common(1)[0][0] or 'no reason'})"
        )
    if wrong := Counter({reason: n for reason, n in unknown.items() if reason.startswith(WRONG_SHAPE)}):
        text = (
            f"Under {trial.protocol}, {counted(wrong.total(), 'operation')} got {wrong.most_common(1)[0][0]}."
        )
        trial.caveats.append(Caveat(text=f"{text} {_RIGHT_SHAPE}", protocols=[trial.protocol]))

"""Recording each commit of a service: the wire says who sends it and when, and the server's log what it did.

The requests that may commit pass one at a time, and the log is read on both sides of each. So what is new
in the log is that request's. One that waits for a lock cannot keep the others back, so after a moment they
pass it, and the tables that each one names then tell their commits apart.
"""

import asyncio
import hashlib
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from harness.analysis.crashes.points import CrashPoint
from harness.analysis.crashes.values import moment_s, number
from harness.engines.commit_log import CommitLog, TooManyRows
from harness.engines.wire import WORK, Kind, Statement, as_bytes
from harness.runfolder.crashes import Commit, Reception, Signature
from harness.runfolder.rows import Change, Values, Verb
from harness.scenario.secrets import scrubbed

PATIENCE_S = 0.25  # with a request that may be waiting for a lock
COMMIT_PATIENCE_S = 10.0  # with one whose statements have all been answered
MAX_ROWS = 10_000  # that are changed while one operation is watched, the background's included
MAX_TEXT_LENGTH = 4000  # of a value or a statement; the rest is kept as a digest
SHOWN_STATEMENTS = 50

_LITERAL = re.compile(r"'(?:[^'\\]|\\.)*+'|/\*.*?\*/|\b\w*\d\w*", re.DOTALL)


@dataclass(eq=False)
class Passage:
    """A request that ends a transaction, from its arrival until its answer."""

    process: str
    store: str
    verb: Verb
    statements: Sequence[Statement]  # of the transaction
    of_branch: bool
    overdue_s: float = 0.0  # when others stop waiting for it
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    seen: list[Commit] = field(default_factory=list)  # in the log, while it was under way

    @property
    def may_write(self) -> bool:
        return any(each.meaning.may_write for each in self.statements)

    @property
    def written(self) -> set[str]:
        return {
            name for each in self.statements if each.meaning.kind is Kind.WRITE for name in each.meaning.names
        }

    @property
    def signature(self) -> Signature:
        """The tables that it writes to; or, as a function may write anywhere, every word of its SQL."""
        texts = (_LITERAL.sub(" ", each.meaning.sql) for each in self.statements if each.meaning.kind in WORK)
        names = self.written or {word.lower() for text in texts for word in re.findall(r"\w+", text)}
        digest = hashlib.sha256(as_bytes(" ".join(sorted(names)))).hexdigest()[:12]
        return Signature(self.store, self.verb, digest)

    def names(self, commit: Commit) -> bool:
        tables = {change.table.rpartition(".")[2].lower() for change in commit.changes}
        return not tables.isdisjoint(name.lower() for name in self.written)

    def claim(self, commit: Commit) -> int:
        """How likely it is to have made a commit that came while it was under way."""
        if commit.verb != self.verb or not any(commit is each for each in self.seen):
            return 0
        return 1 + self.may_write + self.names(commit)


@dataclass
class Trap:
    """Holds the request or the answer at a point, while its process is killed."""

    point: CrashPoint
    own: Callable[[Sequence[Commit]], list[Commit]]  # leaves out the background's
    sprung: asyncio.Future[str] = field(default_factory=asyncio.Future)  # with the process
    released: asyncio.Event = field(default_factory=asyncio.Event)

    async def spring(self, process: str) -> None:
        self.sprung.set_result(process)
        await self.released.wait()


class Recorder:
    def __init__(self, logs: Mapping[str, CommitLog], secrets: Sequence[str]) -> None:
        """`logs` are by store."""
        self.commits: list[Commit] = []  # of each store, in the order of its log
        self.in_vain: set[Signature] = set()
        self.gets: set[Signature] = set()
        self.trap: Trap | None = None
        self._logs = logs
        self._secrets = secrets
        self._zero_s = time.monotonic()
        self._rows = 0
        self._turns = {store: asyncio.Lock() for store in logs}
        self._reading = {store: asyncio.Lock() for store in logs}
        self._passing: list[Passage] = []

    def now_s(self) -> float:
        return time.monotonic() - self._zero_s

    async def begin(self) -> list[Commit]:
        """Start a new record, with its own clock. Returns the commits of the last."""
        await self.look()
        commits, self.commits, self.in_vain, self.gets = self.commits, [], set(), set()
        self._zero_s, self._rows = time.monotonic(), 0
        return commits

    async def look(self) -> None:
        """Take in what has committed past the wire."""
        for store in self._logs:
            await self._read(store)

    async def finish(self) -> None:
        """Returns once no read is under way, so that the logs can be closed."""
        for lock in self._reading.values():
            await lock.acquire()

    async def before(self, passage: Passage) -> bool:
        """Returns once the request may be sent. False if its process was killed instead."""
        trap = self.trap
        async with self._turns[passage.store]:
            for other in [each for each in self._passing if each.store == passage.store]:
                with suppress(TimeoutError):
                    async with asyncio.timeout(other.overdue_s - time.monotonic()):
                        await other.ended.wait()
            await self._read(passage.store)
            if await self._dies_before(passage.process, passage.signature, trap):
                return False
            has_run = passage.may_write and all(each.ok for each in passage.statements)
            passage.overdue_s = time.monotonic() + (COMMIT_PATIENCE_S if has_run else PATIENCE_S)
            self._passing.append(passage)
        return True

    async def after(self, passage: Passage, *, ok: bool) -> bool:
        """Returns once the answer may be passed on. False if its process was killed instead."""
        try:
            await self._read(passage.store)
            commit = self._commit_of(passage, ok)
            return not (commit and await self._dies_after(passage.process, commit))
        finally:
            self.forget(passage)

    async def call(
        self,
        process: str | None,
        signature: Signature,
        carry_out: Callable[[], tuple[Reception, Values | None]],
    ) -> bool:
        """Have a stand-in carry out a call, and record its row. False if its process was killed instead."""
        trap = self.trap
        await self.look()  # so that it follows the commit that caused it
        if process and await self._dies_before(process, signature, trap):
            return False
        reception, row = carry_out()
        commit = Commit(t_s=self.now_s(), signature=signature, process=process, reception=reception)
        if row:
            self._count_rows(1)
            kept = {self._fit(column): text and self._fit(text) for column, text in row.items()}
            commit.changes = [Change(table=signature.names, new=kept)]
        self.commits.append(commit)
        return not (process and await self._dies_after(process, commit))

    def forget(self, passage: Passage) -> None:
        """It has been answered, or never will be."""
        if passage in self._passing:
            self._passing.remove(passage)
        passage.ended.set()

    async def _dies_before(self, process: str, signature: Signature, earlier: Trap | None) -> bool:
        """`earlier` is the trap that was set when the request came, and may have killed its sender."""
        if earlier and earlier.sprung.done() and earlier.sprung.result() == process:
            await earlier.released.wait()
            return True
        if (trap := self._armed()) and trap.point.is_next(process, signature, trap.own(self.commits)):
            await trap.spring(process)
            return True
        return False

    async def _dies_after(self, process: str, commit: Commit) -> bool:
        if (trap := self._armed()) and trap.point.is_last(commit, trap.own(self.commits)):
            await trap.spring(process)
            return True
        return False

    def _count_rows(self, count: int) -> None:
        self._rows += count
        if self._rows > MAX_ROWS:
            raise TooManyRows(MAX_ROWS)

    def _armed(self) -> Trap | None:
        return self.trap if self.trap and not self.trap.sprung.done() else None

    def _commit_of(self, passage: Passage, ok: bool) -> Commit | None:
        """The commit that it made. A rollback, or a write that the log does not show, has no rows."""
        own = [
            each
            for each in passage.seen
            if each.process is None and 0 < passage.claim(each) == max(p.claim(each) for p in self._passing)
        ]
        commit = max(own, key=passage.claim, default=None)
        if not commit:
            writes = [each for each in passage.statements if each.meaning.kind is Kind.WRITE]
            if passage.verb == "commit":
                writes = [each for each in writes if each.rows]
            if not ok or not (writes or passage.of_branch):
                self.in_vain.add(passage.signature)
                return None
            self.commits.append(commit := Commit(t_s=self.now_s(), signature=passage.signature, process=None))
        commit.signature, commit.process = passage.signature, passage.process
        texts = [each.meaning.sql for each in passage.statements if each.meaning.sql]
        if len(texts) > SHOWN_STATEMENTS:
            texts = [each.meaning.sql for each in passage.statements if each.meaning.may_write] or texts
        commit.statements = [self._fit(text) for text in texts[:SHOWN_STATEMENTS]]
        return commit

    async def _read(self, store: str) -> None:
        """It is not cut short with a connection, since the log gives each commit only once."""
        await asyncio.shield(self._take_in(store))

    async def _take_in(self, store: str) -> None:
        async with self._reading[store]:
            for verb, changes, _ in await self._logs[store].read(MAX_ROWS):
                self._count_rows(len(changes))
                signature = Signature(store, verb, " ".join(sorted({change.table for change in changes})))
                kept = [Change(table=c.table, old=self._kept(c.old), new=self._kept(c.new)) for c in changes]
                self.commits.append(Commit(t_s=self.now_s(), signature=signature, process=None, changes=kept))
                for passage in self._passing:
                    if passage.store == store:
                        passage.seen.append(self.commits[-1])

    def _kept(self, values: Values | None) -> Values | None:
        """A number or a time is no secret, and must stay as it is to be compared."""
        if values is None:
            return None
        return {
            column: text if not text or number(text) is not None or moment_s(text) else self._fit(text)
            for column, text in values.items()
        }

    def _fit(self, text: str) -> str:
        """The text as it may be saved."""
        text = as_bytes(scrubbed(text, self._secrets)).decode(errors="backslashreplace")
        if len(text) > MAX_TEXT_LENGTH:
            return f"{text[:MAX_TEXT_LENGTH]}... #{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        return text

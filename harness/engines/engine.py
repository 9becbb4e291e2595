"""The interfaces of this folder: an engine, one server of it, and one store's database on that server."""

import asyncio
import signal
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from coordinators.model import Address, Tls
from harness.engines.catalogue import Catalogue
from harness.engines.commit_log import CommitLog
from harness.engines.findings import Finding
from harness.engines.model import Command, Demand, Description, Home, Letter, QueryError, Witness, Work
from harness.engines.wire import Wire
from harness.errors import RunError
from harness.processes.logs import tail
from harness.processes.process import Process
from harness.scenario.model import Setting
from workloads.model import StoreSpec

ANSWER_TIMEOUT_S = 10.0
POLL_S = 0.02


class Admin(Protocol):
    """A connection outside any protocol. Any failure is a QueryError."""

    async def run(self, sql: str, copy_data: str | None = None) -> list[tuple[Any, ...]]: ...

    async def query(self, sql: str) -> list[tuple[Any, ...]]:
        """Run what is meant only to read."""

    async def commit(self) -> None: ...

    async def create_database(self, name: str) -> None: ...

    async def existing(self, names: Collection[str]) -> set[str]: ...

    async def end_sessions(self, name: str) -> bool:
        """Tell the database's sessions to end. False if there is none."""

    async def drop_database(self, name: str, timeout_s: int) -> None: ...

    async def fsyncs(self) -> int | None: ...


@dataclass(frozen=True)
class Storage:
    """How an engine holds stores. In a fix, {user} is the account."""

    connect: Callable[[Address], AbstractAsyncContextManager[Admin]]
    open: Callable[["Place"], "StoreDatabase"]
    sql: bool  # it has tables, and can prepare a transaction
    fix_to_create: str
    fix_to_follow: str = ""  # its transaction log
    before_our_tables: tuple[str, ...] = ()
    check_recovery: Callable[["StoreDatabase"], Awaitable[Finding]] | None = None
    one_manager: bool = False  # after a kill it can lose branches, if several managers prepared them
    catalogue: Catalogue | None = None  # if it has tables
    wire: Wire | None = None
    open_log: Callable[[Address], AbstractAsyncContextManager[CommitLog]] | None = None  # of one database
    copy_database: Callable[[Admin, str, str], Awaitable[None]] | None = None  # from a name, to a name


@dataclass(frozen=True)
class Replication:
    """How one local server follows another. Both begin as copies of one empty data folder."""

    primary_flags: Callable[[bool], list[str]]  # given whether its commits wait for the standby
    standby_flags: Callable[[Home, Address], list[str]]  # given the primary; it may write files
    follow: Callable[[Admin, Address], Awaitable[None]]  # on the standby, once both are running
    has_caught_up: Callable[[Admin, Admin], Awaitable[bool]]  # given the primary and the standby
    promote: Callable[[Admin], Awaitable[None]]  # once it has applied all that it received
    why_stalled: Callable[[Admin], Awaitable[str | None]]  # on a standby, which then never catches up
    why_not_waiting: Callable[[Admin], Awaitable[str | None]]  # on a primary that is meant to wait
    own_files: tuple[str, ...] = ()  # of the data folder, which no copy may share
    own_settings: tuple[str, ...] = ()  # those in which a pair differs from a single server


@dataclass(frozen=True)
class Outside:
    """How a user's service is given a whole server, as an outside store. Any failure is a QueryError."""

    empty: Callable[["Server"], Awaitable[None]]
    # Given whether a client that has been told no password may log in.
    admit_anyone: Callable[["Server", bool], Awaitable[None]] | None = None
    database: str = ""  # that the service is told to use
    # The messages in each queue that no consumer has acknowledged, if they can be counted.
    queued: Callable[[Address], Awaitable[dict[str, int]]] | None = None


@dataclass(frozen=True, kw_only=True)
class Engine:
    """A kind of server: how to install, start, check and inspect one."""

    name: str
    title: str
    ports: Mapping[str, int]  # the default for each URL scheme
    database: str  # the one to connect to when the URL names none
    package: str = ""  # on conda-forge
    version: str = ""
    programs: tuple[str, ...] = ()
    settings: Mapping[str, str] = field(default_factory=dict)  # of a local server, and of docker-compose.yml
    # Given the password: writes files, names what to run once.
    prepare: Callable[[Home, str], Command] = lambda home, password: []
    command: Callable[[Home, int], Command] = lambda home, port: []  # given the port
    # In place of the six above: a server that the harness itself is, given its name and its log.
    in_process: Callable[[str, "Engine", Path], "InProcess"] | None = None
    ping: Callable[[Address], Awaitable[object]]  # raises QueryError, as does `describe`
    describe: Callable[[Address], Awaitable[Description]]
    check: Callable[["Server", Sequence[Demand]], AsyncIterator[Finding]]  # given every trial of the run
    storage: Storage | None = None  # a broker has none
    outside: Outside | None = None
    replication: Replication | None = None
    tune: Callable[["Server", Setting], Awaitable[None]] | None = None  # for one trial, after its set-up
    numbered_databases: bool = False  # a URL's path is a number
    port_count: int = 1  # a local server listens on so many, from its own port up
    program_folder: str = ""  # of its package, to look in before bin and sbin
    homebrew: str = ""  # its package there, if conda-forge has no build for macOS
    negotiates_tls: bool = False  # a client can ask whether the server offers it
    stop_signal: signal.Signals = signal.SIGTERM


class Server(ABC):
    """What a run can do to a server, whoever started it."""

    local: bool
    start_timeout_s = 120.0

    def __init__(self, name: str, engine: Engine, address: Address, log: Path) -> None:
        self.name = name  # also its name as a fault's target
        self.engine = engine
        self.address = address
        self.log = log
        self.version = ""
        self.settings: dict[str, str] = {}
        self.process: Process | None = None
        self.kill_hazard: Finding | None = None  # why it could lose a prepared branch if it were killed

    def __str__(self) -> str:
        return f"the {self.name} server at {self.place}"

    @property
    def place(self) -> str:
        return f"{self.address.host}:{self.address.port}"

    @property
    def storage(self) -> Storage:
        assert self.engine.storage
        return self.engine.storage

    @abstractmethod
    def can(self, kind: str) -> bool:
        """Whether this fault (kill, stop, pause or failover) can be both caused and healed."""

    @abstractmethod
    async def kill(self) -> None: ...

    @abstractmethod
    async def stop(self) -> None: ...

    @abstractmethod
    async def pause(self) -> None: ...

    @abstractmethod
    async def resume(self) -> None: ...

    async def lose_primary(self) -> None:
        """Begin a failover, which `start` ends. With no standby this is a kill."""
        await self.kill()

    @abstractmethod
    async def start(self) -> None:
        """Return once the server answers, with the port and data that it had. A paused one is resumed."""

    async def _describe(self) -> None:
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT_S):
                self.version, self.settings, refusal, encrypted = await self.engine.describe(self.address)
        except (QueryError, TimeoutError) as error:
            reason = str(error) or f"no answer in {ANSWER_TIMEOUT_S:g} s"
            raise RunError(f"cannot connect to {self}: {reason}") from None
        if refusal:
            raise RunError(f"cannot use {self}: {refusal}")
        if self.address.tls == Tls("prefer"):  # settled once, so that every driver does the same
            self.address = replace(self.address, tls=Tls("require") if encrypted else None)

    async def _silence(self, timeout_s: float = ANSWER_TIMEOUT_S) -> str | None:
        """Why the server does not answer, or None if it does."""
        try:
            async with asyncio.timeout(timeout_s):
                await self.engine.ping(self.address)
        except (QueryError, TimeoutError) as error:
            return str(error) or "no answer"
        return None

    async def _await_answer(self) -> None:
        reason: str | None = "no answer"
        try:
            async with asyncio.timeout(self.start_timeout_s):
                while reason := await self._silence():
                    await asyncio.sleep(POLL_S)
        except TimeoutError:
            raise RunError(
                f"{self} did not answer {self.start_timeout_s:g} s after its start: {reason}{tail(self.log)}"
            ) from None


class InProcess(Server):
    """A server that runs no program."""

    local = True

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...


@dataclass(frozen=True)
class Place:
    """Where one store of one trial lives."""

    store: StoreSpec
    number: int
    namespace: str
    database: str
    server: Server
    synchronous: bool = False  # whether commits there may wait for a standby
    xids: set[str] | None = None  # if the system makes its own: those seen on the wire. They are its attempts

    @property
    def catalogue(self) -> Catalogue:
        assert self.server.storage.catalogue
        return self.server.storage.catalogue


class StoreDatabase(Protocol):
    """Reads raise `Failed` while the server is away."""

    place: Place
    address: Address

    async def create(
        self, source: str, *, inbox: bool, outbox: bool, tailed: bool, fenced: bool = False
    ) -> None: ...

    async def drop(self) -> None: ...

    def close(self) -> None: ...

    async def witnesses(
        self, *, after: int | None = None, ids: Collection[int] = (), op_ids: Collection[str] = (), limit: int
    ) -> list[Witness]:
        """In one snapshot, by rising id: those above `after`, and those with these ids or operations."""

    async def prepared(self) -> list[str]: ...

    async def finish(self, attempt: str, commit: bool) -> bool:
        """Commit or roll back a prepared branch. False if the server has no such branch."""

    async def work(self) -> Work: ...

    async def parked(self) -> dict[str, str]:
        """Operation to reason."""

    async def letters(self) -> list[Letter]: ...

    async def unpark(self, letter: Letter) -> None:
        """Forget a parked entry, so that its action can be tried again."""

    async def query(self, text: str) -> Sequence[Sequence[Any]]:
        """Run one of the user's invariant queries. Raises `Invalid` if it is wrong."""

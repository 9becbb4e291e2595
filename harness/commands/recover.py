"""`indoubt recover`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from rich.table import Table

from coordinators.model import Failed, Invalid
from coordinators.runtime.spec import LOG
from harness.commands.signals import run_to_end
from harness.commands.terminal import Terminal
from harness.engines.databases import existing
from harness.engines.direct import direct_resources
from harness.engines.engine import Server
from harness.engines.invariants import Invariants
from harness.engines.options import ServerOptions
from harness.engines.remote import RemoteServer
from harness.engines.table import ENGINES
from harness.engines.urls import option
from harness.errors import RunError
from harness.recovery.calls import StoppedCalls
from harness.recovery.leftovers import Doubt, StoppedTrial, manifests
from harness.recovery.rule import Action
from harness.recovery.sagas import Sagas
from harness.runfolder.manifest import START, Manifest, holding
from harness.systems.system import Finishing
from harness.systems.table import SYSTEMS
from workloads.errors import InputError


def recover(folder: Path, options: ServerOptions, *, apply: bool, drop: bool) -> int:
    trials, damage = manifests(folder)
    used = {
        server_name: trial.servers[server_name]
        for trial in trials.values()
        for server_name, _ in trial.databases
    }
    options.check_names([entry.server for trial in trials.values() for entry in trial.stores])
    if missing := [
        f"{option(server_name)} (it was at {at})"
        for server_name, at in used.items()
        if not options.has_url(server_name)
    ]:
        raise InputError(f"{folder}: give the URLs that the run had: {', '.join(missing)}")
    try:
        with holding(folder) as held:
            if not held and (apply or drop):
                raise RunError(f"{folder} is in use by its run, or by another recover; let that end first")
            if not held:
                print("The run is still alive, so what follows may be work in progress.")
            recovery = _Recovery(apply, drop, damage)
            run_to_end(recovery.run(folder, trials, used, options))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    if recovery.pending and not apply and not drop:
        print("--apply takes these actions.")
    if recovery.damage or recovery.left:
        text = "\n  ".join(["not everything could be done:", *recovery.damage, *recovery.left])
        raise (InputError if recovery.damage else RunError)(f"{text}\nIt is safe to run recover again.")
    if not used:
        print("Nothing is left: the run had no database on a server of yours.")
    elif not recovery.kept:
        print("None of the run's databases is left on these servers.")
    else:
        print("--drop removes the databases.")
    return int(apply and recovery.pending)


@dataclass
class _Recovery:
    apply: bool
    drop: bool
    damage: list[str]  # to the run folder
    left: list[str] = field(default_factory=list)  # what could not be done, and why
    pending: bool = False  # something is unfinished or wrong
    kept: bool = False
    away: set[str] = field(default_factory=set)  # servers that may be other than the one that answers

    async def run(
        self, folder: Path, trials: Mapping[Path, Manifest], used: Mapping[str, str], options: ServerOptions
    ) -> None:
        servers: dict[str, Server] = {}
        found: set[tuple[str, str]] = set()
        for server_name, was_at in used.items():
            engine = next(
                ENGINES[t.engine_of(server_name)] for t in trials.values() if server_name in t.servers
            )
            address = options.address(server_name, engine)
            assert address
            server = RemoteServer(server_name, engine, address, {}, folder / "logs" / f"{server_name}.log")
            if server.place != was_at:
                print(f"The run had its {server_name} server at {was_at}; this URL names {server.place}.")
                self.away.add(server_name)
            names = [
                name for trial in trials.values() for owner, name in trial.databases if owner == server_name
            ]
            try:
                await server.open()
                found |= {(server_name, name) for name in await existing(server, names)}
                servers[server_name] = server
            except RunError as error:
                self.left.append(f"{error}. Whatever the run left there stays.")
                self.away.add(server_name)
        for path, manifest in trials.items():
            with closing(StoppedTrial(path, manifest, servers, found)) as stopped:
                if stopped.databases:
                    print(f"{path.name}: {', '.join(name for _, name in stopped.databases)}")
                    try:
                        await self._trial(stopped)
                    except (Failed, RunError) as failure:
                        self.left.append(f"{path}: {failure}")
                    except (Invalid, InputError) as mistake:
                        self.damage.append(f"{path.name}: {mistake}")

    async def _trial(self, stopped: StoppedTrial) -> None:
        prepared = await self._branches(stopped)
        if stopped.began and (self.apply or not self.drop):
            await self._mixed(stopped, prepared)
        if stopped.began and not stopped.whole:
            print("  A store is gone, so no saga can be finished and no invariant judged.")
            if unsettled := await stopped.unsettled():
                print(f"  The calls of these may be neither confirmed nor undone: {', '.join(unsettled)}.")
                self.pending |= self.apply
        elif stopped.began and (self.apply or not self.drop):
            await self._operations(stopped, not prepared)
        unread = [entry for entry in stopped.manifest.stores if entry.name in stopped.unread]
        if self.drop:  # a database that its own server lacks has been dropped already
            present = {name for _, name in stopped.databases}
            unread = [entry for entry in unread if entry.server in self.away or entry.database in present]
        if stopped.began:
            name = stopped.folder.name
            self.left += [f'{name}: store "{e.name}" was not read: {stopped.unread[e.name]}.' for e in unread]
        if self.drop and not prepared:
            await self._drop(stopped, bool(unread))
        self.kept |= not self.drop

    async def _drop(self, stopped: StoppedTrial, unread: bool) -> None:
        manifest = stopped.manifest
        keep_log = unread and stopped.began and not manifest.own and SYSTEMS[manifest.protocol].prepares
        await stopped.drop(keep_log=keep_log)
        print("  Dropped.")
        if keep_log and (LOG, manifest.log) in stopped.databases:
            self.left.append(
                f"The log, {manifest.log}, is kept for the store that was not read."
                " If that store is gone for good, drop the log by hand."
            )

    async def _mixed(self, stopped: StoppedTrial, doubts: Sequence[Doubt]) -> None:
        system = None if stopped.manifest.own else SYSTEMS[stopped.manifest.protocol]
        if not system or not system.prepares or not system.recovers:
            return
        found = dict.fromkeys(await stopped.mixed(), "its branch ended against the logged decision")
        found |= dict.fromkeys(await stopped.gaps(doubts), "its part of the operation is missing")
        if found:
            print("  Mixed outcomes, for a person to repair:")
            _table(("operation", "store", "finding"), [(*gap, what) for gap, what in sorted(found.items())])
            self.pending |= self.apply

    async def _branches(self, stopped: StoppedTrial) -> list[Doubt]:
        """Returns what is still prepared by the end."""
        doubts = await stopped.doubts()
        _table(
            ("in doubt in", "attempt", "age", "logged decision", "safe action"),
            [(d.store, d.attempt, "" if d.age_s is None else f"{d.age_s:.0f} s", *d.ruling) for d in doubts],
        )
        acting, commits = self.apply or self.drop, list[bool]()
        while acting and doubts:
            finished = await stopped.resolve(doubts)
            commits += finished
            doubts = await stopped.doubts()
            if not finished:
                break
        if commits:
            print(f"  Branches: {commits.count(True)} committed, {commits.count(False)} rolled back.")
        if self.drop and doubts and not stopped.unread and {d.ruling.action for d in doubts} == {Action.DROP}:
            await stopped.discard(doubts)
            print(f"  Branches: {len(doubts)} with no known outcome go with their databases.")
            doubts = await stopped.doubts()
        for damage in stopped.damage:
            print(f"  Evidence is missing: {damage}.")
        for doubt in doubts:
            stays = f'{stopped.folder.name}: {doubt.attempt} stays prepared in "{doubt.store}"'
            if doubt.ruling.action is Action.DROP:
                self.left.append(f"{stays}: {doubt.ruling.evidence}. Finish it by hand, or use --drop.")
            elif doubt.ruling.action is Action.LEAVE:
                self.left.append(
                    f"{stays}: {doubt.ruling.evidence}. Restore the evidence, or finish it by hand"
                    " (see Recover in docs/servers.md)."
                )
            elif acting:
                self.left.append(f"{stays}: {stopped.unread.get(doubt.store, 'another session holds it')}.")
        self.pending |= any(doubt.ruling.action not in (Action.LEAVE, Action.DROP) for doubt in doubts)
        if not doubts:
            print(f"  Nothing is prepared{' in the stores that were read' * bool(stopped.unread)}.")
        return doubts

    async def _operations(self, stopped: StoppedTrial, settled: bool) -> None:
        if stopped.manifest.own and not (stopped.folder / START).exists():
            return  # `crash` sent it single operations, and saved no totals to judge it by
        try:
            start, workload = stopped.start, stopped.workload
        except InputError as error:
            raise InputError(f"{error}. So no saga was finished and no invariant judged.") from None
        manifest = stopped.manifest
        finishing = Finishing.NOT_OURS if manifest.own else SYSTEMS[manifest.protocol].finishing(workload)
        if finishing is Finishing.NOT_OURS:
            print(f"  What else {stopped.manifest.protocol} left half done stays: it is not ours to finish.")
        elif finishing is not Finishing.NOTHING_LEFT:
            settled &= await self._sagas(stopped, finishing, in_doubt=not settled)
        if settled:
            for record in await Invariants(workload, stopped.stores, start.totals).read():
                if record.holds is None:
                    self.left.append(f'Invariant "{record.name}" was not judged: {record.detail}.')
                    continue
                detail = f" ({record.detail})" if record.detail else ""
                print(f'  Invariant "{record.name}" {"holds" if record.holds else "IS BROKEN"}{detail}.')
                self.pending |= self.apply and not record.holds

    async def _sagas(self, stopped: StoppedTrial, finishing: Finishing, *, in_doubt: bool) -> bool:
        """Whether nothing is unfinished by the end."""
        with direct_resources(stopped.workload, stopped.stores) as resources:
            if finishing is Finishing.CALLS:
                sagas: Sagas = StoppedCalls(stopped, resources, in_doubt)
            else:
                replays = finishing is Finishing.SAGAS
                sagas = Sagas(stopped.replayed_workload, stopped.start, stopped.stores, resources, replays)
            left = before = await sagas.unfinished()
            _table(("operation", "state", "safe action"), before)
            if self.apply and before:
                await sagas.finish()
                left = await sagas.unfinished()
                print(f"  Operations: {len(before) - len(left)} finished, {len(left)} left.")
                _table(("operation", "state"), [each[:2] for each in left])
        self.pending |= bool(left)
        if not before:
            print("  No operation is open or parked.")
        return not left


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*titles, box=None, padding=(0, 0, 0, 2))
    for row in rows:
        table.add_row(*row)
    if table.rows:
        Terminal(width=1000).print(table)

"""`indoubt recover`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.table import Table

from coordinators.model import Failed, Invalid
from harness.commands.signals import run_to_end
from harness.direct import direct_parts
from harness.errors import RunError
from harness.inspection.invariants import Invariants
from harness.manifest import Manifest, holding, place_of
from harness.protocols import PROTOCOLS
from harness.recover import Remains, manifests
from harness.recover_sagas import Sagas
from harness.servers import Server, ServerOptions
from harness.servers.databases import existing
from harness.servers.remote import RemoteServer
from workloads.errors import InputError
from workloads.loader import load_workload
from workloads.model import Workload


def recover(folder: Path, options: ServerOptions, *, apply: bool, drop: bool) -> int:
    trials = manifests(folder)
    used = {role: trial.servers[role] for trial in trials.values() for role, _ in trial.databases}
    if missing := [f"--{role} (it was at {at})" for role, at in used.items() if role not in options.urls]:
        raise InputError(f"{folder}: give the URLs that the run had: {', '.join(missing)}")
    try:
        with holding(folder) as held:
            if not held and (apply or drop):
                raise RunError(f"{folder} is in use by its run, or by another recover; let that end first")
            if not held:
                print("The run is still alive, so what follows may be work in progress.")
            recovery = _Recovery(apply, drop)
            run_to_end(recovery.run(folder, trials, used, options))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    if not used:
        print("Nothing is left: the run had no database on a server of yours.")
    elif not recovery.kept:
        print("None of the run's databases is left on these servers.")
    elif recovery.pending and not apply:
        print("--apply takes these actions. --drop removes the databases.")
    else:
        print("--drop removes the databases.")
    return int(apply and recovery.pending)


@dataclass
class _Recovery:
    apply: bool
    drop: bool
    pending: bool = False  # something is unfinished or wrong
    kept: bool = False

    async def run(
        self, folder: Path, trials: Mapping[Path, Manifest], used: Mapping[str, str], options: ServerOptions
    ) -> None:
        servers: dict[str, Server] = {}
        found: set[tuple[str, str]] = set()
        for role, was_at in used.items():
            address = options.address(role)
            assert address
            server = servers[role] = RemoteServer(role, address, {}, folder / "logs" / f"{role}.log")
            await server.open()
            if place_of(server) != was_at:
                print(f"The run had its {role} server at {was_at}; this URL names {place_of(server)}.")
            names = [name for trial in trials.values() for owner, name in trial.databases if owner == role]
            found |= {(role, name) for name in await existing(server, names)}
        for path, manifest in trials.items():
            with closing(Remains(path, manifest, servers, found)) as remains:
                if remains.databases:
                    print(f"{path.name}: {', '.join(name for _, name in remains.databases)}")
                    try:
                        await self._trial(remains)
                    except Failed as failure:
                        raise RunError(f"{path}: {failure}. It is safe to run recover again") from None
                    except Invalid as mistake:
                        raise InputError(f"{path}: {mistake}") from None

    async def _trial(self, remains: Remains) -> None:
        if remains.start:  # else no process ever started
            settled = await self._branches(remains)
            if not remains.whole:
                print("  A store is gone, so no saga can be finished and no invariant judged.")
            elif self.apply or not self.drop:
                await self._operations(remains, settled)
        if self.drop:
            await remains.drop()
            print("  Dropped.")
        self.kept |= not self.drop

    async def _branches(self, remains: Remains) -> bool:
        """Whether nothing is prepared by the end."""
        doubts = await remains.doubts()
        _table(
            ("in doubt in", "attempt", "age", "logged decision", "safe action"),
            [(d.store, d.attempt, "" if d.age_s is None else f"{d.age_s:.0f} s", *d[3:]) for d in doubts],
        )
        if self.apply or self.drop:
            commits, rollbacks = await remains.resolve()
            if commits or rollbacks:
                print(f"  Branches: {commits} committed, {rollbacks} rolled back.")
            if doubts := await remains.doubts():
                raise Failed(f"another session holds the branch of {doubts[0].attempt}")
        self.pending |= bool(doubts)
        if not doubts:
            print("  Nothing is prepared.")
        return not doubts

    async def _operations(self, remains: Remains, settled: bool) -> None:
        assert remains.start
        workload = load_workload(str((remains.folder / "workload.toml").absolute()), base=Path())
        protocol = PROTOCOLS[remains.manifest.protocol]
        if protocol.control or protocol.peer:
            print(f"  What else {remains.manifest.protocol} left half done stays: it is not ours to finish.")
        elif protocol.inbox or any(kind.transaction.follow_ups for kind in workload.kinds):
            settled &= await self._sagas(remains, workload, protocol.inbox)
        if settled:
            for record in await Invariants(workload, remains.stores, remains.start.totals).judge(True):
                detail = f" ({record.detail})" if record.detail else ""
                print(f'  Invariant "{record.name}" {"holds" if record.holds else "IS BROKEN"}{detail}.')
                self.pending |= self.apply and not record.holds

    async def _sagas(self, remains: Remains, workload: Workload, replays: bool) -> bool:
        """Whether nothing is unfinished by the end."""
        assert remains.start
        with direct_parts(workload, remains.stores) as parts:
            sagas = Sagas(workload, remains.start, remains.stores, parts, replays)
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
        Console(highlight=False, markup=False, emoji=False, width=1000).print(table)

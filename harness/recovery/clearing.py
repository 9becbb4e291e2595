"""Ending a trial's prepared branches while the run still lives, once its processes are halted."""

from collections.abc import Collection
from pathlib import Path

from coordinators.model import Failed, Invalid
from coordinators.runtime.spec import LOG
from harness.engines.databases import end_sessions
from harness.errors import RunError, in_words
from harness.processes.awaiting import together
from harness.runfolder.trail import read_trail
from harness.systems.databases import Databases


async def quieten(databases: Databases) -> dict[str, str]:
    """After a trial that was cut short: every server up, and no write of ours still on its way.

    Returns why that failed, by server.
    """
    databases.close()
    places = [(store.place.server.name, store.place.database) for store in databases.stores.values()]
    lost: dict[str, str] = {}

    async def calm(server: str) -> None:
        try:
            await databases.servers[server].start()
            for name in (name for owner, name in [*places, (LOG, databases.namespace)] if owner == server):
                await end_sessions(databases.servers[server], name)
        except (RunError, OSError) as error:
            lost[server] = in_words(error)

    await together(map(calm, databases.servers))
    return lost


async def clear(databases: Databases, folder: Path, lost: Collection[str]) -> list[str]:
    """End each prepared branch as was decided, on every server that answers. Returns what is left."""
    left, log, log_lost = [], databases.log, LOG in lost
    for name, store in databases.stores.items():
        if store.place.server.name in lost:
            continue
        try:
            stay: set[str] = set()
            while attempts := set(await store.prepared()) - stay:
                if not log_lost:
                    try:
                        commits = {a: bool(log and await log.settle(a)) for a in attempts}
                    except (Failed, Invalid):
                        log_lost = True
                if log_lost:
                    commits = dict.fromkeys(attempts & read_trail(folder).commits_sent, True)
                    stay |= attempts - commits.keys()
                for attempt, commit in commits.items():
                    await store.finish(attempt, commit)
            left += [f'{a} stays prepared in "{name}", since the log cannot be read' for a in sorted(stay)]
        except (Failed, Invalid) as failure:
            left.append(f'could not finish the prepared branches in "{name}": {failure}')
    return left

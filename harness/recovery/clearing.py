"""Ending a trial's prepared branches while the run still lives, once its processes are halted."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from coordinators.model import Failed, Invalid, Outcome
from coordinators.runtime.spec import LOG
from harness.engines.databases import end_sessions
from harness.errors import RunError, in_words
from harness.processes.awaiting import together
from harness.recovery.providers import answer_intent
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
            stay: dict[str, str] = {}
            while attempts := set(await store.prepared()) - stay.keys():
                if not log_lost:
                    try:
                        outcomes = {a: await log.settle(a) if log else Outcome.ABORTED for a in attempts}
                    except (Failed, Invalid):
                        log_lost = True
                if log_lost:
                    outcomes = dict.fromkeys(attempts & read_trail(folder).commits_sent, Outcome.COMMITTED)
                    stay |= dict.fromkeys(attempts - outcomes.keys(), "the log cannot be read")
                for attempt, logged in outcomes.items():
                    outcome = await _ask(databases, attempt, lost) if logged is Outcome.UNKNOWN else logged
                    if outcome is Outcome.UNKNOWN:
                        stay[attempt] = "an intent stands, and its API store cannot be asked"
                    else:
                        await store.finish(attempt, outcome is Outcome.COMMITTED)
            left += [f'{a} stays prepared in "{name}", since {why}' for a, why in sorted(stay.items())]
        except (Failed, Invalid) as failure:
            left.append(f'could not finish the prepared branches in "{name}": {failure}')
    return left


async def _ask(databases: Databases, attempt: str, lost: Collection[str]) -> Outcome:
    layout = databases.layout
    if databases.log and layout.provider_servers.isdisjoint(lost):
        with suppress(Failed):
            return await answer_intent(databases.log, attempt, layout.setting.workload, databases.stores)
    return Outcome.UNKNOWN

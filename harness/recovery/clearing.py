"""Ending a trial's prepared branches while the run still lives, once its processes are halted."""

from collections.abc import Collection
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


async def clear(databases: Databases, folder: Path, lost: Collection[str], *, keep: bool) -> list[str]:
    """End each prepared branch as was decided, on every server that answers. Returns what is left.

    A branch whose provider only fails has no outcome. It goes with its database, unless that is to be kept.
    """
    left, log, log_lost = [], databases.log, LOG in lost
    unanswered: dict[tuple[str, str], str] = {}  # why, by store and attempt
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
                    try:
                        outcome = (
                            await _ask(databases, attempt, lost) if logged is Outcome.UNKNOWN else logged
                        )
                    except Failed as failure:
                        stay[attempt] = ""
                        unanswered[name, attempt] = f"an intent stands, and its call fails: {failure}"
                    else:
                        await store.finish(attempt, outcome is Outcome.COMMITTED)
            left += [_stays(name, attempt, why) for attempt, why in sorted(stay.items()) if why]
        except (Failed, Invalid) as failure:
            left.append(f'could not finish the prepared branches in "{name}": {failure}')
    if keep or left or lost:
        return left + [_stays(*branch, why) for branch, why in unanswered.items()]
    for name, attempt in unanswered:
        try:
            await databases.stores[name].finish(attempt, commit=False)
        except Failed as failure:
            left.append(_stays(name, attempt, str(failure)))
    return left


def _stays(store: str, attempt: str, why: str) -> str:
    return f'{attempt} stays prepared in "{store}", since {why}'


async def _ask(databases: Databases, attempt: str, lost: Collection[str]) -> Outcome:
    layout = databases.layout
    assert databases.log
    if not layout.provider_servers.isdisjoint(lost):
        raise Failed("the API store's server is gone")
    return await answer_intent(databases.log, attempt, layout.setting.workload, databases.stores)

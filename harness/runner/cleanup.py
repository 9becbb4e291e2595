"""A deployment that leaves nothing on the user's servers, however its trial ends."""

import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from harness.errors import RunError
from harness.faults.pair import Pair
from harness.processes.awaiting import uninterrupted
from harness.recovery.clearing import clear, quieten
from harness.runner.deployment import Deployment
from harness.runner.shared import Shared
from harness.runner.standbys import with_pairs
from harness.scenario.model import Plan
from harness.systems.databases import Databases
from harness.systems.needs import layout_of
from harness.systems.system import BROKER


@asynccontextmanager
async def deploy(
    shared: Shared, plan: Plan, number: int, folder: Path, *, breakable: bool, like: Databases | None = None
) -> AsyncIterator[Deployment]:
    """With `like`, its databases begin as copies of those."""
    for name in ("events", "logs"):
        (folder / name).mkdir(parents=True)
    async with AsyncExitStack() as stack:
        servers = await with_pairs(
            layout_of(plan), shared.servers, folder / "logs", stack, breakable=breakable
        )
        deployment = Deployment(replace(shared, servers=servers), plan, number, folder, stack, breakable)
        stack.callback(deployment.databases.close)
        try:
            deployment.databases.save_manifest(folder, plan.protocol)
            await (deployment.databases.copy(like) if like else deployment.databases.create())
            await deployment.databases.empty_outside()
            yield deployment
        except BaseException as error:
            await uninterrupted(_abandon(deployment, shared, folder, isinstance(error, Exception)))
            raise
        await uninterrupted(_clean_up(deployment, shared, folder, cut_short=False))


async def _abandon(deployment: Deployment, shared: Shared, folder: Path, run_goes_on: bool) -> None:
    await deployment.halt()
    all_ours = all(server.local for server in deployment.databases.servers.values())
    if all_ours and not run_goes_on:
        return  # they are thrown away when the run ends
    for server in shared.servers.values() if run_goes_on else ():
        if server.local:
            with suppress(RunError):
                await server.start()  # a fault that was cut short may have left it down
    try:
        await _clean_up(deployment, shared, folder, cut_short=True)
    except RunError as error:
        if not all_ours:
            shared.say(str(error))


async def _clean_up(deployment: Deployment, shared: Shared, folder: Path, *, cut_short: bool) -> None:
    """If anything is left, so is every database: they hold the evidence of how it must end."""
    await deployment.halt()
    deployment.network.cut()
    lost = await quieten(deployment.databases) if cut_short else {}
    pairs = [name for name, server in deployment.databases.servers.items() if isinstance(server, Pair)]
    keeps_nothing = BROKER, *pairs  # a pair is thrown away with its trial
    left = [f"{why}. What the trial has there stays" for at, why in lost.items() if at not in keeps_nothing]
    if deployment.nodes:
        left += await clear(deployment.databases, folder, lost, keep=shared.options.keep)
    if not left and not shared.options.keep:
        try:
            await deployment.databases.drop(but_on=pairs)
        except RunError as error:
            left.append(str(error))
    if left:
        again = shlex.join(["indoubt", "recover", str(shared.folder), "--apply", "--drop"])
        raise RunError("\n".join([*left, f"No other branch is prepared. To finish the clean-up: {again}"]))

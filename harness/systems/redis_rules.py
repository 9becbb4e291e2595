"""What Redis changes about a trial: which protocols can run, who takes the lock, and what is durable."""

from coordinators.locks.model import Locking
from harness.engines import Server
from harness.engines.model import QueryError
from harness.engines.redis.server import SETTINGS, set_appendfsync
from harness.errors import RunError
from harness.scenario.model import Scenario, Setting
from harness.systems.table import PROTOCOLS
from workloads.errors import InputError


def obstacle(protocol: str, setting: Setting) -> str | None:
    """Why the protocol is not applicable, if it is not."""
    if all(store.engine != "redis" for store in setting.workload.stores.values()):
        return None
    if PROTOCOLS[protocol].prepares:
        return "Redis has no prepare"
    return "this peer runs only SQL steps" if PROTOCOLS[protocol].peer else None


def check_applicable(scenario: Scenario) -> None:
    reasons = {plan.protocol: obstacle(plan.protocol, plan.setting) for plan in scenario.plans}
    if all(obstacle(plan.protocol, plan.setting) for plan in scenario.plans):
        said = "; ".join(f"{protocol} is not applicable: {reason}" for protocol, reason in reasons.items())
        raise InputError(f"{scenario.source}: protocols: {said}. Add a saga, as with --protocol saga")


def lock_of(protocol: str, setting: Setting) -> Locking | None:
    """Only our own sagas are wrapped in the scenario's lock."""
    return setting.lock if PROTOCOLS[protocol].inbox and not PROTOCOLS[protocol].peer else None


async def set_durability(server: Server, setting: Setting) -> None:
    """Call this after set-up. The user's own server is never changed."""
    if server.local:
        try:
            await set_appendfsync(server.address, setting.appendfsync or SETTINGS["appendfsync"])
        except QueryError as error:
            raise RunError(f"could not set appendfsync on {server}: {error}") from None
        return
    found = "off" if server.settings.get("appendonly") == "no" else server.settings.get("appendfsync")
    if setting.appendfsync not in (None, found):
        raise InputError(
            f'redis.appendfsync: is "{setting.appendfsync}", but on {server} it is {found or "hidden"},'
            " and indoubt does not change your own server"
        )

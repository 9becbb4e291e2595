"""What a scenario's trials need, and whether they can have it."""

import os
from collections.abc import Iterable
from importlib.util import find_spec

from harness.engines.model import LOOPBACK
from harness.engines.options import ServerOptions
from harness.engines.remote import commands_for
from harness.engines.table import ENGINES
from harness.faults.table import FAULTS
from harness.load.options import Workers
from harness.scenario.model import REPLICA, Plan, Scenario, Setting
from harness.scenario.secrets import SHELL_VARIABLE, unset_variables
from harness.systems.system import Layout, System
from harness.systems.table import SYSTEMS, system_named
from workloads.errors import InputError


def system_of(plan: Plan) -> System:
    return system_named(plan.protocol, plan.setting)


def layout_of(plan: Plan) -> Layout:
    return system_of(plan).layout(plan.setting)


def obstacle(plan: Plan) -> str | None:
    return system_of(plan).obstacle(plan.setting)


def needed_servers(plans: Iterable[Plan]) -> dict[str, str]:
    """The engine of each, by name."""
    needed: dict[str, str] = {}
    for plan in (plan for plan in plans if not obstacle(plan)):
        for name, engine in layout_of(plan).servers.items():
            if needed.setdefault(name, engine) != engine:
                for store in plan.setting.workload.outside.values():
                    if store.server == name:
                        cause = f"is {needed[name]} in one case and {engine} in another; make a run for each"
                        raise InputError(f"store.{store.name}.engine: {cause}")
                raise InputError(
                    f"server.{name}.engine: is {needed[name]} in one case and {engine} in another;"
                    " give the two servers different names"
                )
    return needed


def check_applicable(scenario: Scenario) -> None:
    if all(map(obstacle, scenario.plans)):
        reasons = {plan.design: obstacle(plan) for plan in scenario.plans}
        said = "; ".join(f"{design} is not applicable: {reason}" for design, reason in reasons.items())
        raise InputError(f"{scenario.source}: protocols: {said}. Add a saga, as with --protocol saga")


def check_has_steps(scenario: Scenario, command: str) -> None:
    """With no workload there is no load, and nothing for a built-in protocol to do."""
    for plan in (plan for plan in scenario.plans if not plan.setting.workload.kinds):
        where = f"{scenario.source}: workload: is missing"
        if command not in ("crash", "doctor"):
            raise InputError(f"{where}, and {command} takes its load from one. With none, use indoubt crash")
        if plan.protocol not in plan.setting.services:
            raise InputError(f"{where}, and {plan.protocol} takes its steps from one")


def check_installed(name: str) -> None:
    if name in SYSTEMS and not all(map(find_spec, SYSTEMS[name].libraries)):
        raise InputError(
            f"the protocol {name} needs the peers extra. In indoubt's source folder: pip install '.[peers]'"
        )


def check_servers(scenario: Scenario, options: ServerOptions) -> None:
    for store in (store for plan in scenario.plans for store in plan.setting.workload.outside.values()):
        if options.has_url(store.server):
            cause = f"its server is emptied in each trial, so indoubt starts it; give {store.server} no URL"
            raise InputError(f"{scenario.source}: store.{store.name}: {cause}")
    options.check_names(
        [
            name
            for plan in scenario.plans
            for name in (*plan.setting.servers, *layout_of(plan).provider_servers)
        ]
    )
    try:
        needed = needed_servers(scenario.plans)
    except InputError as error:
        raise InputError(f"{scenario.source}: {error}") from None
    for name, engine in needed.items():
        options.address(name, ENGINES[engine])  # refuses a URL that is wrong


def check_workers(scenario: Scenario, workers: Workers) -> None:
    if workers.host != LOOPBACK and any(plan.setting.services for plan in scenario.plans):
        cause = "a service of your own listens on loopback with no token, so only this machine can load it"
        raise InputError(f"{scenario.source}: system: {cause}; use local workers")


def check_commands(scenario: Scenario, options: ServerOptions) -> None:
    """We signal only what we started. The user's own server is broken only by the user's commands."""
    for plan in scenario.plans:
        check_installed(plan.protocol)
        system_of(plan).check(plan.protocol, plan.setting, scenario.source)
        _check_standbys(plan.setting, options, scenario.source)
        for server, commands in plan.setting.commands.items():
            for name, words in commands.items():
                if options.has_url(server) and (unset := unset_variables(words, os.environ)):
                    cause = f"the variable {unset[0]} is not set; {SHELL_VARIABLE}"
                    raise InputError(f"{scenario.source}: commands.{server}.{name}: {cause}")
        for fault in plan.setting.faults:
            if not fault.for_others and FAULTS[fault.kind].takes_down and options.has_url(fault.target):
                needed = commands_for(fault.kind)
                if not set(needed) <= plan.setting.commands.get(fault.target, {}).keys():
                    raise InputError(
                        f"{scenario.source}: fault: indoubt did not start the {fault.target} server, so for"
                        f" a {fault.kind} of it, give {' and '.join(needed)} in [commands.{fault.target}]"
                    )


def _check_standbys(setting: Setting, options: ServerOptions, source: str) -> None:
    left = set(setting.replicas)
    for number, fault in enumerate(setting.faults, 1):
        if fault.for_others:
            continue
        server, where = fault.target.removeprefix(REPLICA), f"{source}: fault.{number}"
        if options.has_url(server):
            if server != fault.target:
                raise InputError(f"{where}: indoubt did not start {server}, so its standby is out of reach")
        elif FAULTS[fault.kind].needs_standby:
            if server not in setting.replicas:
                raise InputError(
                    f"{where}: {server} has no standby to fail over to. Give it one, as with"
                    f' server.{server}.replica = {{ mode = "sync" }}'
                )
            if server not in left:
                raise InputError(f"{where}: {server} has one standby, and another failover has used it")
            left.remove(server)

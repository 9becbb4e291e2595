"""What can be found wrong with a [system.NAME] table without starting its service."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace

from harness.scenario.model import Service, Setting
from harness.scenario.secrets import SHELL_VARIABLE, expanded, program_name, unset_variables, variables_in
from harness.scenario.services import variable
from harness.service.environment import OURS, our_variables, with_env
from workloads.errors import InputError
from workloads.reading import duration_text, shown, unknown


def check_service(name: str, setting: Setting, source: str) -> None:
    service, where = setting.services[name], f"{source}: system.{name}"
    if not service.folder.is_dir():
        raise InputError(f"{where}.folder: there is no folder {service.folder}")
    _check_commands(service, setting, where)
    _check_operations(service, setting, where)
    if service.quiet_s >= setting.settle_timeout_s:
        limit = duration_text(setting.settle_timeout_s)
        raise InputError(f"{where}.quiet: must be less than settle.timeout, which is {limit}")
    stores: dict[str, str] = {}
    for store in (*setting.workload.stores, *setting.workload.outside):
        if stores.setdefault(variable(store), store) != store:
            both = f"{shown(stores[variable(store)])} and {shown(store)}"
            raise InputError(f"{where}: the stores {both} would share their variables; rename one")


def _check_commands(service: Service, setting: Setting, where: str) -> None:
    ours = dict.fromkeys(our_variables(service, setting), "")
    given, variables = with_env(replace(service, env={}), ours), with_env(service, ours)
    for key, value in service.env.items():
        _check_variables([value], given, f"{where}.env.{key}")
    for key, words in service.commands:
        _check_variables(words, variables, f"{where}.{key}")
        if any(name in ours for name in variables_in(words[:1])):
            continue
        first = expanded(words[0], variables)
        path = service.folder / first if os.sep in first else None
        if not shutil.which(path or first, path=variables.get("PATH")):
            program = shown(program_name(words))
            cause = f"no program named {program} was found {f'from {service.folder}' if path else 'on PATH'}"
            if path and path.is_file():
                cause = f"{program} is not executable"
            elif " " in words[0]:
                cause += "; there is no shell, so give each word apart"
            raise InputError(f"{where}.{key}: {cause}")


def _check_variables(texts: Iterable[str], variables: Mapping[str, str], where: str) -> None:
    for name in unset_variables(texts, variables):
        if name.startswith(OURS):
            ours = [each for each in variables if each.startswith(OURS)]
            raise InputError(f"{where}: {unknown('variable', name, ours)}")
        raise InputError(f"{where}: the variable {name} is not set; {SHELL_VARIABLE}")


def _check_operations(service: Service, setting: Setting, where: str) -> None:
    transactions = [kind.transaction.name for kind in setting.workload.kinds]
    if not transactions and not service.operations:
        raise InputError(f"{where}.operation: is missing; with no workload, it says what to send")
    for operation in service.operations:
        place = f"{where}.operation.{operation.name}"
        if transactions and operation.name not in transactions:
            raise InputError(f"{place}: {unknown('transaction', operation.name, transactions)}")
        for request in operation.requests:
            if not request.run:
                _check_variables(request.texts, with_env(replace(service, env={}), {}), place)

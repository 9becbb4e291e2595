"""The user's own service. It links no code of ours, so its points and times come from the wire."""

import os
import shutil
from dataclasses import dataclass

from coordinators.runtime.resources import Resources
from harness.scenario.model import PROCESS, Service, Setting
from harness.scenario.secrets import SHELL_VARIABLE, expanded, program_name, unset_variables
from harness.scenario.services import variable
from harness.systems.system import Layout, System
from workloads.errors import InputError
from workloads.reading import duration_text, shown


@dataclass(frozen=True, kw_only=True)
class Own(System):
    service: Service

    def layout(self, setting: Setting) -> Layout:
        return Layout(setting, service=self.service)

    def assemble(self, resources: Resources) -> None:
        """None of its processes is ours."""


def own_system(service: Service) -> Own:
    about = service.about.rstrip(".") or "A service of your own"
    quiet = duration_text(service.quiet_s)
    return Own(
        about=f"{about}. It is watched on the wire, and counts as settled after {quiet} with no change.",
        points=(),
        service=service,
    )


def check_service(name: str, setting: Setting, source: str) -> None:
    """What can be told without starting it."""
    service, where = setting.services[name], f"{source}: system.{name}"
    if not service.folder.is_dir():
        raise InputError(f"{where}.folder: there is no folder {service.folder}")
    for target, (words, _) in service.programs.items():
        key = f"process.{target.removeprefix(PROCESS)}.start" if target.startswith(PROCESS) else "start"
        for unset in unset_variables(words, os.environ):
            if not unset.startswith("INDOUBT_"):
                raise InputError(f"{where}.{key}: the variable {unset} is not set; {SHELL_VARIABLE}")
        first = expanded(words[0], os.environ)
        path = service.folder / first if os.sep in first else None
        if not shutil.which(path or first):
            program = shown(program_name(words))
            cause = f"no program named {program} was found {f'from {service.folder}' if path else 'on PATH'}"
            if path and path.is_file():
                cause = f"{program} is not executable"
            elif " " in words[0]:
                cause += "; there is no shell, so give each word apart"
            raise InputError(f"{where}.{key}: {cause}")
    if service.quiet_s >= setting.settle_timeout_s:
        limit = duration_text(setting.settle_timeout_s)
        raise InputError(f"{where}.quiet: must be less than settle.timeout, which is {limit}")
    stores: dict[str, str] = {}
    for store in setting.workload.stores:
        if stores.setdefault(variable(store), store) != store:
            both = f"{shown(stores[variable(store)])} and {shown(store)}"
            raise InputError(f"{where}: the stores {both} would share their variables; rename one")

"""`indoubt doctor`."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from rich.text import Text

from harness.commands.signals import run_to_end
from harness.commands.terminal import Terminal
from harness.doctor.checks import CHECKS, Examination
from harness.engines.engine import Server
from harness.engines.findings import Finding, Level
from harness.engines.launch import open_servers
from harness.engines.urls import option
from harness.errors import RunError
from harness.processes.awaiting import together
from harness.processes.supervisor import Supervisor
from harness.runner.examining import examine_service
from harness.runner.shared import Options, open_shared
from harness.scenario.file import load_scenario
from harness.scenario.model import Plan, Scenario
from harness.systems.needs import (
    check_commands,
    check_has_steps,
    check_servers,
    needed_servers,
    obstacle,
)
from harness.systems.table import CATALOG
from workloads.errors import InputError

_LABELS = {Level.OK: ("ok  ", "green"), Level.WARNING: ("WARN", "yellow")}
# The first whose sign is in the error. They only choose the advice.
_TO_REACH = {
    "cannot use": "use another server, or leave out its URL to have one started",
    "certificate": "give the server's CA as ?sslrootcert=FILE, and the host name that its certificate has",
    "no encryption": "add ?sslmode=require to the URL",
    "insecure transport": "add ?sslmode=require to the URL",
    "does not support ssl": "turn TLS on in the server, or remove sslmode from the URL",
    "does not exist": "end the URL with a database that this role may connect to",
    **dict.fromkeys(
        ("password", "access denied", "authori", "authenti"),
        "check the URL's user and password; percent-encode any of @ / ? # [ ] % in the password",
    ),
    "": "check the URL's host and port, that the server runs, and that it admits this machine",
}


def doctor(name: str, protocols: Sequence[str], sets: Sequence[str], options: Options) -> int:
    scenario = load_scenario(name, catalog=CATALOG, protocols=protocols, sets=sets)
    check_has_steps(scenario, "doctor")
    check_servers(scenario, options.servers)
    visit = _Visit(scenario, options)
    count = len(scenario.plans)
    has_load = any(plan.setting.workload.kinds for plan in scenario.plans)
    loaded = f"and its workload load: {count} trial{'s' * (count > 1)}" if has_load else "loads"
    visit.report(Finding(Level.OK, f"{scenario.source} {loaded}"))
    for plan in scenario.plans:
        if reason := obstacle(plan):
            visit.report(Finding(Level.WARNING, f"{plan.design} will be not-applicable: {reason}"))
    visit.check_commands()
    run_to_end(visit.examine())
    failures = visit.failures
    if not failures:
        print("Ready to run." if has_load else "Ready to crash.")
        return 0
    print(f"{len(failures)} failed. Checks that depend on a failed one were not made.")
    return 2 if Level.MISTAKE in failures else 3


class _Visit:
    def __init__(self, scenario: Scenario, options: Options) -> None:
        self.findings: list[Finding] = []
        self._scenario = scenario
        self._options = options
        self._console = Terminal(soft_wrap=True)

    @property
    def failures(self) -> list[Level]:
        return [finding.level for finding in self.findings if finding.failed]

    def report(self, finding: Finding) -> None:
        if finding not in self.findings:  # variants share most of theirs
            self.findings.append(finding)
            label = Text(*_LABELS.get(finding.level, ("FAIL", "red")))
            self._console.print(Text.assemble(label, "  ", str(finding).replace("\n", "\n    ")))

    def check_commands(self) -> None:
        try:
            check_commands(self._scenario, self._options.servers)
        except InputError as error:
            self.report(Finding(Level.MISTAKE, str(error), ""))
        for plan in self._scenario.plans:
            for name in filter(self._options.servers.has_url, plan.setting.commands):
                for key, (program, *_) in plan.setting.commands[name].items():
                    if not shutil.which(program):
                        text = f"{self._scenario.source}: commands.{name}.{key}: no program named {program}"
                        self.report(Finding(Level.MISTAKE, text, "give its path, or put it on PATH"))

    async def examine(self) -> None:
        plans, options = self._scenario.plans, self._options.servers
        async with Supervisor() as supervisor, AsyncExitStack() as stack:

            async def reach(name: str) -> Server | str:
                opening = open_servers(
                    {name: engines[name]}, options, supervisor, supervisor.folder / "logs", say=print
                )
                try:
                    return (await stack.enter_async_context(opening))[name]
                except RunError as error:
                    return str(error)

            engines, servers = needed_servers(plans), dict[str, Server]()
            for name, server in zip(engines, await together(map(reach, engines)), strict=True):
                if isinstance(server, Server):
                    servers[name] = server
                    self.report(Finding(Level.OK, _reached(server)))
                else:
                    fix = next(fix for sign, fix in _TO_REACH.items() if sign in server.lower())
                    fix = fix if options.has_url(name) else f"give a server of your own with {option(name)}"
                    self.report(Finding(Level.UNFIT, server, fix))
            examination = Examination(servers, plans, supervisor.folder / CHECKS, self.report, thorough=True)
            await examination.run(plan.setting for plan in plans)
            await self._services(servers)

    async def _services(self, servers: Mapping[str, Server]) -> None:
        """Their logs are kept if a check fails."""
        firsts: dict[str, Plan] = {}
        for plan in self._scenario.plans:
            if plan.protocol in plan.setting.services:
                firsts.setdefault(plan.design, plan)
        if not firsts or self.failures:
            return
        folder = Path(tempfile.mkdtemp(prefix="indoubt-doctor-"))
        async with open_shared(folder, {}, {}, self._options, print) as shared:
            for number, plan in enumerate(firsts.values(), 1):
                self._console.print(Text(f"Starting {plan.design}, and sending each operation a few times."))
                own = replace(shared, servers=servers, folder=folder / f"{number}-{plan.protocol}")
                async for finding in examine_service(own, plan):
                    self.report(finding)
        if not self.failures:
            shutil.rmtree(folder)


def _reached(server: Server) -> str:
    address = server.address
    title = (
        "an MQTT broker, version" if not server.engine.storage and not server.local else server.engine.title
    )
    where = "started here" if server.local else f"at {address.host}:{address.port}"
    return f"{server.name}: {title} {server.version}, {where}{', with TLS' if address.tls else ''}"

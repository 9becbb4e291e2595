"""What the page can ask for, and the tests that it starts one after another."""

import asyncio
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.doctor.checks import preflight
from harness.engines.launch import open_servers
from harness.errors import OutputError, in_words
from harness.faults.outages import Outages
from harness.report import Report, write_report
from harness.runner.shared import Shared
from harness.scenario.catalog import Catalog
from harness.scenario.model import Scenario
from harness.systems.needs import needed_servers
from harness.web.audit import audit_row
from harness.web.comparison import Comparison
from harness.web.form import Choice, Form
from workloads.errors import InputError
from workloads.reading import fold

RESULTS = ("report.html", "scenario.toml")


class Refusal(Exception):
    """A request that cannot be met now. Its arguments are an HTTP status and the reason."""


def replay_command(folder: Path) -> str:
    return shlex.join(["indoubt", "run", str(folder / "scenario.toml")])


class Panel:
    def __init__(self, shared: Shared, form: Form, catalog: Catalog, show: Callable[[Report], None]) -> None:
        self._shared = shared
        self._form = form
        self._catalog = catalog
        self._show = show
        self._asked: asyncio.Queue[Choice | None] = asyncio.Queue()
        self._number = 0
        self._comparison: Comparison | None = None
        self._begun, self._idle = asyncio.Event(), asyncio.Event()
        self._idle.set()
        self._closing = False
        self._error: str | None = None
        self._audit: dict[str, dict[str, Any]] = {}  # by design
        self._warnings: list[str] = []
        self._reports: list[dict[str, Any]] = []  # of every test that has one

    async def run(self) -> None:
        async with AsyncExitStack() as servers:
            while choice := await self._asked.get():
                try:
                    await self._test(choice, servers)
                except OutputError:
                    raise
                except Exception as error:
                    self._error = in_words(error)
                    self._shared.say(f"Test {self._number} failed: {self._error}")
                finally:
                    self._begun.set()
                    self._idle.set()

    def close(self) -> None:
        """End as Stop does, so that a test that runs keeps its report."""
        self._closing = True
        self._asked.put_nowait(None)
        if self._comparison and self._comparison.running:
            self._shared.say("Stopping the test and writing its report. Interrupt again to abandon it.")
            self._comparison.stop()

    async def start(self, fields: Mapping[str, Sequence[str]]) -> dict[str, Any]:
        if self._phase() == "running":
            self._running().change_rate(rate_per_s := self._form.new_rate(fields))
            return {"message": f"The rate is now {rate_per_s:g} a second."}
        if not self._idle.is_set() or self._closing:
            raise Refusal(409, "a test is still starting or settling")
        choice = self._form.read(fields)
        self._number += 1
        self._comparison, self._error, self._audit = None, None, {}
        self._begun.clear()
        self._idle.clear()
        self._asked.put_nowait(choice)
        await self._begun.wait()
        if self._error:
            raise Refusal(500, self._error)
        return {
            "message": f"Test {self._number} has started.",
            "workload": choice.scenario.plans[0].setting.workload.name,
            "protocols": [plan.design for plan in choice.scenario.plans],
        }

    async def fault(self, table: Mapping[str, Any]) -> dict[str, Any]:
        comparison = self._running()
        if "at" in map(fold, table):
            raise InputError("fault: at: leave it out; the fault comes when it is sent")
        comparison.inflict(table, self._catalog)
        return {"message": "The fault is under way.", "fault": comparison.clicks.state()[-1]}

    async def heal(self) -> dict[str, Any]:
        self._running().clicks.heal()
        return {"message": "Every fault is lifted."}

    async def stop(self) -> dict[str, Any]:
        if self._phase() == "starting":
            await self._begun.wait()
        if self._comparison:
            self._comparison.stop()
        await self._idle.wait()
        if self._error:
            raise Refusal(500, self._error)
        return {"message": "Test stopped", **self._results()}

    async def wait(self) -> dict[str, Any]:
        await self._idle.wait()
        return {}

    async def file(self, number: int, name: str) -> dict[str, Any]:
        if name not in RESULTS or not (path := self._folder(number) / name).is_file():
            raise Refusal(404, f"test {number} has no such result")
        return {"path": str(path.absolute())}

    async def state(self) -> dict[str, Any]:
        return {
            "phase": self._phase(),
            "test": self._number,
            "error": self._error,
            "form": self._form.state(),
            "reports": self._reports,
            **(self._comparison.state() if self._comparison else {"protocols": {}, "faults": []}),
            **self._results(),
        }

    def _results(self) -> dict[str, Any]:
        if not self._audit:
            return {}
        return {
            "verdicts": {design: row["verdict"] for design, row in self._audit.items()},
            "audit": self._audit,
            "warnings": self._warnings,
            "folder": str(self._folder(self._number)),
            "replay": replay_command(self._folder(self._number)),
            "report": f"/indoubt/tests/{self._number}/report.html",
            "scenario": f"/indoubt/tests/{self._number}/scenario.toml",
        }

    def _phase(self) -> str:
        if self._idle.is_set():
            return "failed" if self._error else "finished" if self._number else "ready"
        if not self._begun.is_set():
            return "starting"
        return "running" if self._comparison and self._comparison.running else "settling"

    def _running(self) -> Comparison:
        if self._phase() != "running":
            raise Refusal(409, "no test is running")
        assert self._comparison
        return self._comparison

    def _folder(self, number: int) -> Path:
        return self._shared.folder / f"test-{number}"

    async def _test(self, choice: Choice, stack: AsyncExitStack) -> None:
        scenario = choice.scenario
        await self._ready_servers(scenario, stack)
        folder = self._folder(self._number)
        (folder / "logs").mkdir(parents=True)
        settings = [plan.setting for plan in scenario.plans]
        caveats = await preflight(self._shared.servers, scenario.plans, settings, folder, self._shared.say)
        shared = replace(self._shared, folder=folder, outages=Outages())
        comparison = self._comparison = Comparison(shared, choice)

        def begun() -> None:
            self._begun.set()
            if self._closing:
                comparison.stop()

        await comparison.run(caveats, begun)
        report = await asyncio.to_thread(write_report, [folder])
        audited = report.decision.study.trials
        comparison.show_audit(audited)
        self._audit = {trial.design: audit_row(trial) for trial in audited}
        self._warnings = report.summary["warnings"]
        self._reports.append(
            {
                "test": self._number,
                "case": choice.case,
                "workload": comparison.setting.workload.name,
                "verdicts": self._results()["verdicts"],
                "report": self._results()["report"],
            }
        )
        self._show(report)

    async def _ready_servers(self, scenario: Scenario, stack: AsyncExitStack) -> None:
        shared = self._shared
        for server in shared.servers.values():
            await server.start()  # a test that failed may have left it down
        missing = {
            name: engine
            for name, engine in needed_servers(scenario.plans).items()
            if name not in shared.servers
        }
        commands, logs = self._form.commands, shared.folder / "logs"
        opening = open_servers(
            missing, shared.options.servers, shared.supervisor, logs, commands=commands, say=shared.say
        )
        self._shared = replace(shared, servers={**shared.servers, **await stack.enter_async_context(opening)})

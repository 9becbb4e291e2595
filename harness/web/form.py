"""The start form: a workload, protocols and a rate. Every other key is the scenario's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from coordinators.runtime.spec import LOG
from harness.scenario.model import Load, Plan, Scenario
from harness.systems.needs import check_installed, obstacle
from harness.systems.own import check_service
from harness.systems.system import BROKER
from harness.systems.table import SYSTEMS, system_named
from workloads import loader
from workloads.reading import Table

LONGEST_S = 3600.0  # a test that nobody stops
RATES_PER_S = (0.1, 5000)
GENTLE_RATE_PER_S = 10  # several protocols and a browser share the machine

Fields = Mapping[str, Sequence[str]]


class Form:
    def __init__(self, scenario: Scenario) -> None:
        """It starts from the scenario's first setting, and then from the last test's choices."""
        first = scenario.plans[0]
        self.first = [plan for plan in scenario.plans if plan.labels == first.labels and not plan.repeat]
        self._scenario = scenario
        self._setting = first.setting
        self._workloads = list(dict.fromkeys([first.setting.workload.name, *loader.built_in()]))
        self._systems = {
            name: system_named(name, first.setting) for name in (*first.setting.services, *SYSTEMS)
        }
        load = first.setting.load
        rate_per_s = GENTLE_RATE_PER_S if load.speed else load.rate_per_s or Load.rate_per_s or 0
        self._chosen: dict[str, Any] = {
            "workload": first.setting.workload.name,
            "protocols": [plan.protocol for plan in self.first if not obstacle(plan)],
            "rate": min(max(rate_per_s, RATES_PER_S[0]), RATES_PER_S[1]),
        }

    def state(self) -> dict[str, Any]:
        return {
            "chosen": self._chosen,
            "workloads": self._workloads,
            "protocols": [{"name": name, "about": each.about} for name, each in self._systems.items()],
            "rates": RATES_PER_S,
        }

    def read(self, fields: Fields) -> Scenario:
        """A field that is left out keeps its value."""
        chosen, workload = self._choices(fields), self._setting.workload
        for name in chosen["protocols"]:
            check_installed(name)
        servers = self._setting.servers
        if chosen["workload"] != workload.name:
            workload = loader.load_workload(chosen["workload"], base=Path())
            servers = {name: each for name, each in servers.items() if name in (LOG, BROKER)}  # no store's
        load = replace(
            self._setting.load,
            rate_per_s=chosen["rate"],
            clients=None,
            duration_s=LONGEST_S,
            changes=(),
            speed=None,
        )
        setting = replace(
            self._setting, workload=workload, servers=servers, load=load, faults=(), chaos_every_s=None
        )
        for name in chosen["protocols"]:
            reason = self._systems[name].obstacle(setting)
            if name in setting.services:
                check_service(name, setting, self._scenario.source)
                reason = "it serves only the scenario's workload" * (workload is not self._setting.workload)
            if reason:
                raise Table({}, "form").error("protocols", f"{name} cannot run {workload.name}: {reason}")
        self._chosen = chosen
        plans = tuple(Plan(protocol, 0, setting) for protocol in chosen["protocols"])
        return replace(self._scenario, name="ui", about="", baselines=(), plans=plans, questions=())

    def new_rate(self, fields: Fields) -> float:
        chosen = self._choices(fields)
        for key in ("workload", "protocols"):
            if chosen[key] != self._chosen[key]:
                raise Table({}, "form").error(key, "only the rate can change while a test runs")
        self._chosen = chosen
        return float(chosen["rate"])

    def _choices(self, fields: Fields) -> dict[str, Any]:
        typed: dict[str, Any] = {key: ",".join(values) for key, values in fields.items()}
        with suppress(KeyError, ValueError):
            typed["rate"] = float(typed["rate"])
        table = Table(self._chosen | typed, "form").only(self._chosen)
        names = [name for text in table.texts("protocols") for name in text.split(",") if name.strip()]
        if not names:
            raise table.error("protocols", "choose at least one")
        return {
            "workload": table.choice("workload", self._workloads),
            "protocols": list(
                dict.fromkeys(table.match("protocols", n, self._systems, "protocol") for n in names)
            ),
            "rate": table.number("rate", *RATES_PER_S),
        }

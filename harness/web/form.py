"""The start form: a case, designs, a workload and a rate. Every other key is the scenario's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coordinators.engines import LOCK_SERVER
from coordinators.runtime.spec import LOG
from harness.analysis.wording import as_written, listed
from harness.scenario.catalog import Catalog
from harness.scenario.designs import choose
from harness.scenario.model import Design, Load, Plan, Scenario, Setting
from harness.systems.needs import check_installed, obstacle, system_of
from harness.systems.system import BROKER
from harness.systems.table import SYSTEMS, system_named
from workloads import loader
from workloads.model import Workload
from workloads.reading import Table

LONGEST_S = 3600.0  # a test that nobody stops
RATES_PER_S = (0.1, 5000)
GENTLE_RATE_PER_S = 10  # several designs and a browser share the machine

_BY_HAND = ("load.rate", "load.clients", "load.duration", "load.replay.speed", "fault", "chaos")
_FORM = Table({}, "form")

Fields = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Choice:
    """One test, as the form asks for it."""

    scenario: Scenario  # with one plan for each design
    case: str  # empty if the scenario has only one setting, and no name for it
    left_out: list[str]  # a sentence on what the scenario has and this test cannot


class Form:
    def __init__(self, scenario: Scenario, catalog: Catalog) -> None:
        """It starts from the scenario's first case, and then from the last test's choices."""
        self._scenario = scenario
        self._cases = _cases(scenario)
        self.commands = scenario.commands
        name, self.first = next(iter(self._cases.items()))
        setting = self.first[0].setting
        self._catalog = replace(catalog, points={**catalog.points, **dict.fromkeys(setting.services, ())})
        bare = Table({"protocols": [*scenario.designs, *setting.services, *SYSTEMS]}, "form")
        self._abouts = {
            design.name: design.about or system_named(design.protocol, setting).about
            for design in self._designs(bare).values()
        }
        rate_per_s = GENTLE_RATE_PER_S if setting.load.speed else setting.load.rate_per_s or Load.rate_per_s
        self._chosen = self._own_choices(name)
        self._chosen["rate"] = min(max(rate_per_s or 0, RATES_PER_S[0]), RATES_PER_S[1])

    def state(self) -> dict[str, Any]:
        return {
            "chosen": self._chosen,
            "cases": [self._own_choices(name) for name in self._cases],
            "workloads": list(loader.built_in()),
            "protocols": [{"name": name, "about": about} for name, about in self._abouts.items()],
            "rates": RATES_PER_S,
        }

    def read(self, fields: Fields) -> Choice:
        """A field that is left out keeps its value, or takes that of a newly chosen case."""
        chosen = self._choices(fields)
        case = self._cases[chosen["case"]][0]
        is_own = chosen["workload"] == case.setting.workload.name
        other = None if is_own else loader.load_workload(chosen["workload"], base=Path())
        designs = self._designs(Table(chosen, "form")).values()
        plans = tuple(self._plan(case, design, other, chosen["rate"]) for design in designs)
        if len(plans) > 1 and (outside := plans[0].setting.workload.outside):
            cause = f"the systems run at once, and cannot share the server of {listed(outside)}"
            raise _FORM.error("protocols", f"{cause}; choose one, as with --protocol {plans[0].design}")
        self._chosen = chosen
        scenario = replace(self._scenario, name="ui", about="", baselines=(), plans=plans, questions=())
        dropped = [f"server.{name}" for name in case.setting.servers if name not in plans[0].setting.servers]
        if other and dropped:
            text = f"Left out, since {other.name} has no store there: {listed(dropped, len(dropped))}."
            return Choice(scenario, chosen["case"], [text])
        return Choice(scenario, chosen["case"], [])

    def new_rate(self, fields: Fields) -> float:
        chosen = self._choices(fields)
        for key in ("case", "workload", "protocols"):
            if chosen[key] != self._chosen[key]:
                raise _FORM.error(key, "only the rate can change while a test runs")
        self._chosen = chosen
        return float(chosen["rate"])

    def _plan(self, case: Plan, design: Design, other: Workload | None, rate_per_s: float) -> Plan:
        """`other` is a workload that takes the place of the case's."""
        check_installed(design.protocol)
        assert self._scenario.setting_of
        setting = self._scenario.setting_of(case.labels, design)
        if other and (design.keys or design.protocol in setting.services):
            cause = "it serves only the scenario's workload"
            raise _FORM.error("protocols", f"{design.name} cannot run {other.name}: {cause}")
        load = replace(
            setting.load, rate_per_s=rate_per_s, clients=None, duration_s=LONGEST_S, changes=(), speed=None
        )
        setting = replace(setting, load=load, chaos_every_s=None)
        if other:
            plan = design.plan(0, _with_workload(setting, other), {}, expect_violation=False)
        else:
            plan = design.plan(0, setting, _labels(case), expect_violation=False)
        if reason := obstacle(plan):
            raise _FORM.error("protocols", f"{design.name} cannot run {plan.setting.workload.name}: {reason}")
        system_of(plan).check(design.protocol, plan.setting, self._scenario.source)
        return plan

    def _choices(self, fields: Fields) -> dict[str, Any]:
        typed: dict[str, Any] = {key: ",".join(filter(None, values)) for key, values in fields.items()}
        with suppress(KeyError, ValueError):
            typed["rate"] = float(typed["rate"])
        table, case = Table(self._chosen | typed, "form").only(self._chosen), self._chosen["case"]
        if typed.get("case", case) != case:
            case = table.choice("case", list(self._cases))
        if case != self._chosen["case"]:
            table = Table(self._chosen | self._own_choices(case) | typed, "form")
        if not table.values["protocols"]:
            raise table.error("protocols", "choose at least one")
        return {
            "case": case,
            "workload": table.choice("workload", self._workloads(case)),
            "protocols": list(self._designs(table)),
            "rate": table.number("rate", *RATES_PER_S),
        }

    def _own_choices(self, case: str) -> dict[str, Any]:
        plans = self._cases[case]
        designs = [plan.design for plan in plans if not obstacle(plan)]
        return {"case": case, "workload": plans[0].setting.workload.name, "protocols": designs}

    def _workloads(self, case: str) -> list[str]:
        return list(dict.fromkeys([self._cases[case][0].setting.workload.name, *loader.built_in()]))

    def _designs(self, table: Table) -> dict[str, Design]:
        return choose(table, "protocols", self._scenario.designs, self._catalog)


def _cases(scenario: Scenario) -> dict[str, list[Plan]]:
    """The first plans of each setting, by a name. Those that differ only in what is done by hand are one."""
    cases: dict[str, list[Plan]] = {}
    for plan in scenario.plans:
        labels = _labels(plan)
        swept = [f"{key} = {as_written(value)}" for key, value in labels.items() if key != "case"]
        name = ", ".join(filter(None, [labels.get("case"), *swept]))
        if all(plan.design != other.design for other in cases.setdefault(name, [])):
            cases[name].append(plan)
    return cases


def _labels(plan: Plan) -> dict[str, Any]:
    return {key: value for key, value in plan.labels.items() if not key.startswith(_BY_HAND)}


def _with_workload(setting: Setting, workload: Workload) -> Setting:
    """The setting with another workload. Each server that it can use keeps its standby and distance."""
    used = {LOG, BROKER, *(store.default_server for store in workload.stores.values())}
    used.update([LOCK_SERVER] if setting.lock else [])
    servers = {name: replace(each, stores=()) for name, each in setting.servers.items() if name in used}
    return replace(setting, workload=workload, servers=servers)

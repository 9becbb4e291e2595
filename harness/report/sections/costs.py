"""What each protocol costs to run."""

from collections.abc import Sequence

from harness.analysis.judging.study import Group, Ratio, Setting, Study
from harness.analysis.wording import listed, number
from harness.report import cells
from harness.report.caveats import uneven
from harness.report.cells import Row, capital, mean, most
from harness.report.document import Cell, Section, Table, table
from harness.report.labels import Labels
from harness.report.sections import leads

_PER_OPERATION = "Per operation answered in the measured window, averaged over repeats."
_RESTARTED = "a fault ended it"


def section(study: Study) -> Section:
    blocks = [*ratios(study), *_costs(study), *_cpu(study), *_parts(study), *_messaging(study)]
    # With one setting, the first table is as short as its summary would be.
    answer = leads.costs(study, _calmest(study)) if len(study.settings) > 1 else []
    return Section("costs", "Costs", "What does each cost to run?", blocks, answer)


def _calmest(study: Study) -> Setting:
    """The first setting with no fault, since a restart hides counts."""
    return min(study.settings, key=lambda setting: any(entry.trial.faults for entry in setting.entries))


def ratios(study: Study) -> list[Table]:
    rows: list[Row] = [
        {
            "Setting": Labels(study).setting(ratio.settings) if len(study.settings) > 1 else "",
            "Protocol": cells.protocol(ratio.protocol),
            "Against": cells.protocol(ratio.baseline),
            "Median": cells.amount(ratio.median),
            "Range": cells.span(number(ratio.min), number(ratio.max)),
            "Repeats": cells.count(ratio.repeats),
            "But": Cell(_against(study, ratio), tone="unsure"),
        }
        for ratio in study.ratios()
    ]
    return table(
        "ratios", "Goodput ratios", rows, "Each repeat's goodput over its baseline's in that repeat."
    )


def _against(study: Study, ratio: Ratio) -> str:
    """What keeps a ratio from being one of two sound protocols that were tried alike."""
    setting = next(setting for setting in study.settings if setting.labels == ratio.settings)
    groups = [setting.groups[ratio.protocol], setting.groups[ratio.baseline]]
    doubts = [f"{group.protocol} is {group.verdict}" for group in groups if group.verdict != "consistent"]
    return "; ".join(filter(None, [uneven(study, groups), *doubts]))


def _means(found: Sequence[dict[str, float | None]]) -> dict[str, float | None]:
    names = sorted({name for figures in found for name in figures})
    return {name: mean(figures.get(name) for figures in found) for name in names}


def _costs(study: Study) -> list[Table]:
    rows = []
    for setting, group in study.groups:
        costs = [entry.summary.cost for entry in group.entries]
        counts = _means([cost.counts_per_op for cost in costs])
        row: Row = {capital(name.replace("_", " ")): cells.amount(value) for name, value in counts.items()}
        row["CPU"] = cells.time(mean(cost.protocol_cpu_ms_per_op for cost in costs))
        row["Harness's CPU share"] = cells.fraction(mean(cost.harness_cpu_share for cost in costs))
        if any(cell != cells.BLANK for cell in row.values()):
            rows.append(cells.identity(study, setting, group) | row)
    caption = (
        f"{_PER_OPERATION} CPU is that of the protocol's processes and the servers. "
        "A figure is left out where a restart, a remote server or a missing privilege hid part of it, "
        "or where over a tenth of the operations went unanswered."
    )
    if any(entry.summary.bystanders for entry in study.entries):
        caption += " The servers' figures include their work for bystanders."
    return table("costs", "Cost of an operation", rows, caption)


def _cpu(study: Study) -> list[Table]:
    if not study.settings:
        return []
    setting = _calmest(study)
    by_protocol = {
        name: _means([entry.summary.cost.cpu_ms_per_op for entry in group.entries])
        for name, group in setting.groups.items()
    }
    if not (
        processes := {name for own in by_protocol.values() for name, ms in own.items() if ms is not None}
    ):
        return []
    # A process that the protocol needs, and whose time is missing, must not read as one that cost nothing.
    lost = {name: _unmeasured(group) for name, group in setting.groups.items()}

    def spent(protocol: str, process: str) -> Cell:
        if (ms := by_protocol[protocol].get(process)) is None and process in lost[protocol]:
            return Cell("not measured", lost[protocol][process], "unsure")
        return cells.time(ms)

    rows = [
        [Cell(p), *(spent(name, p) for name in by_protocol)] for p in sorted(processes.union(*lost.values()))
    ]
    head = [Cell("Process"), *(cells.protocol(name) for name in by_protocol)]
    caption = (
        f"{_PER_OPERATION} locust, harness and bystander make and record the load. "
        "A dash is a process that was not needed."
    )
    if killed := listed(
        dict.fromkeys(p for own in lost.values() for p, why in own.items() if why == _RESTARTED)
    ):
        caption += f" A process's count of CPU time ends with it, so there is no figure for {killed}."
    return [Table("cpu", cells.titled(study, "CPU by process", setting), head, rows, caption)]


def _unmeasured(group: Group) -> dict[str, str]:
    """The processes with no figure, each to the reason if it is known."""
    found = {}
    for entry in group.ran:
        ended = [f.target for f in entry.trial.faults if f.fired and (f.crashes or f.kind == "stop")]
        for name in dict.fromkeys([*entry.summary.cost.processes, *entry.summary.cost.cpu_ms_per_op]):
            if name not in entry.summary.cost.cpu_ms_per_op:
                found[name] = _RESTARTED * any(name.startswith(target) for target in ended)
            elif entry.summary.cost.cpu_ms_per_op[name] is None:
                found[name] = "too few were answered"
    return found


def _parts(study: Study) -> list[Table]:
    costs = [(e.trial.protocol, e.trial.cost) for e in study.entries if e.trial.cost.processes]
    kinds = {(name, len(cost.processes), cost.tables): cost.processes for name, cost in reversed(costs)}
    rows: list[Row] = [
        {
            "Protocol": cells.protocol(name),
            "Tables of its own": cells.count(tables),
            "Processes": cells.count(len(processes)),
            "Which": ", ".join(processes),
        }
        for (name, _, tables), processes in sorted(
            kinds.items(), key=lambda k: study.protocols.index(k[0][0])
        )
    ]
    return table("parts", "What must be kept running", rows)


def _messaging(study: Study) -> list[Table]:
    rows = []
    for setting, group in study.groups:
        found = [entry.summary.messaging for entry in group.entries if entry.summary.messaging]
        lags = [figures.relay_lag_ms for figures in found if figures.relay_lag_ms]
        totals = {
            "Published": sum(figures.published for figures in found),
            "Resends": sum(figures.resends for figures in found),
            "Duplicates absorbed": sum(figures.duplicates_absorbed for figures in found),
            "Dead letters": sum(figures.expired for figures in found),
            "Retries": sum(entry.summary.retries or 0 for entry in group.entries),
        }
        if any(totals.values()):
            row: Row = {f"Relay lag {p}": cells.time(mean(lag.at(p) for lag in lags)) for p in ("p50", "p99")}
            row["Largest backlog"] = cells.count(most(figures.max_backlog for figures in found))
            row |= {label: cells.count(total) for label, total in totals.items()}
            rows.append(cells.identity(study, setting, group) | row)
    caption = (
        "Relay lag is a message's wait in the outbox before its first sending. A dead letter is a command "
        "that expired. A retry follows a transient failure, such as a lock timeout. "
        "Counts are totals over repeats."
    )
    return table("messaging", "Messages and retries", rows, caption)

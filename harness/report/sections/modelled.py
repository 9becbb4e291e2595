"""What was modelled: the workload, its steps, where each store lives, and the systems that ran it."""

from harness.analysis.judging.repeats import planned_faults
from harness.analysis.judging.study import Study
from harness.analysis.wording import listed
from harness.report import cells
from harness.report.cells import Row
from harness.report.document import Block, Cell, Points, Section, table
from harness.report.labels import engine_name
from harness.report.transactions import left_out, used
from harness.runfolder.records import KindRecord, StepRecord, Trial


def section(study: Study) -> Section:
    if not study.entries:
        return Section("modelled", "", "", [])
    trials = [entry.trial for entry in study.entries]
    asked = [Cell(about, "Scenario") for about in dict.fromkeys(run.about for run in study.runs) if about]
    workloads = {trial.workload: trial for trial in reversed(trials)}
    asked += [
        Cell(f"{t.workload_about} {left_out(trials, name)}".strip(), f"Workload {name}")
        for name, t in reversed(workloads.items())
        if t.workload_about
    ]
    if not study.crashes and (
        faults := listed(filter(None, dict.fromkeys(map(planned_faults, trials))), 4, "; ")
    ):
        asked.append(Cell(f"{faults}.", "Faults"))
    steps: dict[tuple[str, ...], Row] = {}
    for trial in trials:
        for kind in used(trial):
            for place, step in enumerate(kind.steps, 1):
                row = _step(trial, kind, place, step, len(workloads) > 1)
                steps.setdefault(tuple(map(str, row.values())), row)
    about = {entry.trial.protocol: entry.summary.about for entry in reversed(study.entries)}
    blocks: list[Block] = [
        *table("steps", "The steps, in order", list(steps.values())),
        Points("The protocols", [Cell(about[name], name, protocol=name) for name in study.protocols]),
    ]
    return Section("modelled", "What was modelled", "What was modelled?", blocks, asked)


def _step(trial: Trial, kind: KindRecord, place: int, step: StepRecord, several: bool) -> Row:
    server = trial.store_servers.get(step.store, "")
    engine = trial.servers.get(server, "")
    traits = {
        "a call to another company's API": step.store in trial.apis,
        "only reads": not step.writes,
        "can be undone": step.undo,
        "confirmed afterwards": step.confirm,
        "runs after the commit": step.after_commit,
    }
    name = f"{trial.workload}: " * several + kind.name
    return {
        "Transaction": Cell(name, "a bystander: one store, no protocol" * kind.bystander),
        "Step": f"{place}. {step.name}",
        "Store": step.store,
        "Server": Cell(engine_name(engine), server * (server != engine)),
        "Notes": cells.capital(", ".join(trait for trait, has in traits.items() if has)),
    }

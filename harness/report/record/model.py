"""What was modelled: the transaction's steps, their stores, and the stores' servers."""

from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size

from harness.analysis.judging.study import Study
from harness.analysis.wording import listed, printable
from harness.report.labels import engine_name
from harness.report.transactions import left_out, used
from harness.runfolder.history import KindRecord, StepRecord, Trial

_MOST_STEPS = 5
_WIDTH = 84
_ARROW = " --> "


@dataclass(frozen=True)
class Modelled:
    about: str
    diagram: str  # for a fixed-width font; empty if no transaction was recorded


def modelled(study: Study) -> Modelled:
    """The first transaction of the first workload is drawn, and the others are named."""
    trials = [entry.trial for entry in study.entries]
    trial = next((trial for trial in trials if used(trial)), None)
    if trial is None:
        return Modelled("", "")
    kind, *others = sorted(used(trial), key=lambda kind: kind.bystander)
    own = [other.name for other in others if not other.bystander]
    local = [other.name for other in others if other.bystander]
    workloads = [name for name in dict.fromkeys(t.workload for t in trials) if name != trial.workload]
    parts = [
        trial.workload_about,
        left_out(trials, trial.workload),
        f"An operation is one run of {f'a transaction such as {kind.name},' if others else 'the transaction'}"
        " drawn here.",
        f"The load also has {listed(own, 3)}." * bool(own),
        f"Other work on the same rows ({listed(local, 3)}) uses no protocol." * bool(local),
        f"Other trials ran {listed(workloads, 3)}." * bool(workloads),
    ]
    return Modelled(" ".join(filter(None, parts)), _diagram(trial, kind))


def _diagram(trial: Trial, kind: KindRecord) -> str:
    def column(step: StepRecord) -> list[str]:
        server = trial.store_servers.get(step.store, "")
        engine = trial.servers.get(server) or trial.engines.get(step.store, "")
        name = engine_name(engine)
        undo = "has an undo" if step.undo else "no undo" if step.writes else "only reads"
        place = name if server in ("", engine) else f"{server} ({name})"
        place = "outside API" if step.store in trial.apis else place
        return [step.name, "after commit" if step.after_commit else undo, step.store, place]

    columns = [column(step) for step in kind.steps]
    if len(columns) > _MOST_STEPS:
        columns[_MOST_STEPS - 1 :] = [[f"{len(columns) - _MOST_STEPS + 1} more", "", "", ""]]
    room = _WIDTH // len(columns) - len(_ARROW)
    padded = [_aligned(texts, room) for texts in columns]
    rows = (
        f"{lead:<8}" + (_ARROW if lead == "step" else " " * len(_ARROW)).join(cells)
        for lead, *cells in zip(("step", "", "store", "server"), *padded, strict=True)
    )
    return "\n".join(row.rstrip() for row in rows if row.strip() != "server")


def _aligned(texts: list[str], room: int) -> list[str]:
    texts = [" ".join(printable(text).split()) for text in texts]
    width = min(max(map(cell_len, texts)), room)
    return [
        set_cell_size(text, width - 1) + "…" if cell_len(text) > width else set_cell_size(text, width)
        for text in texts
    ]

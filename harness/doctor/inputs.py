"""What a workload's conditions and its replayed file will do to a run, said before the run."""

from collections.abc import Iterator

from harness.engines.findings import Finding, Level
from harness.scenario.model import Setting
from workloads.model import Workload
from workloads.replay.loader import blame_cell


def examine_inputs(setting: Setting) -> Iterator[Finding]:
    workload, recording = setting.workload, setting.workload.recording
    if recording and recording.spread and setting.load.speed:
        yield Finding(
            Level.WARNING,
            f"{recording.source.name} has times only to the minute, so each operation is sent at a random"
            " moment of its minute. Shorter bursts are lost",
            "export the times with their seconds",
        )
    taken = [kind for kind in workload.kinds if kind.when.example or not kind.when.conditions]
    running = {(kind.transaction.name, step.name) for kind in taken for step in kind.transaction.all_steps}
    every = (
        (kind.transaction.name, step.name) for kind in workload.kinds for step in kind.transaction.all_steps
    )
    for transaction, step in dict.fromkeys(pair for pair in every if pair not in running):
        what = f'step "{step}"' if any(name == transaction for name, _ in running) else f'"{transaction}"'
        text = f"{workload.source}: {what} never runs, since no operation meets its when"
        yield Finding(Level.WARNING, text, "compare when with the values that are drawn or replayed")


def blaming_cell(mistake: Finding, workload: Workload) -> Finding:
    """A mistake that a replayed cell caused is the file's, and not the workload's."""
    if not (cell := blame_cell(workload, mistake.text)):
        return mistake
    return mistake._replace(text=f"{cell} was refused. {mistake.text}", fix="correct that cell, or the step")

"""`doctor` for the user's own service: a trial of one operation, and what it left in the stores."""

from collections.abc import Iterator
from dataclasses import replace

from harness.analysis.reading.saved import read_history
from harness.analysis.trial import analyse_trial
from harness.analysis.wording import counted
from harness.engines.findings import Finding, Level
from harness.errors import RunError
from harness.runfolder.history import History
from harness.runner.shared import Shared
from harness.runner.trial import run_trial
from harness.scenario.model import Load, Plan
from workloads.errors import InputError

TRIES = 5  # while its operations are refused
SETTLE_S = 10.0  # beyond its quiet time
_SEE = "see docs/your-service.md"


async def examine_service(shared: Shared, plan: Plan, first_number: int) -> list[Finding]:
    setting, name = plan.setting, plan.protocol
    kinds = tuple(replace(kind, weight=kind.weight * (not kind.bystander)) for kind in setting.workload.kinds)
    setting = replace(
        setting,
        workload=replace(setting.workload, kinds=kinds),
        load=Load(rate_per_s=10, duration_s=0.1, warmup_s=0, timeout_s=setting.load.timeout_s),
        settle_timeout_s=min(setting.settle_timeout_s, setting.services[name].quiet_s + SETTLE_S),
        faults=(),
        chaos_every_s=None,
    )
    for n in range(TRIES):
        one = replace(plan, setting=replace(setting, seed=setting.seed + n), expect_violation=False)
        try:
            history = read_history(await run_trial(shared, one, first_number + n))
        except (RunError, InputError) as error:
            return [
                Finding(Level.MISTAKE if isinstance(error, InputError) else Level.UNFIT, str(error), _SEE)
            ]
        if history.clients["outcome"].iloc[0] != "rejected":
            break
    return list(_findings(history))


def _findings(history: History) -> Iterator[Finding]:
    trial, told, witnesses = history.trial, history.clients.iloc[0], history.witnesses
    name, kind = trial.protocol, trial.kinds[told["kind"]]
    yield Finding(Level.OK, f"{name}: it started, and GET /health answered")
    if told["outcome"] != "committed":
        causes = "; ".join(dict.fromkeys([told["reason"] or "it gave no reason", *trial.unjudged]))
        yield Finding(Level.UNFIT, f'{name}: "{kind.name}" ended {told["outcome"]}: {causes}', _SEE)
        return
    rows = witnesses[(witnesses["verb"] == "evidence") & (witnesses["op_id"] == told["op_id"])]
    counts = {step.name: (rows["step"] == n).sum() for n, step in enumerate(kind.steps) if step.evidence}
    for step, count in counts.items():
        if count != 1:
            yield Finding(
                Level.MISTAKE,
                f'{name}: "{kind.name}" was answered committed, and the evidence of step "{step}" returned'
                f" its id {counted(count, 'time')}",
                "make the service store the id with the step's change, and the query return it once",
            )
    summary = analyse_trial(history).summary
    if summary.verdict == "consistent":
        yield Finding(Level.OK, f'{name}: one "{kind.name}" committed, and its evidence is there')
        yield from (Finding(Level.WARNING, text) for text in summary.warnings if name in text)
    elif set(counts.values()) <= {1}:
        yield Finding(Level.MISTAKE, f'{name}: one "{kind.name}" was {summary.verdict}: {summary.why}', _SEE)

"""`doctor` for the user's own service: the commits that `crash` would learn, and the evidence for `run`."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from harness.analysis.crash_verdict import doubt_text
from harness.analysis.crashes.points import UsualCommit
from harness.analysis.reading.saved import read_history
from harness.analysis.trial import analyse_trial
from harness.analysis.wording import counted
from harness.engines.commit_log import LogUnreadable
from harness.engines.findings import Finding, Level
from harness.errors import RunError
from harness.report.words.ends import changes_text
from harness.runfolder.history import History
from harness.runner.crashes.bench import described
from harness.runner.crashes.lessons import Course, Kind
from harness.runner.driving import run_trial
from harness.runner.shared import Shared
from harness.scenario.model import PROCESS, Load, Plan
from harness.service.accepted import read_accepted
from workloads.errors import InputError

TRIES = 5  # while its operations are refused
SETTLE_S = 10.0  # beyond its quiet time
LONGEST_LINE = 300
_ERROR_LINE = re.compile(r"^(?!\s).*(?:error|exception|fatal|panic).*", re.IGNORECASE | re.MULTILINE)
_SEE = "see docs/your-service.md"


async def examine_service(shared: Shared, plan: Plan) -> AsyncIterator[Finding]:
    """It has `shared.folder` to itself, and a failure names the logs that it leaves there."""
    has_load = bool(plan.setting.workload.kinds)
    try:
        try:
            for finding in await _commits(shared, plan):
                yield finding
        except LogUnreadable as error:
            text = f"{plan.design}: indoubt crash needs each server's log, and {error}"
            yield Finding(Level.WARNING if has_load else Level.UNFIT, text)
        for finding in await _one_operation(shared, plan) if has_load else ():
            yield _with_its_logs(finding, shared.folder) if finding.failed else finding
    except InputError as error:
        yield Finding(Level.MISTAKE, str(error), _SEE)
    except RunError as error:
        yield _with_its_logs(Finding(Level.UNFIT, str(error), _SEE), shared.folder)


async def _commits(shared: Shared, plan: Plan) -> list[Finding]:
    async with AsyncExitStack() as stack:
        course = Course(shared, plan, shared.folder / "learning", read_accepted(plan), stack)
        await course.learn()
    started = "its prepare ran, and it started" if course.service.prepare else "it started"
    findings = [Finding(Level.OK, f"{plan.design}: {started}")]
    findings += [Finding(Level.WARNING, f"{plan.design}: {doubt}") for doubt in course.doubts]
    succeeded = {kind.sample.name for kind in course.kinds if kind.outcome != "rejected"}
    for kind in course.kinds:
        findings += _of_a_kind(plan, kind)
        if kind.sample.name not in succeeded:
            answer = described(kind.norm.lesson.runs[0].answers[0])
            text = f'{plan.design}: "{kind.sample.name}" never succeeded: it {answer}'
            findings.append(
                Finding(Level.WARNING, text, "unless a refusal is what you test, correct the request")
            )
    return findings


def _of_a_kind(plan: Plan, kind: Kind) -> Iterator[Finding]:
    lesson, commits = kind.norm.lesson, kind.norm.commits
    lines = [f'{plan.design}: "{lesson.kind}" makes {counted(len(commits), "commit")}:']
    for commit in commits:
        lines.append(f"{commit.number:>3}. {_where(commit)}: {changes_text(commit.example)}")
    yield Finding(Level.OK, "\n".join(lines))
    for doubt in kind.norm.doubts:
        cause = doubt_text(doubt, plan.protocol, lesson)
        yield Finding(Level.WARNING, f"{plan.design}: a crash of it will be inconclusive, since {cause}")


def _where(commit: UsualCommit) -> str:
    """Returns "db, by worker"."""
    process = commit.example.process
    if process is None or process == "coordinator":
        return commit.example.store
    return f"{commit.example.store}, by {process.removeprefix(PROCESS)}"


def _with_its_logs(finding: Finding, folder: Path) -> Finding:
    """Add the place of the latest logs, and the last error in each, unless the text has them."""
    logs = [log for log in folder.glob("*/**/logs/*.log") if log.stat().st_size]
    if not logs:
        return finding
    latest, lines = max(logs, key=lambda log: log.stat().st_mtime).parent, [finding.text]
    for log in sorted(latest.glob("*.log")):
        errors = _ERROR_LINE.findall(log.read_text(errors="replace"))
        if errors and errors[-1] not in finding.text:
            lines.append(f"The last error in {log.name}: {errors[-1][:LONGEST_LINE]}")
    if str(latest) not in finding.text:
        lines.append(f"Its output is in {latest}")
    return finding._replace(text="\n".join(lines))


async def _one_operation(shared: Shared, plan: Plan) -> list[Finding]:
    """A trial as `run` would make it."""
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
        history = read_history(await run_trial(shared, one, n + 1))
        if history.clients["outcome"].iloc[0] != "rejected":
            break
    return list(_findings(history))


def _findings(history: History) -> Iterator[Finding]:
    trial, told, witnesses = history.trial, history.clients.iloc[0], history.witnesses
    name, kind = trial.protocol, trial.kinds[told["kind"]]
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
        level = Level.MISTAKE if summary.verdict == "violated" else Level.WARNING
        yield Finding(
            level, f'{name}: under run, one "{kind.name}" was {summary.verdict}: {summary.why}', _SEE
        )

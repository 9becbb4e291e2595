"""A trial's verdict. A check that did not run is not a pass."""

from collections.abc import Iterator

from harness.analysis.audit.arrays import TrialArrays
from harness.analysis.audit.audit import Audit
from harness.analysis.summary import Verdict
from harness.runfolder.records import Trial


def verdict(arrays: TrialArrays, findings: Audit, applied: int) -> tuple[Verdict, bool, str]:
    """The verdict, whether it is the expected one, and why."""
    trial = arrays.trial
    if trial.not_applicable is not None:
        return "not-applicable", True, trial.not_applicable
    if any(findings.counts.values()):
        found = ", ".join(f"{count:,} {name}" for name, count in findings.counts.items() if count)
        return "violated", trial.control or trial.expect_violation, found
    doubts = [*trial.unjudged, *trial.evidence.unread.values(), *_without_evidence(arrays)]
    if doubts := doubts or [*unread_invariants(trial), *_missing_faults(trial), *_unfit_clients(arrays)]:
        return "inconclusive", False, "; ".join(dict.fromkeys(doubts))
    if not applied:
        return "inconclusive", False, "no operation was applied"
    if trial.expect_violation:
        return "consistent", False, "the expected violation did not appear"
    return "consistent", True, ""


def _without_evidence(arrays: TrialArrays) -> Iterator[str]:
    """The steps that the user's own service was asked for, and of which nothing shows that it did them."""
    trial = arrays.trial
    for index in sorted(set(arrays.kind[arrays.counted])) if trial.own else ():
        for step in trial.kinds[index].steps:
            if step.ignored or step.store in trial.apis:
                continue
            query = f'"SELECT id FROM ...", a query on "{step.store}" for the id of each operation that it'
            if step.writes and not step.evidence:
                yield f'nothing checks the step "{step.name}": give it evidence = {query} was done for'
            elif step.confirm and not step.confirm_evidence:
                yield (
                    f'nothing checks the confirm of the step "{step.name}":'
                    f" give it confirm_evidence = {query} was confirmed for"
                )


def unread_invariants(trial: Trial) -> Iterator[str]:
    for invariant in trial.evidence.invariants:
        if invariant.holds is None:
            cause = invariant.detail or "work was unfinished at the settle deadline"
            yield f'invariant "{invariant.name}" was not judged: {cause}'


def _missing_faults(trial: Trial) -> Iterator[str]:
    written, drawn = trial.faults, None
    if trial.scenario.get("chaos.every"):
        count = len(trial.scenario.get("fault", ()))
        written, drawn = trial.faults[:count], trial.faults[count:]
    for fault in written:
        if fault.fired is False:
            yield f"{fault.name} never fired"
        elif fault.met_nothing:
            yield f"{fault.name} met no traffic"
    if drawn is not None and not any(fault.fired and not fault.met_nothing for fault in drawn):
        yield "chaos.every struck nothing: shorten it, or lengthen load.duration"


def _unfit_clients(arrays: TrialArrays) -> Iterator[str]:
    """A client that died was told nothing, like one that timed out. With none left, nothing is compared."""
    clients = arrays.history.clients
    if len(clients) and clients["answered_s"].isna().all():
        yield "no client's answer was recorded"
    if not arrays.ids.is_unique:
        yield "two operations have the same id, so their witnesses cannot be told apart"

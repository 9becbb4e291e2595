"""One trial, audited and measured."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coordinators.marks import Mark
from harness.analysis.audit.arrays import (
    COMMITTED,
    OUTCOMES,
    REJECTED,
    UNKNOWN,
    Ints,
    TrialArrays,
    take,
    tally,
)
from harness.analysis.audit.audit import EFFECTS, VIOLATIONS, Audit, audit, with_second_audit
from harness.analysis.audit.verdict import verdict
from harness.analysis.audit.views import as_audited, by_evidence, from_the_wire, has_evidence
from harness.analysis.crash_verdict import with_rows, with_verdict
from harness.analysis.measures import curves, figures
from harness.analysis.measures.apis import api_figures
from harness.analysis.measures.branches import branches
from harness.analysis.measures.growth import growth_of
from harness.analysis.measures.holds import Holds, holds, timed
from harness.analysis.measures.hottest import hottest_key
from harness.analysis.measures.isolation import Dirty, possibly_dirty
from harness.analysis.measures.keys import Keys, step_keys
from harness.analysis.measures.locks import lock_figures
from harness.analysis.measures.losses import losses, lost_writes
from harness.analysis.measures.recovery import recoveries
from harness.analysis.measures.remains import remains, suspects
from harness.analysis.measures.split import time_split
from harness.analysis.measures.times import TrialTimes, measure
from harness.analysis.measures.visibility import visibility
from harness.analysis.measures.waits import Holders, lock_timeouts, lock_waits
from harness.analysis.measures.wire import measure_wire
from harness.analysis.summary import Scheduled, Timing, TrialSummary, WireFigures
from harness.analysis.wording import counted, listed
from harness.runfolder.history import History

_EXAMPLES = 5
_TIMES = {"settle": "settle", "in_doubt": "in-doubt", "exposed": "exposed", "locked": "lock"}
_UNTIED = (
    "Not every transaction of {} could be tied to an operation, so its {} times are missing."
    " Each must change the workload's tables by SQL, and have the operation's id in one of its statements."
)
_DISAGREE = (
    "Under {}, only the steps' evidence shows a violation in {}, and the witnesses do not."
    " `indoubt doctor` checks each evidence query against its step."
)

WIRE_COLUMNS = {name: f"wire_{name}_ms" for name in ("in_doubt", "exposed", "locked")}  # by measure


@dataclass(frozen=True)
class TrialResult:
    summary: TrialSummary
    operations: pd.DataFrame  # a row for each operation
    timeline: pd.DataFrame
    histograms: dict[str, Ints]


def analyse_trial(history: History) -> TrialResult:
    trial, arrays = history.trial, as_audited(history)
    findings, prepared = audit(arrays), branches(arrays)
    if trial.own:
        measures = measure_wire(arrays, findings, prepared)
        dirty = Dirty(np.zeros(arrays.size, bool), np.zeros(arrays.size, bool), None)
        untied = [] if trial.crash else _untied(trial.protocol, measures)
        summary = _summary(arrays, findings, measures, dirty, untied)
        summary = with_rows(summary, trial, trial.crash) if trial.crash else summary
    else:
        doubts = []
        if has_evidence(trial):
            findings, count = with_second_audit(arrays, findings, by_evidence(history))
            if count:
                doubts.append(_DISAGREE.format(trial.protocol, counted(count, "operation")))
        visible = visibility(arrays, findings.changes, prepared)
        held = holds(arrays, prepared) if timed(arrays) else None
        measures = measure(arrays, findings, prepared, visible, held)
        keys = step_keys(arrays)
        dirty = possibly_dirty(arrays, findings.changes, visible, keys)
        summary = _summary(arrays, findings, measures, dirty, doubts)
        summary = _with_reasons(summary, arrays, measures, keys, held) if held else summary
    operations = _operations(arrays, findings, measures, dirty)
    if trial.crash:
        operations = with_verdict(operations, summary)
    if trial.wired and not trial.own:
        summary, operations = _with_the_wire(summary, operations, from_the_wire(history), findings)
    return TrialResult(
        summary, operations, curves.timeline(arrays, measures), curves.histograms(arrays, measures)
    )


def _untied(protocol: str, measures: TrialTimes) -> list[str]:
    names = listed(_TIMES[name] for name in _TIMES if name in measures.missing)
    return [_UNTIED.format(protocol, names)] if names else []


def _with_the_wire(
    summary: TrialSummary, operations: pd.DataFrame, arrays: TrialArrays, findings: Audit
) -> tuple[TrialSummary, pd.DataFrame]:
    measures = measure_wire(arrays, findings, branches(arrays))
    from_wire = WireFigures(**{f"{name}_ms": figures.timing(arrays, measures, name) for name in WIRE_COLUMNS})
    columns = {column: measures.by_name[name].ms for name, column in WIRE_COLUMNS.items()}
    return summary.model_copy(update={"from_wire": from_wire}), operations.assign(**columns)


def _summary(
    arrays: TrialArrays, findings: Audit, measures: TrialTimes, dirty: Dirty, own_doubts: list[str]
) -> TrialSummary:
    trial, counted, reads = arrays.trial, arrays.counted, arrays.history.reads
    ran = trial.not_applicable is None and not (trial.unjudged and arrays.history.clients.empty)
    own_doubts = own_doubts if ran else []
    applied = int((findings.applied & counted).sum())
    word, expected, why = verdict(arrays, findings, applied)
    served = (arrays.outcome == COMMITTED) | (arrays.outcome == REJECTED)
    good = counted & (arrays.outcome == COMMITTED) & arrays.within_window(arrays.answered_s)
    torn = reads["torn"].to_numpy(bool)[arrays.within_window(reads["t_s"].to_numpy(float))]
    bystanders = int(arrays.bystander.sum())
    lost = lost_writes(arrays, findings)
    generator = figures.generator(arrays)
    caveats = [caveat.text for caveat in trial.caveats]
    if word == "violated":  # `why` is taken by what was found
        doubts = [*trial.unjudged, *trial.evidence.unread.values()]
        caveats += [f"The audit is incomplete: {doubt.rstrip('.')}." for doubt in doubts]

    def timing(name: str) -> Timing | None:
        return figures.timing(arrays, measures, name) if ran else None

    return TrialSummary(
        number=trial.number,
        protocol=trial.protocol,
        design=trial.design,
        about=trial.about,
        control=trial.control,
        repeat=trial.repeat,
        seed=trial.seed,
        workload=trial.workload,
        workload_about=trial.workload_about,
        servers=trial.servers,
        store_servers=trial.store_servers,
        settings=trial.settings,
        transaction=trial.transaction,
        verdict=word,
        expected=expected,
        why=why,
        scheduled=int(counted.sum()),
        transactions=[
            Scheduled(name=kind.name, when=kind.when, count=int((counted & (arrays.kind == index)).sum()))
            for index, kind in enumerate(trial.kinds)
            if not kind.bystander
        ],
        applied=applied,
        applied_unknown=int((findings.applied & counted & (arrays.outcome == UNKNOWN)).sum()),
        goodput_per_s=figures.share(int(good.sum()), trial.duration_s) if ran else None,
        success=figures.share(int((served & counted).sum()), int(counted.sum())),
        outcomes=dict(zip(OUTCOMES, tally(len(OUTCOMES), arrays.outcome[counted]).tolist(), strict=True)),
        violations=findings.counts,
        violation_examples={
            name: arrays.ids[np.flatnonzero(findings.violation == index)[:_EXAMPLES]].tolist()
            for index, name in enumerate(VIOLATIONS)
            if (findings.violation == index).any()
        },
        remains=remains(arrays, findings),
        invariants=trial.evidence.invariants,
        suspects=suspects(arrays, findings),
        reply_ms=timing("reply"),
        settle_ms=timing("settle"),
        in_doubt_ms=timing("in_doubt"),
        exposed_ms=timing("exposed"),
        locked_ms=timing("locked"),
        unmeasured=sorted(measures.missing) if trial.own else [],
        doubts=own_doubts,
        judged=figures.judged(arrays, measures),
        bystanders=bystanders,
        bystander_success=figures.share(int((served & arrays.bystander).sum()), bystanders),
        bystander_ms=figures.timing(arrays, measures, "bystander") if bystanders else None,
        reads=len(torn),
        torn_reads=figures.share(int(torn.sum()), len(torn)),
        isolation=dirty.counts,
        faults=recoveries(arrays, measures),
        queue_growth=growth_of(arrays),
        retries=None if trial.own else len(arrays.events(Mark.RETRY)),
        serialization_failures=None
        if trial.own
        else int((arrays.events(Mark.NOT_SERIALIZED)["op_id"] >= 0).sum()),
        lost_writes=len(lost),
        losses=losses(arrays, findings, lost),
        lock=lock_figures(arrays),
        client_resends=int(arrays.history.clients["resends"].sum()),
        messaging=None if trial.own else figures.messaging(arrays),
        apis=api_figures(arrays, findings) if ran else {},
        cost=figures.cost(arrays),
        generator=generator,
        warnings=list(dict.fromkeys([*figures.warnings(arrays, generator), *caveats, *own_doubts])),
        databases=trial.databases,
    )


def _with_reasons(
    summary: TrialSummary, arrays: TrialArrays, measures: TrialTimes, keys: Keys, held: Holds
) -> TrialSummary:
    holders = Holders(held, keys)
    waits = lock_waits(arrays, keys, holders)
    reasons = {
        "time_split": time_split(arrays, measures.by_name["reply"].ms, keys, held, waits),
        "hottest_key": hottest_key(arrays, keys, holders, waits),
        "lock_timeouts": lock_timeouts(arrays, keys, holders, waits),
    }
    return summary.model_copy(update=reasons)


def _operations(arrays: TrialArrays, findings: Audit, measures: TrialTimes, dirty: Dirty) -> pd.DataFrame:
    def words(known: list[str], index: Ints) -> Any:
        return pd.array(known, dtype="str").take(index.astype(np.intp), allow_fill=True)

    reasons: Any = arrays.history.clients["reason"].astype("category").array
    columns: dict[str, Any] = {
        "op_id": arrays.ids,
        "transaction": words([kind.name for kind in arrays.trial.kinds], arrays.kind),
        "bystander": arrays.bystander,
        "in_window": arrays.in_window,
        "scheduled_s": arrays.scheduled_s,
        "sent_s": arrays.sent_s,
        "answered_s": arrays.answered_s,
        "settled_s": np.where(measures.by_name["settle"].open, np.nan, measures.settled_s),
        "outcome": words(OUTCOMES, np.where(arrays.stranger, -1, arrays.outcome)),
        "reason": words(list(reasons.categories), take(reasons.codes, arrays.client_row, -1)),
        "effect": words(EFFECTS, findings.effect),
        "applied": findings.applied,
        "violation": words(VIOLATIONS, findings.violation),
    }
    for name, found in measures.by_name.items():
        columns[f"{name}_ms"] = found.ms
        if name != "reply":
            columns |= {f"{name}_bounded": found.bounded, f"{name}_open": found.open}
    columns |= {"possibly_dirty_read": dirty.read, "possibly_dirty_refusal": dirty.refusal}
    return pd.DataFrame(columns, copy=False)

"""What was assumed, and what was not tested?"""

from collections.abc import Iterable, Iterator, Sequence

from coordinators.engines import traits
from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.decision import Decision
from harness.analysis.evidence import branch_measure
from harness.analysis.figures import pool
from harness.analysis.labels import differing_workloads, identity
from harness.analysis.reading.inputs import may_hold_a_secret
from harness.analysis.study import Study
from harness.analysis.wording import as_written, counted, listed
from harness.report.document import Block, Cell, Row, Section, points, table
from harness.report.words.caveats import untested_text
from harness.report.words.conditions import load_text, trial_name, trial_setting, variants_text
from harness.report.words.keys import case_name, design_names, engine_name, key_phrase, size
from harness.report.words.numbers import brief, percent
from harness.report.words.violations import damage
from harness.runfolder.records import ApiRecord, KindRecord, StepRecord, Trial

_ARRANGED = "arranged: "  # begins the name of a transaction that a crash matrix added, to reach a point
_PARAMETERS = (".uniform", ".skew", ".chance", ".delay")
_STEPS = "A round trip is between the coordinator and the step's server."


def section(decision: Decision) -> Section:
    study = decision.study
    ran = [trial for trial in study.trials if trial.ran]
    blocks: list[Block] = [
        *points("", _workloads(study)),
        *table("workloads", "How the runs' workloads differ", _differences(study)),
        *points("The steps, in order", _flows(study, ran)),
        *table("steps", "Where each step ran", _steps(ran), _STEPS),
        *points("Providers, load and machine", [*_providers(ran), *_loads(study, ran), *_machines(study)]),
        *points("Not tested", (untested_text(study, each) for each in decision.untested)),
        *points("Broken on purpose, to test the audit", _caught(decision)),
    ]
    return Section("assumed", "What was assumed", "What was assumed, and not tested", blocks)


def _sent(trial: Trial) -> list[KindRecord]:
    """Returns the workload's transactions that the load could send."""
    kinds = [kind for kind in trial.kinds if not kind.name.startswith(_ARRANGED)]
    return [kind for kind in kinds if trial.scenario.get(f"transaction.{kind.name}.weight") != 0]


def _of_run(study: Study, name: str, run: int) -> str:
    return f"{name} (run {run + 1})" if len(study.runs) > 1 else name


def _workloads(study: Study) -> Iterator[Cell]:
    """Yields each run's question and workloads. Runs stay apart, since two workloads may share a name."""
    for index, run in enumerate(study.runs):
        if run.about:
            yield Cell(run.about, _of_run(study, "The question", index))
        trials = [each.trial for each in study.trials if each.run == index]
        for name in dict.fromkeys(trial.workload for trial in trials):
            own = [trial for trial in trials if trial.workload == name]
            sent = {kind.name for trial in own for kind in _sent(trial)}
            kinds = (
                kind.name for trial in own for kind in trial.kinds if not kind.name.startswith(_ARRANGED)
            )
            text = own[0].workload_about or "It has no description."
            if unsent := [kind for kind in dict.fromkeys(kinds) if kind not in sent]:
                text += f" This run left out {listed(unsent)}."
            yield Cell(text, _of_run(study, f"Workload {name}", index))


def _differences(study: Study) -> list[Row]:
    """Returns a row for each key in which joined runs differ, though their workloads have one name."""
    alike: dict[tuple[str, str], list[AnalysedTrial]] = {}
    for each in (trial for comparison in study.comparisons for trial in comparison.trials):
        alike.setdefault((each.trial.workload, identity(each.trial.settings)), []).append(each)
    found = {key: by_run for same in alike.values() for key, by_run in differing_workloads(same).items()}
    return [
        {"Key": key, **{f"Run {run + 1}": _saved_value(key, value) for run, value in by_run.items()}}
        for key, by_run in found.items()
    ]


def _saved_value(key: str, value: object) -> str:
    if value is None:
        return "not set"
    return "see its workload.toml" if may_hold_a_secret(key) else as_written(value)


def _flows(study: Study, trials: Sequence[AnalysedTrial]) -> Iterator[Cell]:
    """Yields each order of steps, with its share of the operations. A branch that none took is left out."""
    users: dict[tuple[str, str, str, str], list[AnalysedTrial]] = {}
    for each in trials:
        for kind in _sent(each.trial):
            flow = " → ".join(f"{step.name} ({step.store})" for step in kind.steps)
            if kind.bystander:
                flow += "; other work, with no protocol"
            users.setdefault((each.trial.workload, kind.name, kind.when, flow), []).append(each)
    several = len({workload for workload, *_ in users}) > 1
    for (workload, name, when, flow), own in users.items():
        label = [workload if several and workload != name else "", name, when, _whose(own, trials)]
        share = pool(branch_measure(name, when), [each for each in own if each not in study.crashes])
        if share and when and not share.value:
            continue
        if share and (when or 0 < share.value < 1):
            flow += f"; {percent(share.value)} of the operations"
        yield Cell(flow, ", ".join(filter(None, label)))


def _whose(own: Sequence[AnalysedTrial], trials: Sequence[AnalysedTrial]) -> str:
    """Returns which designs, runs, variants or cases have something; nothing if all of its workload do."""
    workloads = {each.trial.workload for each in own}
    others = [each for each in trials if each.trial.workload in workloads]
    designs = dict.fromkeys(each.design for each in own)
    if any(each.design not in designs for each in others):
        return f"under {design_names(designs)}"
    runs = dict.fromkeys(each.run for each in own)
    if any(each.run not in runs for each in others):
        return f"in run {listed(str(run + 1) for run in runs)}"
    variants = {each.trial.scenario.get("variant") for each in own}
    if any(each.trial.scenario.get("variant") not in variants for each in others):
        return "with no variant" if variants == {None} else f"variant {variants_text(own)}"
    cases = dict.fromkeys(case_name(each.trial.settings) for each in own)
    if any(case_name(each.trial.settings) not in cases for each in others):
        return f"in {listed(f'“{case}”' for case in cases)}"
    return ""


def _steps(trials: Sequence[AnalysedTrial]) -> list[Row]:
    """Returns a row for each step on each server, with the range of the round trips that it had."""
    several = len({each.trial.workload for each in trials}) > 1
    users: dict[tuple[tuple[str, str], ...], dict[AnalysedTrial, float | None]] = {}
    for each in trials:
        for step in (step for kind in _sent(each.trial) for step in kind.steps):
            row = {"Workload": each.trial.workload if several else ""} | _step(each.trial, step)
            users.setdefault(tuple(row.items()), {})[each] = _round_trip_s(each.trial, step)
    rows: list[Row] = []
    for facts, own in users.items():
        trips_s = sorted(rtt_s for rtt_s in own.values() if rtt_s is not None)
        trips = _span(brief(1000 * rtt_s) if rtt_s else "none" for rtt_s in trips_s)
        row = dict(facts)
        step_cell = Cell(row["Step"], _whose(list(own), trials))
        rows.append({**row, "Step": step_cell, "Added round trip": trips})
    return rows


def _round_trip_s(trial: Trial, step: StepRecord) -> float | None:
    """Returns the delay on the way to a step's server, or None if it calls a provider."""
    if step.store in trial.apis:
        return None
    key = f"server.{trial.store_servers.get(step.store)}.rtt"
    return size(trial.scenario.get(key, trial.scenario.get("network.rtt"))) or 0


def _step(trial: Trial, step: StepRecord) -> dict[str, str]:
    server = trial.store_servers.get(step.store, "")
    engine = (
        "api" if step.store in trial.apis else trial.servers.get(server) or trial.engines.get(step.store, "")
    )
    where = (
        engine_name(engine)
        if server in ("", engine) or engine == "api"
        else f"{server} ({engine_name(engine)})"
    )
    if mode := trial.scenario.get(f"server.{server}.replica.mode"):
        lag_s = size(trial.scenario.get(f"server.{server}.replica.lag"))
        behind = f", {brief(1000 * lag_s)} behind" if lag_s else ""
        where += f", with a standby ({mode}{behind})"
    if traits(engine).has_appendfsync and (appendfsync := trial.scenario.get("redis.appendfsync")):
        where += f", appendfsync {appendfsync}"
    notes = {
        "only reads": not step.writes,
        "has an undo": step.undo,
        "is confirmed afterwards": step.confirm,
        "runs after the commit": step.after_commit,
    }
    level = trial.scenario.get(f"store.{step.store}.isolation", "read committed")
    if trial.own:
        level = "set by the service"
    return {
        "Step": step.name,
        "Store": step.store,
        "Server": where,
        "Isolation level": level if traits(engine).language == "sql" else "",
        "Notes": ", ".join(note for note, has in notes.items() if has),
    }


def _span(ordered: Iterable[str]) -> str:
    texts = list(ordered)
    return " to ".join(dict.fromkeys(texts[:1] + texts[-1:]))


def _providers(trials: Sequence[AnalysedTrial]) -> Iterator[Cell]:
    users: dict[tuple[str, str], list[AnalysedTrial]] = {}
    for each in trials:
        for store in each.summary.apis:
            users.setdefault((store, _behaviour(each.trial.apis[store])), []).append(each)
    for (store, text), own in users.items():
        yield Cell(text, ", ".join(filter(None, (f"Provider {store}", _whose(own, trials)))))


def _behaviour(api: ApiRecord) -> str:
    usual, slow = brief(api.latency_p50_s * 1000), brief(api.latency_p99_s * 1000)
    takes = usual if usual == slow else f"{usual} as a rule, and over {slow} once in a hundred"
    habits = [f"answer {percent(share)} of calls with {status}" for status, share in api.errors.items()]
    habits += [
        f"lose {percent(api.lost_replies) if api.lost_replies else 'none'} of its answers",
        "apply each idempotency key once" if api.idempotent else "ignore idempotency keys",
    ]
    return f"A call takes {takes}. It is set to {listed(habits, len(habits))}."


def _crash_load(trials: Sequence[AnalysedTrial]) -> str:
    text = "Each trial crashes at one point, with only the load that it takes to reach it."
    arranged = [each for each in trials if any(kind.name.startswith(_ARRANGED) for kind in each.trial.kinds)]
    if arranged:
        text += (
            f" In {len(arranged):,} of the {len(trials):,}, that took an added transaction that is refused,"
            " is late or has a further step. One that is made to park is held to exactly that end."
        )
    return text


def _loads(study: Study, trials: Sequence[AnalysedTrial]) -> Iterator[Cell]:
    timed = [trial for trial in trials if trial not in study.crashes]
    if len(timed) < len(trials):
        yield Cell(_crash_load([trial for trial in trials if trial not in timed]), "Crash matrix")
    if not timed:
        return
    loads = list(
        dict.fromkeys(load_text(t) for t in sorted(timed, key=lambda each: each.trial.rate_per_s or 0))
    )
    drawn = sum("load.replay.file" not in each.trial.scenario for each in timed)
    lengths, timeouts = (
        _span(brief(1000 * round(seconds, 1)) for seconds in sorted(found))
        for found in ({each.trial.duration_s for each in timed}, {each.trial.timeout_s for each in timed})
    )
    text = (
        f"It was {_span(loads)}. Trials lasted {lengths} after warm-up, and clients waited up to {timeouts}."
    )
    if drawn:
        text += " Operations were drawn at random from the workload, not taken from production."
    if any(each.summary.bystanders for each in timed):
        text += " Other work came on top of that rate."
    yield Cell(text, "Load")
    yield from _parameters(study, [each for each in timed if each.design not in study.controls] or timed)


def _parameters(study: Study, trials: Sequence[AnalysedTrial]) -> Iterator[Cell]:
    """Yields the ranges, skews, chances and delays that were fixed, once for the cases that share them."""
    users: dict[str, list[AnalysedTrial]] = {}
    for each in trials:
        # By its end, since a step's key is saved with its transaction's name before it.
        shown = (*study.labels[each], *each.trial.design_keys)
        phrases = dict.fromkeys(
            key_phrase(key, value, each)
            for key, value in each.trial.scenario.items()
            if key.endswith(_PARAMETERS) and not key.endswith(shown)
        )
        users.setdefault("; ".join(phrases), []).append(each)
    for text, own in users.items():
        cases = [f"“{name}”" for name in dict.fromkeys(case_name(study.labels[t]) for t in own) if name]
        where = f"in {listed(cases, len(cases))}" if cases else _whose(own, trials)
        if text:
            yield Cell(f"{text}.", f"Parameters {where}" if where and len(users) > 1 else "Parameters")


def _machines(study: Study) -> list[Cell]:
    texts = {}
    for index, run in enumerate(study.runs):
        yours = dict.fromkeys(
            name for each in study.trials if each.run == index for name in each.inputs.addresses
        )
        text = "The load, the protocols and the servers shared one machine"
        if yours:
            text += f", but for your own {listed(yours)}"
        facts = ", ".join(f"{name} {value}" for name, value in run.machine.items())
        texts[index] = f"{text}: {facts}." if facts else f"{text}."
    if len(set(texts.values())) == 1:
        return [Cell(texts[0], "Machine")]
    return [Cell(text, _of_run(study, "Machine", index)) for index, text in texts.items()]


def _caught(decision: Decision) -> Iterator[Cell]:
    """Yields the first violation of each control, and of each variant that is unsafe on purpose."""
    shown = decision.options
    for safety in decision.safety.values():
        unsafe = safety.unprotected if safety in shown else safety
        if not unsafe or not unsafe.with_verdict("violated"):
            continue
        trial, *others = unsafe.with_verdict("violated")
        place = trial_setting(decision.study, trial)
        text = f"In {trial_name(decision.study, trial)}: {'; '.join(damage(trial))}."
        if others:
            text += f" The audit caught it in {counted(len(others), 'more trial')}."
        yield Cell(text, f"{trial.design} ({place})" if place else trial.design, design=trial.design)

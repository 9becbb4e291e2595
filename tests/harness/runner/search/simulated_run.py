"""Whole runs with a budget: the real scenario reader, scheduler and judging, around trials that are drawn."""

from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.measures.figures import judged_percentile
from harness.analysis.study import Study
from harness.runfolder.records import Run, SearchPlace, SearchRange
from harness.runner import records
from harness.runner.search.budget import Budget
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.harness.report import synthetic

AROUND_S = 2
P95 = 'workload = "transfer"\nslo.reply_p95 = "1s"\n'


def scenario(folder, text):
    (folder / "asked.toml").write_text(text)
    return load_scenario(str(folder / "asked.toml"), catalog=CATALOG)


@cache
def _summary():
    return synthetic.trial(1, "saga", ops=4).analyse().summary


def drawn(trial, times_ms, **changes):
    """A trial whose operations took these times. An infinite one failed."""
    limit_s = trial.slo.get("reply_p95", 1.0)
    judged = {f"reply_p{n}": judged_percentile(times_ms, n / 100, limit_s) for n in (50, 95, 99)}
    own = {"judged": _summary().judged | judged, "queue_growth": 0.0} | changes
    return AnalysedTrial(0, Path(), trial, _summary().model_copy(update=own), None, {})


def budgets(asked, run_trial):
    """Yields the budget before each trial, and after the last. `run_trial` returns a trial and its time."""
    took_s = {}
    run = Run(
        command="run", scenario="asked", started="2026-01-01", planned_trials=0, budget_s=asked.budget_s
    )
    while True:
        budget = Budget(asked, Study([run], list(took_s)), took_s, asked.budget_s - sum(took_s.values()))
        yield budget
        if not (plan := budget.next_plan()):
            return
        trial, seconds = run_trial(plan, records.describe(plan, len(took_s) + 1))
        took_s = took_s | {trial: seconds}


def spend(asked, load, seed=1, changes=lambda plan: {}, stop_after=None):
    """`load` gives a plan's true p95 over its limit, and `changes` anything else in its summary.

    Returns the study, and the time that it took.
    """
    chance = np.random.default_rng(seed)

    def run_trial(plan, trial):
        count = round(trial.rate_per_s * trial.duration_s)
        times_ms = 1000 * load(plan) * chance.lognormal(0, 0.2) * chance.lognormal(-1.645 / 2, 1 / 2, count)
        return drawn(trial, times_ms, **changes(plan)), trial.warmup_s + trial.duration_s + AROUND_S

    *_, last = islice(budgets(asked, run_trial), stop_after and stop_after + 1)
    return last.study, sum(last.took_s.values())


def saved_search(folder, limits=(("2pc", 40), ("saga", 160)), key="load.rate", **fields):
    """A run folder. Each protocol meets the objectives at its value, and misses at 1.25 times that."""
    span, trials = SearchRange(key=key, easy=10, hard=400), []
    for protocol, limit in limits:
        for value, ms, repeats in ((10, 20, 0), (limit, 40, 3), (limit * 1.25, 3000, 2)):
            for repeat in range(repeats or 1):
                place = SearchPlace(range=span, value=value, short=not repeats)
                own = {"repeat": repeat, "settings": {key: value}, "slo": {"reply_p95": 1.0}} | fields
                trials.append(
                    synthetic.trial(len(trials) + 1, protocol, ms, adaptive=True, search=place, **own)
                )
    return synthetic.save(folder, trials, budget_s=600)

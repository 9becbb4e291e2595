"""Runs drawn from known distributions, without the cost of auditing them."""

from functools import cache
from pathlib import Path

import numpy as np

from harness.analysis.analysed import AnalysedTrial
from harness.analysis.decide.decision import Decision
from harness.analysis.measures.figures import judged_percentile
from harness.analysis.study import Study
from harness.runfolder.records import Run
from tests.harness.analysis.decide.known import named
from tests.harness.report import synthetic

SPREAD = 0.2  # between repeats
WITHIN = 0.5  # between the operations of one repeat
Z99 = 2.326
LIMITS = {"reply_p99": 0.3, "success": 0.95, "exposed_max": 1.0}


@cache
def _template(protocol, objectives, setting):
    slo = {name: LIMITS[name] for name in objectives}
    planted = synthetic.trial(1, protocol, ops=4, slo=slo, settings={"skew": setting})
    return planted.trial, planted.analyse().summary


def _repeat(chance, protocol, objectives, setting, load, ops, failing):
    """`load` is the true figure over the limit: of the p99, of the longest time, and of the failures."""
    trial, summary = _template(protocol, objectives, setting)
    slow, lossy, long = load * chance.lognormal(0, SPREAD, 3)
    times_ms = 300 * slow * chance.lognormal(-Z99 * WITHIN, WITHIN, ops)
    failed = chance.binomial(ops, 0.05 * lossy if objectives == ("success",) else failing * lossy)
    times_ms[:failed] = np.inf
    judged = {
        "reply_p50": judged_percentile(times_ms, 0.5, None),
        "reply_p99": judged_percentile(times_ms, 0.99, trial.slo.get("reply_p99")),
    }
    longest_ms = 1000 * long * times_ms[failed:].max() / (300 * slow * 1.4)
    own = {
        "scheduled": ops,
        "success": 1 - failed / ops,
        "goodput_per_s": (ops - failed) / 10,
        "exposed_ms": summary.exposed_ms.model_copy(update={"max": longest_ms}),
        "judged": summary.judged | judged,
    }
    return AnalysedTrial(0, Path(), trial, summary.model_copy(update=own), None, {})


def decision(chance, loads, repeats, objectives=("reply_p99",), settings=1, ops=500, failing=0.0):
    entries = [
        _repeat(chance, protocol, objectives, setting, load, ops, failing)
        for setting in range(settings)
        for protocol, load in zip(("2pc", "saga"), loads, strict=True)
        for _ in range(repeats)
    ]
    run = Run(command="run", scenario="simulated", started="2026-01-01", planned_trials=len(entries))
    return Decision(Study([run], entries))


def winners(runs, *arguments, seed=1, **options):
    """For each run, every protocol that is named: overall, or at any setting."""
    chance = np.random.default_rng(seed)
    return [named(decision(chance, *arguments, **options)) for _ in range(runs)]

"""Whole searches of systems whose true limit is known, without the cost of running or auditing them."""

import math

import numpy as np

from harness.analysis.limits.bracket import CLOSE, Bracket, Point, ladder
from harness.analysis.measures.growth import queue_growth
from harness.analysis.statistics.fixed import Tally, pooled
from harness.analysis.statistics.sequential import Samples, growth_margin, outlook, time_margin
from harness.runner.search.narrowing import next_step

SPREAD = 0.2  # between repeats
LIMIT_MS, ALLOWANCE, Z95 = 1000, 0.05, 1.645
FULL_S, SHORT_S, WARMUP_S, AROUND_S = 10, 4, 2, 2.5


def power_law(limit, slope):
    """Its p95 is at the objective at `limit`, and is proportional to the key to the power of `slope`."""

    def trial(chance, value, duration_s):
        p95 = LIMIT_MS * (value / limit) ** slope * chance.lognormal(0, SPREAD)
        return p95 * chance.lognormal(-Z95 / 2, 1 / 2, 20 * duration_s), 0.0

    return trial


def one_lock(capacity, spread=0.03):
    """Operations queue for a lock that each holds for the same time."""

    def trial(chance, rate, duration_s):
        held_s, end_s = chance.lognormal(0, spread) / capacity, WARMUP_S + duration_s
        due_s = np.sort(chance.uniform(0, end_s, round(rate * end_s)))
        before_s = held_s * np.arange(len(due_s))
        done_s = np.maximum.accumulate(due_s - before_s) + before_s + held_s
        return 1000 * (done_s - due_s)[due_s >= WARMUP_S], queue_growth(due_s, done_s, WARMUP_S)

    return trial


def _point(value, trials, full):
    margins, tallies, growths = zip(*trials, strict=True)
    objectives = [Samples(margins, pooled(tallies), ALLOWANCE), Samples(growths)]
    found = {samples.status(2) for samples in objectives} if full else {"unclear"}
    status = next(word for word in ("missed", "unclear", "met") if word in found)
    over, needed = outlook(objectives, count=False)
    margin = max(samples.mean for samples in objectives if samples.over or samples.tally)
    return Point(value, status, over, margin, needed, len(trials) * full)


def search(chance, system, easy, hard, budget_s, limit_ms=LIMIT_MS):
    """The bracket, and the time that was spent on it."""
    rungs, points, trials, spent_s = ladder(easy, hard), {}, {}, 0
    while step := next_step(Bracket(rungs, list(points.values())), CLOSE):
        duration_s = SHORT_S if step.short else FULL_S
        if spent_s + WARMUP_S + duration_s + AROUND_S > budget_s:
            break
        spent_s += WARMUP_S + duration_s + AROUND_S
        waited_ms, growth = system(chance, step.value, duration_s)
        p95 = np.sort(waited_ms)[math.ceil(0.95 * len(waited_ms)) - 1]
        tally = Tally(int((waited_ms > limit_ms).sum()), len(waited_ms))
        own = trials.setdefault((step.value, step.short), [])
        own.append((time_margin(p95, limit_ms), tally, growth_margin(growth, len(waited_ms))))
        points[step.value] = _point(step.value, own, not step.short)
    return Bracket(rungs, list(points.values())), spent_s

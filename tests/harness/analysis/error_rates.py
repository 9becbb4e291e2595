"""Prints how often the rules are wrong, for docs/deciding.md: python -m tests.harness.analysis.error_rates"""

import tempfile
from pathlib import Path

import numpy as np

from harness.analysis.decide.decision import Decision
from harness.analysis.statistics.fixed import Tally
from harness.analysis.statistics.sequential import share_margin
from tests.harness.analysis.decide.simulated import decision, winners
from tests.harness.analysis.statistics.looks import OPS, a_p99, a_share, endings
from tests.harness.runner.search.simulated_run import P95, scenario, spend
from tests.harness.runner.search.simulated_study import TRUE_LIMITS, flips, shown, study


def one_in_five_stalls(chance, _):
    """2% fail in all, against an allowance of 1%, and all of them in a fifth of the repeats."""
    bad = chance.binomial(OPS, 0.1) if chance.random() < 0.2 else 0
    return share_margin(bad / OPS, 0.01), Tally(bad, OPS), 0.01


def met_in_the_end(repeat, load, runs):
    return [status == "met" for status, _ in endings(repeat, load, runs)]


def met_in_three_repeats(objective, runs):
    chance = np.random.default_rng(1)
    found = (decision(chance, (1, 1), 3, (objective,)).study.comparisons[0] for _ in range(runs))
    return [each.repeats["saga"].status == "met" for each in found]


def studies(keys, load, runs):
    with tempfile.TemporaryDirectory() as folder:
        asked = scenario(Path(folder), P95 + keys)
    return [spend(asked, load, seed)[0] for seed in range(runs)]


def rates():
    yield "p99 at its limit, 3 repeats: met", met_in_three_repeats("reply_p99", 500)
    yield "share at its limit, 3 repeats: met", met_in_three_repeats("success", 500)
    yield "alike, 3 repeats: a winner", winners(500, (1, 1), 3)
    yield "p99 at its limit, auto: met", met_in_the_end(a_p99, 1, 1000)
    yield "share at its limit, auto: met", met_in_the_end(a_share, 1, 1000)
    yield "p99 a tenth over, auto: met", met_in_the_end(a_p99, 1.1, 500)
    yield "one repeat in five stalls, auto: met", met_in_the_end(one_in_five_stalls, 1, 1000)
    alike = studies('repeat = "auto"', lambda plan: 0.85, 100)
    yield "alike, auto: a winner", [Decision(each).conclusion.chosen for each in alike]
    alike = studies(
        'search."load.rate" = [10, 400]', lambda plan: (plan.setting.load.rate_per_s / 70) ** 4, 100
    )
    yield "alike, search: a winner", [Decision(each).conclusion.chosen for each in alike]
    limits = [limit for each in alike for _, limit in each.limits]
    yield (
        "limit outside its bracket",
        [not (each.meets or 0) <= 70 <= (each.misses or 400) for each in limits],
    )
    whole = [list(study("study", seed))[-1] for seed in range(40)]
    yield "built-in study: not the saga", [each.decision.conclusion.chosen != "saga" for each in whole]
    found = [(limit, shown(limit)) for each in whole for limit in flips(each.study)]
    yield (
        "built-in study: a flip outside its bracket",
        [not meets <= TRUE_LIMITS[limit.range.key] <= misses for limit, (meets, misses) in found],
    )


if __name__ == "__main__":
    for name, wrong in rates():
        print(f"{name}: {sum(map(bool, wrong))} of {len(wrong):,}", flush=True)

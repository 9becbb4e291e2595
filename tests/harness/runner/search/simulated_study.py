"""The built-in studies on a simulated machine. Its speeds and noise are fitted to a real study on 2 cores."""

import math

import numpy as np

from harness.analysis.skew import hottest_share
from harness.analysis.summary import HottestKey
from harness.runfolder.records import Cost
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.harness.runner.search.simulated_run import budgets, drawn

AROUND_S = 0.7  # beside a trial's load, and the wait for its last answers
ACCOUNTS, BYSTANDERS = 10_000, 660
CAPACITY_PER_S = {"2pc": 470, "saga": 430, "dual-write": 900}
CAPACITY_SPREAD, TIME_SPREAD = 0.2, 0.27  # between repeats

# The p95 in ms, by the share of the time for which the hottest lock is wanted, and by that of the capacity.
BY_LOCK = {0: 15, 0.3: 40, 0.74: 175, 0.85: 240, 0.92: 315, 0.98: 500, 1.08: 940, 1.2: 1900, 2: 6000}
BY_CPU = {0: 15, 0.3: 30, 0.6: 55, 0.8: 160, 1: 500, 1.15: 1100, 1.5: 1500}
BUSY = {"2pc": {0: 0.2, 0.2: 0.45, 0.65: 0.7, 1: 0.9}, "saga": {0: 0.3, 0.25: 0.68, 0.6: 0.9, 1: 1}}

# Where the lock holds 2pc's p95 at the objective, as the record shows each key.
TRUE_LIMITS = {"network.rtt": 0.0214, "params.source.skew": 0.284, "step.credit.delay": 0.0441}


def _read(table, at):
    return float(np.exp(np.interp(at, list(table), np.log(list(table.values())))))


def _hottest(plan, trial):
    delay_s = plan.probe.value if plan.probe and plan.searched == "step.credit.delay" else 0
    share = hottest_share(ACCOUNTS, trial.scenario.get("params.source.skew", 0.8))
    locked_s = 0.006 + 2.1 * plan.setting.rtt_s + delay_s if plan.protocol == "2pc" else 0.001
    return share, locked_s, 4.5 * plan.setting.rtt_s + delay_s


def machine(seed, speed=1.0):
    """Returns what runs a trial. A slower machine has less capacity, and takes longer around each trial."""
    chance = np.random.default_rng(seed)

    def run_trial(plan, trial):
        rate, count = trial.rate_per_s, round(trial.rate_per_s * trial.duration_s)
        share, locked_s, least_s = _hottest(plan, trial)
        cpu = rate / (speed * CAPACITY_PER_S[plan.protocol] * chance.lognormal(0, CAPACITY_SPREAD))
        p95 = max(_read(BY_LOCK, rate * share * locked_s), _read(BY_CPU, cpu), 1000 * least_s)
        p95 *= chance.lognormal(0, TIME_SPREAD)
        outage = bool(plan.setting.faults)
        if outage:
            p95 = 1000 * plan.setting.faults[0].for_s + chance.normal(700, 100)
        times_ms = p95 * chance.lognormal(-1.645 / 2, 1 / 2, count)
        times_ms = times_ms.clip(max=p95) if outage else times_ms
        failing = 0.008 if outage else np.clip(0.6 * (cpu - 1.05), 0, 0.5)
        times_ms[(chance.random(count) < failing) | (times_ms > 1000 * trial.timeout_s)] = np.inf
        on_key = max(chance.binomial(count, share), 3)
        locked_s *= 1 + 7 * min(cpu, 1) ** 4  # a busy CPU makes every lock last longer
        blocked = round(chance.normal(21, 2.5)) if outage and plan.protocol == "2pc" else 0
        broken = plan.protocol == "dual-write" or (plan.protocol == "saga" and trial.control)
        trial.cost = Cost(machine_busy=_read(BUSY.get(plan.protocol, BUSY["2pc"]), cpu))
        found = drawn(
            trial,
            times_ms,
            scheduled=count,
            success=float(np.isfinite(times_ms).mean()),
            bystanders=BYSTANDERS,
            bystander_success=1 - blocked / BYSTANDERS,
            queue_growth=chance.exponential(0.03 if p95 > 500 else 0.002) * (not outage),
            hottest_key=HottestKey(
                key="east/1",
                store="east",
                operations=on_key,
                share=on_key / count,
                locked_ms=1000 * locked_s,
                ceiling_per_s=count / on_key / locked_s,
            ),
            **({"verdict": "violated", "why": "1 partial"} if broken else {}),
        )
        draining_s = 0.2 if outage else min(0.9 * p95 / 1000, 3.8)
        return found, trial.warmup_s + trial.duration_s + draining_s + AROUND_S / speed

    return run_trial


def study(name, seed, speed=1.0):
    """Yields the budget before each trial of a built-in scenario, and after the last."""
    return budgets(load_scenario(name, catalog=CATALOG), machine(seed, speed))


def flips(found):
    """The limits of 2pc that a lock sets."""
    return [limit for _, limit in found.limits if limit.design == "2pc" and limit.range.key in TRUE_LIMITS]


def shown(limit):
    """The ends of a bracket as the record shows them. One that is not known is 0 or infinite."""
    size = limit.bracket.size
    return size(limit.meets) if limit.meets else 0, size(limit.misses) if limit.misses else math.inf

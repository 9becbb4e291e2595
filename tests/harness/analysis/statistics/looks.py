"""Repeats drawn from known distributions, and looked at after each one until they are clear."""

from dataclasses import replace

import numpy as np

from harness.analysis.statistics.fixed import SHARE_SPREAD, Tally, pooled
from harness.analysis.statistics.sequential import Samples, share_margin, time_margin

OPS, MOST = 600, 30


def a_p99(chance, load, spread=0.2):
    """`load` is the true figure over the limit."""
    times = 300 * load * chance.lognormal(0, spread) * chance.lognormal(-2.326 / 2, 1 / 2, OPS)
    return time_margin(np.sort(times)[593], 300), Tally(int((times > 300).sum()), OPS), 0.01


def a_wild_p99(chance, load):
    return a_p99(chance, load, spread=0.7)


def a_share(chance, load):
    bad = chance.binomial(OPS, 0.05 * load * chance.lognormal(-0.02, 0.2))
    return share_margin(bad / OPS, 0.05), Tally(bad, OPS), 0.05


def until_clear(chance, repeat, load):
    margins, tallies = [], []
    while len(margins) < MOST:
        margin, tally, allowance = repeat(chance, load)
        margins.append(margin)
        tallies.append(tally)
        samples = Samples(margins, pooled(tallies), allowance)
        if repeat not in (a_p99, a_wild_p99):
            samples = replace(samples, least_spread=SHARE_SPREAD)
        if (status := samples.status()) != "unclear":
            break
    return status, len(margins)


def endings(repeat, load, runs):
    chance = np.random.default_rng(1)
    return [until_clear(chance, repeat, load) for _ in range(runs)]

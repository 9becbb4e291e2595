"""How often a winner is named, in seeded simulations whose truth is known."""

from collections import Counter
from itertools import product

import pytest
import scipy

from tests.harness.analysis.decide.simulated import LIMITS, winners

KINDS = {
    "p99": {},
    "p99 with 1% failing": {"failing": 0.01},
    "success": {"objectives": ("success",)},
    "a maximum": {"objectives": ("exposed_max",)},
    "several objectives": {"objectives": tuple(LIMITS)},
    "several settings": {"settings": 3},
}
FAR, NEAR, AT = 0.2, 0.85, 1.0


@pytest.mark.parametrize("repeats", [1, 3, 10])
def test_identical_protocols_seldom_get_a_winner(repeats):
    runs, named = 20, Counter()
    for seed, (kind, load) in enumerate(product(KINDS, (FAR, NEAR, AT))):
        named[kind] += sum(map(bool, winners(runs, (load, load), repeats, seed=seed, **KINDS[kind])))
    assert named.total() <= 0.05 * 3 * runs * len(KINDS)
    # One kind has few runs: a true rate of 5% gives more than this in one seed of twenty.
    assert max(named.values()) <= scipy.stats.binom.ppf(0.95, 3 * runs, 0.05)


@pytest.mark.parametrize(
    ("kind", "limit"),
    [("p99", 1.5), ("p99", 2), ("p99", 2.75), ("success", 2), ("a maximum", 2.25), ("several settings", 2)],
)
def test_a_threefold_difference_across_the_limit_is_found(kind, limit):
    """`limit` is a multiple of the better protocol's figure."""
    found = winners(50, (1 / limit, 3 / limit), 5, **KINDS[kind])
    assert found.count({"2pc"}) >= 0.9 * len(found)
    assert not any("saga" in named for named in found)

"""Where along a search the hottest key would always be locked. A limit that a lock sets is close to there."""

import math
from bisect import bisect_left

from harness.analysis.causes import hottest_key
from harness.analysis.limits.limit import Limit, Tried


def ceiling_rung(limit: Limit) -> int | None:
    """The first rung at the ceiling, or the last if no lock is in the way. None if nothing tells."""
    bracket = limit.bracket
    if not 0 <= limit.range.easy < limit.range.hard:
        return None
    ceiling = _rate(limit) if limit.range.key == "load.rate" else _extrapolated(limit)
    if ceiling is None:
        return None
    return min(bisect_left(bracket.rungs, ceiling, key=bracket.size), len(bracket.rungs) - 1)


def _rate(limit: Limit) -> float | None:
    """Overload blurs a ceiling, so calm trials give it. A distant one is no reason to flood a system."""
    calm = [trial for tried in limit.tried.values() if not tried.point.over for trial in tried.repeats.ran]
    key = hottest_key(calm)
    return key.ceiling_per_s if key and key.ceiling_per_s < limit.range.hard else None


def _extrapolated(limit: Limit) -> float | None:
    """A lock's use grows in a straight line with a delay, a distance or the key's share."""
    uses = {limit.bracket.size(value): use for value, tried in limit.tried.items() if (use := _use(tried))}
    if not uses:
        return None
    (easy, easy_use), *harder = uses.items()
    if not harder:
        return easy / easy_use or None
    size, use = min(harder, key=lambda pair: abs(math.log(pair[1])))
    return easy + (size - easy) * (1 - easy_use) / (use - easy_use) if use > easy_use else math.inf


def _use(tried: Tried) -> float | None:
    """The share of the time for which the hottest key is wanted. It is over 1 in an overload."""
    key, rate_per_s = hottest_key(tried.repeats.ran), tried.repeats.ran[0].trial.rate_per_s
    return rate_per_s * key.share * key.locked_ms / 1000 if key and rate_per_s else None

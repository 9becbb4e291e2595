"""A time that is fixed, or that varies as a service's does: log-normal, given by two percentiles."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from workloads.reading import MAX_DURATION_S, Table

_NORMAL = NormalDist()
_CUT_AT = 0.9999  # the tail ends here, so that deadlines can allow for the longest
_WIDEST = 10_000  # p99 over p50


@dataclass(frozen=True)
class Latency:
    p50_s: float = 0.0
    p99_s: float = 0.0

    def at(self, fraction: float) -> float:
        """The time that this share of draws stays within."""
        if self.p50_s == self.p99_s:
            return self.p50_s
        spread = _NORMAL.inv_cdf(min(max(fraction, 1 - _CUT_AT), _CUT_AT)) / _NORMAL.inv_cdf(0.99)
        return float(self.p50_s * (self.p99_s / self.p50_s) ** spread)

    @property
    def longest_s(self) -> float:
        return self.at(1)

    @property
    def mean_s(self) -> float:
        if self.p50_s == self.p99_s:
            return self.p50_s
        sigma = math.log(self.p99_s / self.p50_s) / _NORMAL.inv_cdf(0.99)
        cut = _NORMAL.inv_cdf(_CUT_AT)
        share = _NORMAL.cdf(cut - sigma) - _NORMAL.cdf(-cut - sigma)  # of the uncut mean, between the cuts
        return self.p50_s * math.exp(sigma**2 / 2) * share + (1 - _CUT_AT) * (self.at(0) + self.at(1))


def read_latency(table: Table, key: str) -> Latency:
    if not isinstance(table.values.get(key), dict):
        fixed_s = table.duration_s(key, 0, zero=True)
        return Latency(fixed_s, fixed_s)
    percentiles = table.table(key).only(("p50", "p99"))
    latency = Latency(percentiles.duration_s("p50"), percentiles.duration_s("p99"))
    if latency.p99_s < latency.p50_s:
        raise percentiles.error("p99", "must be at least p50")
    if latency.p99_s > latency.p50_s * _WIDEST:
        raise percentiles.error("p99", f"must be at most {_WIDEST:,} times p50")
    if latency.longest_s > MAX_DURATION_S:
        raise percentiles.error("p99", f"is so far above p50 that the longest {key} would be over 7 days")
    return latency

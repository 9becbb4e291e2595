"""Scenario keys, their values and the measures, as the user thinks of them."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from harness.analysis.judging.entry import Entry
from harness.analysis.judging.study import METRICS, Study
from harness.analysis.wording import as_written, brief, listed

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, None: 1}
_EXACT_RANKS = 10_000
_ENGINES = {"postgres": "PostgreSQL", "mysql": "MySQL", "redis": "Redis"}

# A key, to its name and to a phrase for one value. <> is the middle of a key such as step.debit.delay.
_TIMES = {
    "network.rtt": ("round trip", "a {} round trip"),
    "network.local_rtt": ("local round trip", "a {} local round trip"),
    "server.*.rtt": ("round trip to <>", "a {} round trip to <>"),
    "server.*.lag": ("lag of the standby of <>", "the standby of <> {} behind"),
    "step.*.delay": ("delay in the <> step", "a {} delay in the <> step"),
    "step.*.timeout": ("timeout of the <> step", "a {} timeout on the <> step"),
    "store.*.latency": ("latency of the <> API", "a {} latency at the <> API"),
    "load.duration": ("length of the load", "{} of load"),
    "load.warmup": ("warm-up", "{} of warm-up"),
    "load.timeout": ("client timeout", "a {} client timeout"),
    "settle.timeout": ("time to settle", "{} to settle"),
    "fault.for": ("length of the fault", "a fault of {}"),
    "fault.at": ("start of the fault", "a fault after {}"),
    "fault.by": ("delay that the fault adds", "a fault that adds {}"),
    "chaos.every": ("time between random faults", "a random fault every {}"),
    "lock.ttl": ("lock's lifetime", "a lock that expires after {}"),
    "lock.wait": ("longest wait for the lock", "up to {} to get the lock"),
    **{
        f"tuning.{name}": (name.replace("_", " "), f"a {{}} {name.replace('_', ' ')}")
        for name in (
            *("lock_timeout", "call_timeout", "retry_budget", "lease", "retention"),
            *("recovery_interval", "resend_interval", "poll_interval"),
        )
    },
}
_OTHERS = {
    "load.rate": ("load", "{} operations a second"),
    "load.clients": ("number of clients", "{} clients"),
    "load.retries": ("client retries", "{} client retries"),
    "load.*.speed": ("speed of the replay", "the replay at {} times its speed"),
    "store.*.lost_replies": ("share of answers that the <> API loses", "the <> API losing {} of its answers"),
    "store.*.idempotent": ("idempotency keys at the <> API", "idempotency keys {} at the <> API"),
    "server.*.mode": ("replication of <>", "{} replication of <>"),
    "reader.rate": ("reads a second", "{} reads a second"),
    "coordinators": ("number of coordinators", "{} coordinators"),
    "tuning.pool_size": ("connections in a pool", "pools of {} connections"),
    "tuning.max_in_flight": ("operations in flight", "at most {} operations in flight"),
    "tuning.batch_commits": ("batching of commits", "batching of commits {}"),
    "saga.relay": ("kind of relay", "the {} relay"),
    "saga.relays": ("number of relays", "{} relays"),
    "redis.appendfsync": ("Redis's appendfsync", "Redis's appendfsync {}"),
    "lock.kind": ("kind of lock", "a {} lock"),
    "lock.key": ("lock key", "the lock key “{}”"),
    "lock.fencing": ("fencing", "fencing {}"),
    "fault.target": ("target of the fault", "the fault on {}"),
    "fault.kind": ("kind of fault", "a {} fault"),
    "fault.point": ("point of the fault", "the fault at {}"),
    "point": ("crash point", "a crash at {}"),
    "variant": ("variant", "the {} variant"),
    "workload": ("workload", "the {} workload"),
    "run": ("run", "run {}"),
    "params.*.chance": ("share of operations with <>", "“<>” in {} of operations"),
    "params.*.skew": ("skew of <>", "a skew of {} in <>"),
    "params.*.uniform": ("range of <>", "<> from {}"),
    "params.*.zipf": ("range of <>", "<> from {}"),
    "transaction.*.weight": ("weight of <>", "<> at weight {}"),
}
_MEASURES = {
    "goodput": "commits a second",
    "success": "success rate",
    "in_doubt_max": "longest time in doubt",
    "exposed_max": "longest time half done",
    "bystander_success": "bystanders' success rate",
    "torn_reads": "share of reads that saw half an operation",
}
_TIMED = {
    "reply": "reply time",
    "settle": "time to finish",
    "locked": "lock time",
    "bystander": "bystander wait",
}


def engine_name(engine: str) -> str:
    return _ENGINES.get(engine, engine)


def metric_words(name: str) -> str:
    metric = METRICS[name]
    if name not in _MEASURES and metric.measure in _TIMED:
        return f"{metric.statistic.replace('p50', 'median')} {_TIMED[metric.measure]}"
    return _MEASURES.get(name, metric.label)


def size(value: Any) -> float | None:
    """A number, or a duration in seconds."""
    found = re.fullmatch(r"(-?\d+\.?\d*(?:e-?\d+)?) *(ms|s|m|h)?", as_written(value))
    return float(found[1]) * _SECONDS[found[2]] if found else None


@cache
def hottest_share(count: int, skew: float) -> float:
    """Of a Zipf distribution's draws. Beyond the first ranks, the sum is as good as an integral."""
    exact = min(count, _EXACT_RANKS)
    low, high = exact + 0.5, count + 0.5
    rest = math.log(high / low) if skew == 1 else (high ** (1 - skew) - low ** (1 - skew)) / (1 - skew)
    return float(1 / (math.fsum(rank**-skew for rank in range(1, exact + 1)) + rest))


def _share(fraction: float) -> str:
    digits = max(0, 1 - math.floor(math.log10(fraction * 100))) if 0 < fraction < 0.1 else 0
    return (
        f"{round(fraction * 100, 1 if 0.99 < fraction < 1 else digits):.{digits + 1}f}".rstrip("0").rstrip(
            "."
        )
        + "%"
    )


def _family(key: str) -> tuple[str, str]:
    """step.debit.delay is step.*.delay, of debit."""
    key = re.sub(r"^transaction\..+?\.(?=step\.)", "", key)
    first, *middle, last = key.split(".") if "." in key else (key, "")
    name = ".".join(middle).removesuffix(".api").removesuffix(".replica")
    return (f"{first}.*.{last}", name) if middle else (key, "")


class Labels:
    """`among` narrows a method to the trials of one case, since cases may give a key different ranges."""

    def __init__(self, study: Study) -> None:
        self._study = study

    def key(self, key: str, among: Mapping[str, Any] | None = None) -> str:
        if hot := self._hot(key, among):
            return f"hottest {hot[0]}'s share of operations"
        family, middle = _family(key)
        return (_TIMES | _OTHERS).get(family, (key,))[0].replace("<>", middle)

    def value(self, key: str, value: Any, among: Mapping[str, Any] | None = None) -> str:
        family, amount = _family(key)[0], size(value)
        if isinstance(value, bool):
            return "on" if value else "off"
        if family in ("params.*.uniform", "params.*.zipf") and isinstance(value, list):
            return " to ".join(f"{end:,}" for end in value)
        if amount is None:
            return "none" if value is None else as_written(value)
        if hot := self._hot(key, among):
            return _share(hottest_share(hot[1], amount))
        if family in _TIMES:
            return brief(amount * 1000)
        if family in ("params.*.chance", "store.*.lost_replies"):
            return _share(amount)
        return value if isinstance(value, str) else f"{value:,.10g}{'/s' * key.endswith('.rate')}"

    def phrase(self, key: str, value: Any, among: Mapping[str, Any] | None = None) -> str:
        """It can follow "with"."""
        return self.either(key, [value], among)

    def bound(self, word: str, key: str, value: Any, among: Mapping[str, Any] | None = None) -> str:
        """One end of a range, after the `word` "up to", "down to" or "from"."""
        if hot := self._hot(key, among):
            share = self.value(key, value, among)
            amount = f"{word} {share}" if word == "up to" else f"{share} or more"
            return f"while the hottest {hot[0]} gets {amount} of operations"
        return f"{word} {self.phrase(key, value, among)}" + " up" * (word == "from")

    def either(self, key: str, values: Sequence[Any], among: Mapping[str, Any] | None = None) -> str:
        """A phrase for several values: "a 1 ms or 10 ms round trip"."""
        family, middle = _family(key)
        *first, last = (self.value(key, value, among).removesuffix("/s") for value in values)
        text = " or ".join(filter(None, (", ".join(first), last)))
        if hot := self._hot(key, among):
            return f"the hottest {hot[0]} getting {text} of operations"
        if family not in _TIMES | _OTHERS:
            return f"{key} {text}"
        if text == "none":
            return f"no {self.key(key).removeprefix('kind of ')}"
        if text == "1" and family in ("coordinators", "saga.relays", "load.clients"):
            return f"1 {self.key(key).split()[-1][:-1]}"
        before, after = (part.replace("<>", middle) for part in (_TIMES | _OTHERS)[family][1].split("{}"))
        if before == "a " and re.match(r"8|1[18](?![\d,])", text):
            before = "an "
        return before + text + after

    def setting(self, labels: Mapping[str, Any]) -> str:
        names = [as_written(labels[key]) for key in ("scenario", "case") if key in labels]
        others = [self.phrase(k, v, labels) for k, v in labels.items() if k not in ("scenario", "case")]
        return ": ".join(filter(None, (" / ".join(names), listed(others)))) or "as in the scenario"

    def reworded(self, text: str) -> str:
        """A sentence of the analysis, which names a setting by its keys."""
        written: dict[str, dict[str, Any]] = {}
        for labels in self._study.labels.values():
            for key, value in labels.items():
                written.setdefault(key, {})[as_written(value)] = value
        for search in self._study.searches:
            key = search.range.key
            text = text.replace(f"along {key}", f"along the {self.key(key, search.labels)}")
        for key, values in written.items():
            one = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
            pattern = rf"(?<![\w.]){re.escape(key)} = ((?:{one})(?: or (?:{one}))*)"
            for found in reversed(list(re.finditer(pattern, text))):
                own = [values[name] for name in re.findall(rf"(?:^| or )({one})", found[1])]
                text = text[: found.start()] + self.either(key, own) + text[found.end() :]
        return text

    def _hot(self, key: str, among: Mapping[str, Any] | None) -> tuple[str, int] | None:
        """For a skew: what its parameter picks, and out of how many, if all these trials agree."""
        family, name = _family(key)
        if family != "params.*.skew":
            return None
        span = f"params.{name}.zipf"
        narrow = {k: v for k, v in (among or {}).items() if k in ("case", span)}

        def matches(entry: Entry) -> bool:
            return all(entry.trial.settings.get(k, v) == v for k, v in narrow.items())

        entries = [e for e in self._study.entries if e.trial.scenario.get(span) and matches(e)]
        entries = [entry for entry in entries if key in entry.trial.settings] or entries
        counts = {e.trial.scenario[span][1] - e.trial.scenario[span][0] + 1 for e in entries}
        if len(counts) != 1:
            return None
        tables = entries[0].inputs.tables
        varied = [_family(k)[1] for k in entries[0].trial.settings if _family(k)[0] == family and k != key]
        noun = tables.get(name, name)
        return f"{name} {noun}" if noun in map(tables.get, varied) else noun, counts.pop()

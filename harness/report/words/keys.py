"""Scenario keys and their values, as the user thinks of them.

Each function takes a trial at which the key had that value: a skew means nothing without its range.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from coordinators.engines import traits
from harness.analysis.analysed import AnalysedTrial
from harness.analysis.skew import hottest_share, skewed_ranks
from harness.analysis.study import Comparison
from harness.analysis.wording import as_written
from harness.report.document import Cell
from harness.report.words.numbers import brief, percent

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, None: 1}
_TUNING_TIMES = (
    *("lock_timeout", "call_timeout", "retry_budget", "lease", "retention"),
    *("recovery_interval", "resend_interval", "poll_interval"),
)
# Each key's name. {} is the middle of a key such as step.debit.delay.
_TIMES = {
    "network.rtt": "round trip",
    "network.local_rtt": "local round trip",
    "server.*.rtt": "round trip to {}",
    "server.*.lag": "lag of the standby of {}",
    "step.*.delay": "delay in the {} step",
    "step.*.timeout": "timeout of the {} step",
    "store.*.latency": "latency of the {} API",
    "load.duration": "length of the load",
    "load.warmup": "warm-up",
    "load.timeout": "client timeout",
    "settle.timeout": "time to settle",
    "fault.for": "length of the fault",
    "fault.at": "start of the fault",
    "fault.by": "delay that the fault adds",
    "chaos.every": "time between random faults",
    "lock.ttl": "lock's lifetime",
    "lock.wait": "longest wait for the lock",
    **{f"tuning.{name}": name.replace("_", " ") for name in _TUNING_TIMES},
}
_SHARES = {
    "params.*.chance": "chance of {}",
    "store.*.lost_replies": "answers lost by the {} API",
}
_NAMES = {
    **_TIMES,
    **_SHARES,
    "load.rate": "load",
    "load.clients": "clients",
    "load.retries": "client retries",
    "load.*.speed": "speed of the replay",
    "store.*.idempotent": "idempotency keys at the {} API",
    "store.*.isolation": "isolation level of {}",
    "server.*.mode": "replication of {}",
    "reader.rate": "reader's rate",
    "tuning.pool_size": "pool size",
    "tuning.max_in_flight": "most operations in flight",
    "tuning.batch_commits": "batched commits",
    "saga.relay": "relay",
    "saga.relays": "relays",
    "redis.appendfsync": "Redis's appendfsync",
    "lock.kind": "lock",
    "lock.key": "lock key",
    "lock.fencing": "fencing",
    "fault.target": "fault on",
    "fault.kind": "fault",
    "fault.point": "fault at",
    "point": "crash at",
    "params.*.skew": "skew of {}",
    "params.*.uniform": "range of {}",
    "params.*.zipf": "range of {}",
    "transaction.*.weight": "weight of {}",
}
_TITLES = ("scenario", "case")


def engine_name(engine: str) -> str:
    return "a simulated API" if engine == "api" else traits(engine).title


def design_names(designs: Iterable[str], joined_by: str = "and") -> str:
    """Returns all these designs, each once. A name that has a comma is in quotes."""
    names = [f"“{name}”" if "," in name else name for name in dict.fromkeys(designs)]
    return f" {joined_by} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def key_name(key: str, trial: AnalysedTrial) -> str:
    family, middle = _family(key)
    if skewed_ranks(key, trial.trial):
        return f"hottest {_row_name(middle, trial)}'s share"
    return _NAMES[family].format(middle) if family in _NAMES else key


def key_value(key: str, value: Any, trial: AnalysedTrial) -> str:
    return key_cell(key, value, trial).text


def key_cell(key: str, value: Any, trial: AnalysedTrial) -> Cell:
    """Returns a key's value as text, and for CSV as the number that the text shows."""
    family, amount = _family(key)[0], size(value)
    if isinstance(value, bool):
        return Cell("on" if value else "off")
    if isinstance(value, list) and family in ("params.*.uniform", "params.*.zipf"):
        return Cell(" to ".join(f"{end:,}" for end in value))
    if amount is None:
        return Cell("not set" if value is None else as_written(value))
    if ranks := skewed_ranks(key, trial.trial):
        share = hottest_share(ranks, amount)
        text = percent(round(share, 2) if 0.05 < share < 0.99 else share)
        return Cell(text, numbers={"fraction": round(share, 6), "skew": amount})
    if family in _TIMES:
        return Cell(brief(amount * 1000), numbers={"ms": round(amount * 1000, 6)})
    if family in _SHARES:
        return Cell(f"{amount * 100:.6g}%", numbers={"fraction": amount})
    if isinstance(value, str):
        return Cell(value)
    if key.endswith(".rate"):
        return Cell(f"{value:,.10g}/s", numbers={"per second": value})
    return Cell(f"{value:,.10g}", numbers={"": value})


def key_phrase(key: str, value: Any, trial: AnalysedTrial) -> str:
    """Returns a key with its value: "round trip 10 ms"."""
    return f"{key_name(key, trial)} {key_value(key, value, trial)}"


def case_name(labels: Mapping[str, Any]) -> str:
    """Returns the scenario's and the case's names, as the user wrote them. It may be empty."""
    return " / ".join(as_written(labels[key]) for key in _TITLES if key in labels)


def setting_name(labels: Mapping[str, Any], trial: AnalysedTrial) -> str:
    """Returns the case and the keys that tell a setting from the others. It is empty if there is one."""
    phrases = (key_phrase(key, value, trial) for key, value in labels.items() if key not in _TITLES)
    keys = ", ".join(dict.fromkeys(phrases))  # the steps of one name in two transactions read alike
    return ": ".join(filter(None, (case_name(labels), keys)))


def titled(title: str, comparison: Comparison) -> str:
    """Returns a title with the setting that it is about, if that has a name."""
    name = setting_name(comparison.labels, comparison.trials[0])
    return f"{title} ({name})" if name else title


def size(value: Any) -> float | None:
    """Returns a number as it is, a duration in seconds, and None for anything else."""
    found = re.fullmatch(r"(-?\d+\.?\d*(?:e-?\d+)?) *(ms|s|m|h)?", as_written(value))
    return float(found[1]) * _SECONDS[found[2]] if found else None


def _family(key: str) -> tuple[str, str]:
    """Returns ("step.*.delay", "debit") for step.debit.delay."""
    parts = re.sub(r"^transaction\..+?\.(?=step\.)", "", key).split(".")
    if len(parts) < 3:
        return key, ""
    return f"{parts[0]}.*.{parts[-1]}", ".".join(parts[1:-1]).removesuffix(".api").removesuffix(".replica")


def _row_name(parameter: str, trial: AnalysedTrial) -> str:
    """Returns what a parameter picks: "seat", or "source account" if another picks an account too."""
    tables = trial.inputs.tables
    table = tables.get(parameter, parameter)
    return f"{parameter} {table}" if list(tables.values()).count(table) > 1 else table

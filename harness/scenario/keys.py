"""The plain keys of a setting, each declared once: reading and writing both follow this table."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import Field

from coordinators.model import LockKind
from harness.scenario.model import Appendfsync, Relay
from workloads.reading import DURATION, DURATION_OR_ZERO, FLAG, TEXT, Table, Takes, number, whole

MAX_RATE_PER_S = 100_000
RATE = number(0.001, MAX_RATE_PER_S)

_FRACTION = Takes[float]("a number from 0 to 1", float, Field(ge=0, le=1))
_INTERVALS = ("lease", "recovery_interval", "resend_interval", "poll_interval", "retention")
_SLO_DURATIONS = (
    "reply_p50",
    "reply_p95",
    "reply_p99",
    "settle_p99",
    "locked_p99",
    "in_doubt_max",
    "exposed_max",
)

# By section and key: the field that it fills, which holds its default, and the values or words that it takes.
KEYS: Mapping[str, Mapping[str, tuple[str, Takes[Any] | tuple[str, ...]]]] = {
    "": {"seed": ("seed", whole(0, 2**62)), "coordinators": ("coordinators", whole(1, 2))},
    "load": {
        "rate": ("rate_per_s", RATE),
        "clients": ("clients", whole(1, 10_000)),
        "duration": ("duration_s", DURATION),
        "warmup": ("warmup_s", DURATION_OR_ZERO),
        "timeout": ("timeout_s", DURATION),
        "retries": ("retries", whole(0, 100)),
    },
    "settle": {"timeout": ("settle_timeout_s", DURATION)},
    "network": {
        "rtt": ("rtt_s", DURATION_OR_ZERO),
        "local_rtt": ("local_rtt_s", DURATION_OR_ZERO),
        "wire": ("wire", FLAG),
    },
    "tuning": {
        "lock_timeout": ("lock_timeout_s", DURATION),
        "call_timeout": ("call_timeout_s", DURATION),
        "retry_budget": ("retry_budget_s", DURATION_OR_ZERO),
        **{key: (f"{key}_s", DURATION) for key in _INTERVALS},
        "pool_size": ("pool_size", whole(1, 1000)),
        "max_in_flight": ("max_in_flight", whole(1, 100_000)),
        "batch_commits": ("batch_commits", FLAG),
    },
    "saga": {"relay": ("relay", get_args(Relay)), "relays": ("relays", whole(1, 4))},
    "redis": {"appendfsync": ("appendfsync", get_args(Appendfsync))},
    "lock": {
        "key": ("key", TEXT),
        "kind": ("kind", get_args(LockKind)),
        "ttl": ("ttl_s", DURATION),
        "wait": ("wait_s", DURATION),
        "fencing": ("fencing", FLAG),
    },
    "reader": {"rate": ("reader_rate_per_s", number(0, 1000))},
    "chaos": {"every": ("chaos_every_s", DURATION)},
    "slo": {
        **{key: (key, DURATION_OR_ZERO) for key in _SLO_DURATIONS},
        **{key: (key, _FRACTION) for key in ("success", "bystander_success", "torn_reads")},
    },
}


def read_fields(table: Table, section: str) -> dict[str, Any]:
    """The fields that the table gives a value."""
    return {
        field: table.value(key, takes) if isinstance(takes, Takes) else table.choice(key, takes)
        for key, (field, takes) in KEYS[section].items()
        if key in table
    }


def write_fields(fields: Mapping[str, Any], section: str) -> dict[str, Any]:
    """The dotted keys that give these fields."""
    return {
        f"{section}.{key}".lstrip("."): takes.write(value) if isinstance(takes, Takes) else value
        for key, (field, takes) in KEYS[section].items()
        if (value := fields.get(field)) is not None
    }

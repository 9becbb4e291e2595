"""Settings of `[tuning]` that would decide a comparison by holding back two-phase commit alone."""

import math

from harness.runfolder.history import Caveat
from harness.scenario.model import Setting
from harness.systems.table import PROTOCOLS
from workloads.reading import duration_text

RENEWAL_S = 0.1  # what a lease must allow for its own renewal, beyond the network


def tuning_caveats(name: str, setting: Setting) -> list[Caveat]:
    protocol = PROTOCOLS[name]
    if not protocol.prepares:
        return []
    texts = [_small_pool(name, setting), _short_lease(name, setting) if protocol.log else ""]
    return [Caveat(text=text, protocols=[name], unfair=True) for text in texts if text]


def _small_pool(name: str, setting: Setting) -> str:
    """An attempt keeps its connections through its steps' delays, and a saga does not."""
    load, size = setting.load, setting.tuning.pool_size
    kinds = [kind for kind in setting.workload.kinds if not kind.bystander]
    delays = [kind.weight * step.delay_s for kind in kinds for step in kind.transaction.steps]
    delay_s = sum(delays) / sum(kind.weight for kind in kinds)
    if load.rate_per_s:
        waiting = delay_s * max([load.rate_per_s, *(rate for _, rate in load.changes)])
    else:
        waiting = load.clients if load.clients and delay_s else 0
    needed = math.ceil(waiting / setting.coordinators)
    if needed <= size:
        return ""
    return (
        f"{name} keeps a connection through each step's delay, so at this load it needs about {needed},"
        f" and tuning.pool_size is {size}. Operations queued for one. Raise tuning.pool_size above {needed}."
    )


def _short_lease(name: str, setting: Setting) -> str:
    needed_s = round(RENEWAL_S + 2 * setting.local_rtt_s, 3)
    if setting.coordinators < 2 or setting.tuning.lease_s >= needed_s:
        return ""
    return (
        f"tuning.lease is {duration_text(setting.tuning.lease_s)}, too short to be renewed in time, so each"
        f" coordinator of {name} may abort the other's healthy work."
        f" Raise tuning.lease to {duration_text(needed_s)} or more."
    )

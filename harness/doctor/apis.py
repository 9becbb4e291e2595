"""What an API store's settings will do to a run, said before the run."""

from collections.abc import Iterator

from harness.engines.findings import Finding, Level
from harness.scenario.model import Setting


def examine_apis(setting: Setting) -> Iterator[Finding]:
    for name, store in setting.workload.stores.items():
        if not (api := store.api):
            continue
        key = f"{setting.workload.source}: store.{name}.api"
        if api.lost_replies == 1:
            text = (
                f"{key}.lost_replies is 1: no call is ever answered, so no operation that makes one can end"
            )
            yield Finding(Level.WARNING, text, "give a share below 1, such as 0.02")
        if api.idempotent:
            yield Finding(Level.OK, f"{name}: an API store that applies each key once")
        else:
            text = f"{key}.idempotent is false: a protocol that asks again will apply the call again"
            fix = "expect duplicates, or set it to true if the real provider takes idempotency keys"
            yield Finding(Level.WARNING, text, fix)

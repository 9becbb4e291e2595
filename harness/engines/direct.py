"""The protocols' own store code, run inside the harness: for trying steps, and for finishing sagas."""

import asyncio
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace

from coordinators.points import Points
from coordinators.runtime.resources import Resources
from coordinators.runtime.spec import Site, Spec
from harness.engines.engine import StoreDatabase
from harness.engines.model import PATIENT
from workloads.model import Workload


def direct_resources(workload: Workload, stores: Mapping[str, StoreDatabase]) -> closing[Resources]:
    """With no broker, no log and nothing in the background."""
    spec = Spec(
        name="harness",
        protocol="",
        namespace=next(iter(stores.values())).place.namespace,
        transactions=tuple(kind.transaction for kind in workload.kinds),
        stores={
            name: Site(store.place.store.engine, store.address, store.place.server.name)
            for name, store in stores.items()
        },
        log=None,
        broker=None,
        coordinators=(),
        tuning=replace(PATIENT, batch_commits=False),  # an earlier release's databases cannot check rows
    )
    return closing(Resources(spec, Points(), asyncio.TaskGroup()))

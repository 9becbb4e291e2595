"""The protocols' own store code, run inside the harness: for trying steps, and for finishing sagas."""

import asyncio
from collections.abc import Mapping
from contextlib import closing

from coordinators.points import Points
from harness.inspection import Scratch
from harness.inspection.sql import PATIENT
from harness.parts import Parts
from harness.spec import Site, Spec
from workloads.model import Workload


def direct_parts(workload: Workload, stores: Mapping[str, Scratch]) -> closing[Parts]:
    """Parts with no broker, no log and nothing in the background."""
    spec = Spec(
        name="harness",
        protocol="",
        namespace=next(iter(stores.values())).place.namespace,
        transactions=tuple(kind.transaction for kind in workload.kinds),
        stores={name: Site(store.place.store.engine, store.address) for name, store in stores.items()},
        log=None,
        broker=None,
        coordinators=(),
        tuning=PATIENT,
    )
    return closing(Parts(spec, Points(), asyncio.TaskGroup()))

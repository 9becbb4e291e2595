"""The protocols' own store code, run inside the harness: for trying steps, and for finishing sagas."""

import asyncio
from collections.abc import Mapping
from contextlib import closing

from coordinators.points import Points
from coordinators.runtime.spec import Site, Spec
from harness.engines.inspection import StoreDatabase
from harness.engines.sql_database import PATIENT
from harness.systems.parts import Parts
from workloads.model import Workload


def direct_parts(workload: Workload, stores: Mapping[str, StoreDatabase]) -> closing[Parts]:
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

"""The table of systems. A new one is a file and a line here."""

from collections.abc import Mapping

from harness.faults.table import FAULTS
from harness.scenario.catalog import Catalog
from harness.scenario.model import Setting
from harness.systems import controls, peers, sagas, two_phase
from harness.systems.own import own_system
from harness.systems.system import System

SYSTEMS: Mapping[str, System] = {
    "2pc": two_phase.TWO_PHASE,
    "saga": sagas.SAGA,
    "saga-direct": sagas.SAGA_DIRECT,
    "choreography": sagas.CHOREOGRAPHY,
    "dual-write": controls.DUAL_WRITE,
    "2pc-no-log": controls.NO_LOG,
    "2pc-no-intent": controls.NO_INTENT,
    "saga-no-inbox": controls.NO_INBOX,
    "saga-no-outbox": controls.NO_OUTBOX,
    "saga-publish-first": controls.PUBLISH_FIRST,
    "sqlalchemy": peers.SQLALCHEMY,
    "dbos": peers.DBOS,
}
CATALOG = Catalog(
    {name: [point.name for point in system.points] for name, system in SYSTEMS.items()},
    {name: kind.keys for name, kind in FAULTS.items()},
    {name for name, system in SYSTEMS.items() if system.control},
)


def system_named(name: str, setting: Setting) -> System:
    return own_system(setting.services[name]) if name in setting.services else SYSTEMS[name]

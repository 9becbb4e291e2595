"""Other people's libraries, under the same load, faults and audit."""

from collections.abc import Collection
from dataclasses import dataclass

from coordinators.engines import LOG_ENGINE
from coordinators.model import Coordinator
from coordinators.peers import assembly
from coordinators.points import HALF_PREPARED
from coordinators.runtime.resources import Resources
from harness.engines.databases import query
from harness.engines.engine import StoreDatabase
from harness.scenario.model import Setting
from harness.systems.log_database import LogDatabase, LogTables
from harness.systems.points import ONLY_FOLLOW_UPS
from harness.systems.system import Layout, System, all_sql
from harness.systems.two_phase import TwoPhase

_NO_CALLS = "this peer calls no API store"
_DBOS_TABLES = (
    "SELECT 1 FROM information_schema.tables WHERE table_schema = 'dbos' AND table_type = 'BASE TABLE'"
)


@dataclass(frozen=True, kw_only=True)
class Dbos(System):
    """It runs after_commit steps itself, so it never needs a broker."""

    def layout(self, setting: Setting) -> Layout:
        return Layout(setting, self.log, inbox=True)

    def assemble(self, resources: Resources) -> Coordinator:
        return assembly.workflows(resources)

    def obstacle(self, setting: Setting) -> str | None:
        if setting.workload.api_stores:
            return _NO_CALLS
        return None if all_sql(setting.workload) else "this peer runs only SQL steps"

    async def tables(self, layout: Layout, log: LogDatabase | None, stores: Collection[StoreDatabase]) -> int:
        """Those in its schema wherever the engine is the log's, and one inbox in any other store."""
        assert log
        total = len(await query(log.address, log.server.storage, _DBOS_TABLES))
        for store in stores:
            total += len(await store.query(_DBOS_TABLES)) if store.place.store.engine == LOG_ENGINE else 1
        return total


@dataclass(frozen=True, kw_only=True)
class SqlAlchemy(TwoPhase):
    def obstacle(self, setting: Setting) -> str | None:
        return _NO_CALLS if setting.workload.api_stores else super().obstacle(setting)


SQLALCHEMY = SqlAlchemy(
    about="SQLAlchemy's two-phase session, which has no log and no recovery. A peer.",
    coordinator=assembly.session,
    points=(*assembly.SESSION_POINTS, *ONLY_FOLLOW_UPS),
    recovers=False,
    one_phase=False,
    lose_vote_at=HALF_PREPARED,  # it rolls back only a branch whose vote it has
    libraries=("sqlalchemy",),
    module="coordinators.peers.two_phase_session",
)
DBOS = Dbos(
    about="A DBOS workflow with undo, and an inbox in MySQL. A peer.",
    points=assembly.WORKFLOW_POINTS,
    log=LogTables(
        (),
        "SELECT coalesce(parent_workflow_id, workflow_uuid) FROM dbos.workflow_status"
        " WHERE status <> 'SUCCESS'",
    ),
    libraries=("dbos", "sqlalchemy"),
    module="coordinators.peers.workflow",
)

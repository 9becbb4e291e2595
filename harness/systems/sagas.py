"""The three forms of saga."""

from collections.abc import Callable
from dataclasses import dataclass

from coordinators.locks.assembly import LockingSagaProcess
from coordinators.messaging.assembly import Messaging
from coordinators.model import Coordinator
from coordinators.points import HALF_DONE, Need, Point, around
from coordinators.runtime import lease, pruning
from coordinators.runtime.resources import Resources
from coordinators.saga import log, orchestrator
from coordinators.saga.assembly import SagaProcess
from coordinators.saga.participant import points_in
from harness.scenario.model import Setting
from harness.systems.calling import no_calling_store
from harness.systems.log_database import LogTables
from harness.systems.points import FOLLOW_UP, FOLLOW_UP_COMMIT, FOLLOW_UP_SERVICE, relayed
from harness.systems.system import Finishing, Layout, System, has_follow_ups
from workloads.model import Workload


@dataclass(frozen=True, kw_only=True)
class Saga(System):
    coordinator: Callable[[SagaProcess], Coordinator]
    service: Callable[[SagaProcess], object] | None = None  # None if the coordinator calls the stores
    process: type[SagaProcess] = LockingSagaProcess

    def layout(self, setting: Setting) -> Layout:
        served = self.service is not None
        messages = served or has_follow_ups(setting.workload)
        return Layout(
            setting, self.log, inbox=True, messages=messages, lock=setting.lock, services_run_steps=served
        )

    def assemble(self, resources: Resources) -> Coordinator | None:
        if resources.spec.role == "coordinator":
            return self.coordinator(self.process(resources))
        if resources.spec.role == "service":
            (self.service or SagaProcess.follow_up_service)(self.process(resources))
        else:
            Messaging(resources).extra_relay(of_log=bool(self.log and self.log.outbox))
        return None

    def obstacle(self, setting: Setting) -> str | None:
        return no_calling_store(self.layout(setting))

    def finishing(self, workload: Workload) -> Finishing:
        return Finishing.SAGAS if self.recovers else Finishing.NOT_OURS


_COMMANDS = {"do": Need.NOTHING, "undo": Need.UNDO, "cancel": Need.TIMEOUT, "confirm": Need.CONFIRM}
_EVENTS = {"event": Need.TWO_STORES, "undo-event": Need.UNDO, "outcome": Need.NOTHING, **FOLLOW_UP}
_ORCHESTRATOR = (
    *orchestrator.POINTS,
    *around("save-parked", needs=Need.PARKING),
    *lease.POINTS,
    *pruning.POINTS,
)
_SCHEMA = (*lease.SCHEMA, *pruning.SCHEMA, *log.SCHEMA)
_PARKED = "SELECT op_id FROM indoubt_saga WHERE phase = 'parked'"
_OPEN = "SELECT op_id FROM indoubt_saga WHERE phase = 'open'"

SAGA = Saga(
    about="An orchestrator commits one step at a time, through a broker, and undoes them on a refusal.",
    coordinator=SagaProcess.orchestrator,
    service=SagaProcess.command_service,
    points=(
        *_ORCHESTRATOR,
        *around("save-do", needs=Need.TWO_STORES),
        *around("save-confirm", needs=Need.CONFIRM),
        *relayed("coordinator", "log", _COMMANDS),
        *points_in("service", "cancel"),
        *around("expiry-commit", "service", Need.EXPIRY),
        *relayed("service", "service", {"reply": Need.NOTHING, **FOLLOW_UP}),
        *FOLLOW_UP_COMMIT,
    ),
    log=LogTables(_SCHEMA, f"{_OPEN} UNION SELECT op_id FROM indoubt_outbox", _PARKED, outbox=True),
)
SAGA_DIRECT = Saga(
    about="The same orchestrator, calling the stores itself with no broker.",
    coordinator=SagaProcess.direct_orchestrator,
    points=(
        *_ORCHESTRATOR,
        *points_in("coordinator", "cancel"),
        *around("expiry-commit", needs=Need.EXPIRY),
        *FOLLOW_UP_SERVICE,
    ),
    log=LogTables(_SCHEMA, _OPEN, _PARKED),
)
CHOREOGRAPHY = Saga(
    about="A saga with no orchestrator: services react to each other's events.",
    coordinator=SagaProcess.gateway,
    service=SagaProcess.event_service,
    points=(
        *relayed("coordinator", "gateway", {"request": Need.NOTHING}),
        Point(HALF_DONE, "service", Need.TWO_STORES),
        *points_in("service", "expiry"),
        # An undo first tries to bar its step. Only on Redis does that try get as far as a commit.
        Point("before-cancel-commit", "service", Need.REDIS_UNDO),
        *relayed("service", "service", _EVENTS),
        *FOLLOW_UP_COMMIT,
        *pruning.POINTS,
    ),
)
